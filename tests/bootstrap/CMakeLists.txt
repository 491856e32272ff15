add_library(cf_test_ranks STATIC no_ops.c ranks.c)
target_include_directories(cf_test_ranks SYSTEM PUBLIC "${CMOCKA_INCLUDE_DIR}")
target_link_libraries(cf_test_ranks PUBLIC cf_runtime "${CMOCKA_LIBRARY}")

add_library(cf_test_meeting STATIC meeting.c)
target_link_libraries(cf_test_meeting PUBLIC cf_test_ranks)

foreach(name IN ITEMS dial join network steps strays)
    cf_add_unit_test(bootstrap_${name} SOURCES test_${name}.c LIBRARIES cf_test_meeting TIMEOUT 180
        LABELS sanitized)
endforeach()
set_tests_properties(bootstrap_network PROPERTIES SKIP_RETURN_CODE 77)

# A rank of another release.
file(GLOB sources "${PROJECT_SOURCE_DIR}/runtime/bootstrap/*.c")
add_library(cf_other_bootstrap STATIC ${sources} "${PROJECT_SOURCE_DIR}/runtime/wait.c"
    "${PROJECT_SOURCE_DIR}/runtime/fork.c")
target_include_directories(cf_other_bootstrap PUBLIC ${CF_PUBLIC_INCLUDE_DIRS})
target_compile_definitions(cf_other_bootstrap PUBLIC CF_WIRE_VERSION=77)
target_link_libraries(cf_other_bootstrap PUBLIC cf_base cf_generated_headers pthread)
# Or the linter would read each of these files twice.
set_target_properties(cf_other_bootstrap PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(bootstrap_other_rank other_rank.c)
target_link_libraries(bootstrap_other_rank PRIVATE cf_other_bootstrap)
set_target_properties(bootstrap_other_rank PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(bootstrap_join PRIVATE "OTHER_RANK=\"$<TARGET_FILE:bootstrap_other_rank>\"")
add_dependencies(bootstrap_join bootstrap_other_rank)
