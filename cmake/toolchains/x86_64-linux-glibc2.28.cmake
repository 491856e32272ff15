# For x86_64, against glibc 2.28 (RHEL 8, manylinux_2_28). COLLFORGE_SYSROOT names its folder.
include("${CMAKE_CURRENT_LIST_DIR}/x86_64-linux-gnu.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/parts/sysroot.cmake")
cf_toolchain_use_sysroot(x86_64)
