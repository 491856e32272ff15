cmake_minimum_required(VERSION 3.17)
project(Sum LANGUAGES C)

find_package(Collforge REQUIRED)
add_executable(sum sum.c)
target_link_libraries(sum PRIVATE Collforge::collforge)

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart)
    add_executable(gpu_sum gpu_sum.c)
    target_link_libraries(gpu_sum PRIVATE Collforge::collforge CUDA::cudart)
endif()
