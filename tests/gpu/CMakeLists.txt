add_library(cf_rig STATIC refusals.c rig.c)
target_link_libraries(cf_rig PUBLIC cf_kit)

foreach(name IN ITEMS buffers example faults graphs values)
    add_executable(gpu_${name} test_${name}.c)
    target_link_libraries(gpu_${name} PRIVATE cf_rig)
    add_test(NAME gpu_${name} COMMAND gpu_${name})
endforeach()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter QUIET)
add_test(NAME gpu_bench COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py"
    $<TARGET_FILE:collforge-bench>)
add_test(NAME gpu_doctor COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/test_doctor.py"
    $<TARGET_FILE:collforge-doctor>)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES
    LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 300 RESOURCE_LOCK gpu
    ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)

# Left out of "all" so that it is not installed.
add_subdirectory(example EXCLUDE_FROM_ALL)
target_link_libraries(gpu_example PRIVATE Collforge::allreduce_rmsnorm)
