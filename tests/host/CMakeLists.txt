cf_add_scenarios(gpu_relay host_memory host_relay main.c deals.c faults.c parts.c values.c)

if(COLLFORGE_TESTS)
    cf_add_unit_test(host_tree SOURCES test_tree.c "${PROJECT_SOURCE_DIR}/runtime/host/tree.c"
        LIBRARIES cf_base)
    target_include_directories(host_tree PRIVATE ${CF_PUBLIC_INCLUDE_DIRS})

    cf_add_unit_test(host_choice SOURCES test_choice.c "${PROJECT_SOURCE_DIR}/ops/allreduce/host.c"
        LIBRARIES cf_base collforge)
endif()
