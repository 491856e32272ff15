cmake_minimum_required(VERSION 3.25)
project(Sum LANGUAGES C)

find_package(Collforge REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(sum sum.c)
target_link_libraries(sum PRIVATE Collforge::collforge CUDA::cudart)
