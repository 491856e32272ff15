function(add_stress_test name)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 ${ARGN}
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)
endfunction()

# Its path is compiled in, so such a program stays out of bin/.
function(use_stand_in name driver)
    target_compile_definitions(${name} PRIVATE "STAND_IN=\"$<TARGET_FILE:${driver}>\"")
    add_dependencies(${name} ${driver})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

set(on_gpu LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)

add_library(cf_stress STATIC draw.c model.c stress.c)
target_link_libraries(cf_stress PUBLIC cf_rig)

function(add_stress name memory)
    add_executable(${name} main.c)
    target_compile_definitions(${name} PRIVATE MEMORY=${memory})
    target_link_libraries(${name} PRIVATE cf_stress)
    add_stress_test(${name} ${ARGN})
endfunction()

add_stress(stress_host CF_MEMORY_HOST)
add_stress(gpu_stress CF_MEMORY_GPU ${on_gpu})
target_compile_definitions(gpu_stress PRIVATE KERNELS)

if(NOT COLLFORGE_TESTS)
    return()
endif()

add_stress(stress_relay CF_MEMORY_GPU)
use_stand_in(stress_relay cf_fake_cuda)
