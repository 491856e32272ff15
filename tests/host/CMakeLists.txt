# One set of scenarios for the ops' host algorithms, on each kind of memory.
function(add_scenarios name memory)
    add_executable(${name} main.c faults.c parts.c values.c)
    target_compile_definitions(${name} PRIVATE MEMORY=${memory})
    target_link_libraries(${name} PRIVATE cf_rig)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ${ARGN}
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)
endfunction()

add_scenarios(gpu_relay CF_MEMORY_GPU LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
target_compile_definitions(gpu_relay PRIVATE KERNELS)
# Under the sanitizers, host_relay runs the same scenarios.
add_scenarios(host_memory CF_MEMORY_HOST LABELS once)

if(COLLFORGE_TESTS)
    add_scenarios(host_relay CF_MEMORY_GPU)
    target_compile_definitions(host_relay PRIVATE "STAND_IN=\"$<TARGET_FILE:cf_fake_cuda>\"")
    add_dependencies(host_relay cf_fake_cuda)
    set_target_properties(host_relay PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

    cf_add_unit_test(host_tree SOURCES test_tree.c "${PROJECT_SOURCE_DIR}/runtime/host/tree.c"
        LIBRARIES cf_base)
    target_include_directories(host_tree PRIVATE ${CF_PUBLIC_INCLUDE_DIRS})
endif()
