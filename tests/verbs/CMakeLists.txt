if(COLLFORGE_USE_IB)
    foreach(name IN ITEMS choice gpudirect links route)
        cf_add_unit_test(verbs_${name} SOURCES test_${name}.c tree.c LIBRARIES cf_test_ranks)
    endforeach()
    target_link_libraries(verbs_gpudirect PRIVATE cf_fake_cuda)

    add_executable(verbs_on_adapter on_adapter.c)
    target_link_libraries(verbs_on_adapter PRIVATE cf_test_ranks cf_fake_cuda)
    set_target_properties(verbs_on_adapter
        PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endif()

cf_add_pytest(test_guest.py TIMEOUT 1200 LABELS once)
cf_add_pytest(test_no_adapter.py)
