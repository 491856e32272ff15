# cf_add_scenarios(ON_GPU ON_HOST ON_STAND_IN SOURCE...)
#
# Three programs from one set of scenarios: for a GPU, for host memory, and for the stand-in driver's
# imitation of the relay kernel. The plain build runs the second, and the sanitized one the third.
function(cf_add_scenarios on_gpu on_host on_stand_in)
    set(sources ${ARGN})
    cf_add_scenario_program(${on_gpu} CF_MEMORY_GPU LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
    target_compile_definitions(${on_gpu} PRIVATE KERNELS)
    cf_add_scenario_program(${on_host} CF_MEMORY_HOST LABELS once)
    if(NOT COLLFORGE_TESTS)
        return()
    endif()
    cf_add_scenario_program(${on_stand_in} CF_MEMORY_GPU LABELS sanitized)
    target_compile_definitions(${on_stand_in} PRIVATE "STAND_IN=\"$<TARGET_FILE:cf_fake_cuda>\"")
    add_dependencies(${on_stand_in} cf_fake_cuda)
    # That path is compiled in, so the program stays out of bin/.
    set_target_properties(${on_stand_in} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

# Uses `sources` of cf_add_scenarios().
function(cf_add_scenario_program name memory)
    add_executable(${name} ${sources})
    target_compile_definitions(${name} PRIVATE MEMORY=${memory})
    target_link_libraries(${name} PRIVATE cf_rig)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ${ARGN}
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)
endfunction()
