add_executable(collforge-vs-nccl nccl/main.c nccl/nccl.c nccl/probe.c)
target_link_libraries(collforge-vs-nccl PRIVATE cf_kit)

# The machine's MPI is of no use to a build for another CPU or C library.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSROOT)
    find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_C_FOUND)
    add_executable(collforge-vs-mpi mpi/main.c)
    target_link_libraries(collforge-vs-mpi PRIVATE cf_kit MPI::MPI_C)
endif()
