function(add_fault_table name)
    cmake_parse_arguments(PARSE_ARGV 1 table "" "" "FILTERS;PROPERTIES")
    add_executable(${name} main.c absence.c disagreement.c player.c referee.c)
    target_link_libraries(${name} PRIVATE cf_kit)
    add_test(NAME ${name} COMMAND ${name} ${table_FILTERS})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ${table_PROPERTIES}
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)
endfunction()

add_fault_table(gpu_fault_table PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)

if(COLLFORGE_TESTS)
    # Cases cost twice as much under the sanitizers, which get each fault but not each place.
    set(filters "")
    if(COLLFORGE_SANITIZE)
        set(filters tcp/unlinked/host relay/last kill_during*/alone)
    endif()
    add_fault_table(fault_table FILTERS ${filters})
    target_compile_definitions(fault_table PRIVATE "STAND_IN=\"$<TARGET_FILE:cf_fake_cuda>\"")
    add_dependencies(fault_table cf_fake_cuda)
    set_target_properties(fault_table PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endif()
