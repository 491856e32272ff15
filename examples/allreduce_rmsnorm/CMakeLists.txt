# `collforge build --ops .` needs none of this. It builds the op against an installed variant:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=/opt/collforge/cu13-ib -DCMAKE_CUDA_ARCHITECTURES=90
#   cmake --build build
cmake_minimum_required(VERSION 3.25)
project(AllreduceRmsnorm LANGUAGES C)

find_package(Collforge REQUIRED)
collforge_add_op(.)
