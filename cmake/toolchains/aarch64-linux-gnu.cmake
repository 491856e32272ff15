# For aarch64, against the C library that comes with the compiler.
include("${CMAKE_CURRENT_LIST_DIR}/parts/cpu.cmake")
cf_toolchain_use_cpu(aarch64)
