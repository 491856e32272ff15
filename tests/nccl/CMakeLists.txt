# One set of scenarios, for a GPU and for the stand-in driver.
add_executable(gpu_nccl crew.c faults.c groups.c life.c values.c)
target_link_libraries(gpu_nccl PRIVATE collforge-nccl cf_kit)
add_test(NAME gpu_nccl COMMAND gpu_nccl)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter QUIET)
add_test(NAME gpu_nccl_torch COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/run_torch.py"
    $<TARGET_FILE:collforge-nccl>)
set_tests_properties(gpu_nccl gpu_nccl_torch PROPERTIES
    LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 300 RESOURCE_LOCK gpu
    ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)

if(COLLFORGE_TESTS)
    add_library(cf_fake_streams SHARED fake_streams.c)
    target_include_directories(cf_fake_streams
        PRIVATE "${PROJECT_SOURCE_DIR}" ${CF_PUBLIC_INCLUDE_DIRS})
    target_compile_definitions(cf_fake_streams PRIVATE _GNU_SOURCE)
    target_link_libraries(cf_fake_streams PRIVATE cf_fake_cuda pthread ${CMAKE_DL_LIBS})
    set_target_properties(cf_fake_streams PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

    add_test(NAME nccl_stand_in COMMAND gpu_nccl --stand-in $<TARGET_FILE:cf_fake_streams>)
    foreach(name IN ITEMS exits nodes)
        add_executable(nccl_${name} ${name}.c)
        target_link_libraries(nccl_${name} PRIVATE collforge-nccl cf_kit)
        add_test(NAME nccl_${name} COMMAND nccl_${name} $<TARGET_FILE:cf_fake_streams>)
    endforeach()
    set_tests_properties(nccl_stand_in nccl_exits nccl_nodes PROPERTIES
        TIMEOUT 300 ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)

    # A program that is not sanitized cannot load a library that is.
    cf_add_pytest(test_library.py LABELS once)
    set_property(TEST nccl_library APPEND PROPERTY
        ENVIRONMENT "CF_TEST_CUDA_INCLUDE=${CF_CUDA_INCLUDE_DIR}")
endif()
