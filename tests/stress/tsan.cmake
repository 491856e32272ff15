# The stress test under ThreadSanitizer. What it does not run, or only computes, is not compiled
# again: its objects are those of the plain build.
include(CheckLinkerFlag)
check_linker_flag(C -fsanitize=thread CF_HAS_TSAN)
if(NOT CF_HAS_TSAN)
    add_test(NAME tsan_stress COMMAND sh -c "echo 'SKIPPED: the compiler has no libtsan'; exit 77")
    set_tests_properties(tsan_stress PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

function(append_sources list target)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(own ${target} SOURCES)
    list(TRANSFORM own PREPEND "${folder}/" REGEX "^[^/]")
    set(${list} ${${list}} ${own} PARENT_SCOPE)
endfunction()

set(loops "/reduce/(avx2|avx512|f8|neon|plain|reduce|tiles)\\.c")
set(reused "${loops}|/(launch|verbs)/[^/]*$|(_image|builtin_ops)\\.c")
set(sources tsan_mappings.c tsan_reduce.c)
foreach(target IN ITEMS cf_runtime collforge cf_stress)
    append_sources(sources ${target})
endforeach()
list(FILTER sources EXCLUDE REGEX "${reused}")

add_library(cf_tsan INTERFACE)
target_compile_options(cf_tsan INTERFACE -fsanitize=thread -O1 -g1)
target_link_options(cf_tsan INTERFACE -fsanitize=thread LINKER:--wrap=cf_reduce_arrays)
target_link_libraries(cf_tsan INTERFACE cf_stress_parts)

add_library(cf_tsan_objects OBJECT ${sources} ../../base/error.c ../../base/log.c)
target_compile_definitions(cf_tsan_objects
    PRIVATE "$<TARGET_PROPERTY:cf_runtime,COMPILE_DEFINITIONS>")
target_link_libraries(cf_tsan_objects PUBLIC cf_tsan)
target_link_options(cf_tsan_objects INTERFACE LINKER:--wrap=mmap LINKER:--wrap=munmap)

add_library(cf_fake_cuda_tsan SHARED ../runtime/fake_cuda.c ../runtime/fake_relay.c
    ../../runtime/reduce/copy.c tsan_reduce.c
    "$<FILTER:$<TARGET_OBJECTS:cf_runtime>,INCLUDE,${loops}>")
target_link_libraries(cf_fake_cuda_tsan PRIVATE cf_tsan)
cf_library_add_exports(cf_fake_cuda_tsan "${PROJECT_SOURCE_DIR}/tests/runtime/fake_cuda.map")
set_target_properties(cf_fake_cuda_tsan PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

function(add_tsan name memory)
    cmake_parse_arguments(PARSE_ARGV 2 test "" "" "SOURCES;ARGUMENTS")
    add_executable(${name} ${test_SOURCES} ${rig_objects}
        "$<FILTER:$<TARGET_OBJECTS:cf_runtime>,INCLUDE,${reused}>"
        "$<FILTER:$<TARGET_OBJECTS:collforge>,INCLUDE,${reused}>")
    target_compile_definitions(${name} PRIVATE MEMORY=${memory})
    target_link_libraries(${name} PRIVATE cf_tsan_objects)
    add_test(NAME ${name} COMMAND ${name} ${test_ARGUMENTS})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300
        ENVIRONMENT_MODIFICATION "COLLFORGE_IFNAME=set:lo;CF_TEST_CALLS=set:180;CF_TEST_ROUNDS=set:3")
endfunction()

add_tsan(tsan_host CF_MEMORY_HOST SOURCES main.c ARGUMENTS !aaa aabbc)
add_tsan(tsan_relay CF_MEMORY_GPU SOURCES main.c ARGUMENTS !aaa aabbc)
use_stand_in(tsan_relay cf_fake_cuda_tsan)
add_tsan(tsan_pairwise CF_MEMORY_GPU ARGUMENTS random_program abort_ends_waits
    SOURCES ../pairwise/faults.c ../pairwise/main.c ../pairwise/script.c ../pairwise/values.c)
use_stand_in(tsan_pairwise cf_fake_cuda_tsan)
