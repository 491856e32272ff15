# The example op as its own library, whatever arch list the rest of the tree has.
set(Collforge_BUILDER "${CF_BUILDER}")
set(Collforge_INCLUDE_DIR ${CF_PUBLIC_INCLUDE_DIRS})
set(Collforge_CUDA_MAJOR ${CF_CUDA_MAJOR})
set(Collforge_VERSION ${PROJECT_VERSION})
set(COLLFORGE_CUDA "${CF_NVCC}")
set(COLLFORGE_FATBIN_DIR "")
set(CMAKE_CUDA_ARCHITECTURES 90)
collforge_add_op("${PROJECT_SOURCE_DIR}/examples/allreduce_rmsnorm")
