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

add_library(cf_stress STATIC burst.c circle.c draw.c exchange_draw.c exchange_model.c model.c
    stress.c)
target_link_libraries(cf_stress PUBLIC cf_rig)

function(add_stress name memory)
    add_executable(${name} main.c)
    target_compile_definitions(${name} PRIVATE MEMORY=${memory})
    target_link_libraries(${name} PRIVATE cf_stress)
    add_stress_test(${name} ${ARGN})
endfunction()

add_stress(stress_host CF_MEMORY_HOST LABELS once)
add_stress(gpu_stress CF_MEMORY_GPU ${on_gpu})
target_compile_definitions(gpu_stress PRIVATE KERNELS)

# For programs that hold the library's objects themselves, since --wrap reaches no others.
add_library(cf_stress_parts INTERFACE)
target_include_directories(cf_stress_parts INTERFACE
    "$<TARGET_PROPERTY:cf_runtime,INCLUDE_DIRECTORIES>"
    "$<TARGET_PROPERTY:collforge,INCLUDE_DIRECTORIES>")
target_link_libraries(cf_stress_parts INTERFACE cf_base cf_cuda_headers pthread ${CMAKE_DL_LIBS} m)
set(rig_objects "$<TARGET_OBJECTS:cf_rig>" "$<FILTER:$<TARGET_OBJECTS:cf_kit>,INCLUDE,/kit/[^/]*$>")

set(wrapped accept4 calloc eventfd free malloc memfd_create mmap munmap posix_memalign
    pthread_create pthread_join realloc socket strdup)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
add_library(cf_ledger OBJECT ledger.c)
target_link_libraries(cf_ledger PUBLIC cf_stress_parts)
target_link_options(cf_ledger INTERFACE ${wrapped})

function(add_leaks name memory cycles)
    add_executable(${name} leaks.c ${rig_objects} "$<TARGET_OBJECTS:collforge>")
    target_compile_definitions(${name} PRIVATE MEMORY=${memory} CYCLES=${cycles})
    target_link_libraries(${name} PRIVATE cf_ledger cf_runtime)
    add_stress_test(${name} ${ARGN})
endfunction()

add_leaks(gpu_leaks CF_MEMORY_GPU 1000 ${on_gpu})
target_compile_definitions(gpu_leaks PRIVATE KERNELS)

if(NOT COLLFORGE_TESTS)
    return()
endif()

add_stress(stress_relay CF_MEMORY_GPU)
use_stand_in(stress_relay cf_fake_cuda)

# A thousand cycles of each kind take most of a minute of CPU: set CF_TEST_CYCLES for those.
add_leaks(leaks_host CF_MEMORY_HOST 50)
add_leaks(leaks_stand_in CF_MEMORY_GPU 20 LABELS once)
use_stand_in(leaks_stand_in cf_fake_cuda)

# The two sanitizers exclude each other.
if(NOT COLLFORGE_SANITIZE)
    include(tsan.cmake)
endif()
