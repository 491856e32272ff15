# An adapter and a test program for each MPI that is installed with its headers.
foreach(name IN ITEMS mpicc.openmpi mpicc.mpich mpicc)
    find_program(CF_TEST_${name} ${name})
    execute_process(COMMAND "${CF_TEST_${name}}" -E -include mpi.h -xc /dev/null
        RESULT_VARIABLE result OUTPUT_QUIET ERROR_QUIET)
    if(result EQUAL 0 AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSROOT)
        cf_add_mpi_adapter("${CF_TEST_${name}}" EXCLUDE_FROM_ALL)
    endif()
endforeach()

find_package(Threads REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
foreach(flavour IN ITEMS openmpi mpich)
    if(NOT TARGET collforge-${flavour})
        continue()
    endif()
    add_library(cf_${flavour}_rank OBJECT
        comms.c gpu.c main.c memory.c reductions.c rooted.c spies.c trial.c)
    target_compile_definitions(cf_${flavour}_rank PRIVATE _GNU_SOURCE)
    target_compile_options(cf_${flavour}_rank PRIVATE -Wno-missing-field-initializers)
    target_include_directories(cf_${flavour}_rank
        PRIVATE "${PROJECT_SOURCE_DIR}" $<TARGET_PROPERTY:collforge,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(cf_${flavour}_rank
        PUBLIC cf_mpi_${flavour} cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

    # One knows nothing of the adapter, and one links it.
    add_executable(mpi_${flavour})
    target_link_libraries(mpi_${flavour} PRIVATE cf_${flavour}_rank)
    add_executable(mpi_${flavour}_linked)
    target_link_libraries(mpi_${flavour}_linked PRIVATE collforge-${flavour} cf_${flavour}_rank)
    set_target_properties(mpi_${flavour} mpi_${flavour}_linked PROPERTIES ENABLE_EXPORTS ON)
endforeach()

# clang-tidy would read each file twice. MPICH's has more, for MPI 4.
if(TARGET collforge-openmpi AND TARGET collforge-mpich)
    set_target_properties(collforge-openmpi cf_openmpi_rank PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

if(COLLFORGE_TESTS)
    add_library(mpi_driver SHARED driver.c)
    target_compile_definitions(mpi_driver PRIVATE _GNU_SOURCE)
    target_include_directories(mpi_driver PRIVATE "${PROJECT_SOURCE_DIR}" ${CF_PUBLIC_INCLUDE_DIRS})
    target_link_libraries(mpi_driver PRIVATE cf_fake_cuda cf_cuda_headers Threads::Threads)
    set_target_properties(mpi_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

    cf_add_pytest(test_calls.py TIMEOUT 600 LABELS sanitized)
    cf_add_pytest(test_building.py LABELS once TIMEOUT 300)
endif()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter QUIET)
add_test(NAME gpu_mpi
    COMMAND Python3::Interpreter -B -m pytest "${CMAKE_CURRENT_SOURCE_DIR}/test_gpu.py")
set_tests_properties(gpu_mpi PROPERTIES
    LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600 RESOURCE_LOCK gpu
    ENVIRONMENT "CF_TEST_BUILD=${PROJECT_BINARY_DIR};CF_TEST_BUILDER=$<TARGET_FILE:collforge-builder>")
