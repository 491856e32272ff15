cmake_minimum_required(VERSION 3.25)
file(STRINGS VERSION cf_version LIMIT_COUNT 1)
project(Collforge VERSION ${cf_version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS VERSION)

option(COLLFORGE_BUILDER_ONLY "Build only the collforge command, which needs no CUDA" OFF)
option(COLLFORGE_USE_IB "Build the InfiniBand variant" OFF)
option(COLLFORGE_TESTS "Build the tests and benchmarks" OFF)
option(COLLFORGE_WERROR "Treat warnings as errors; for CI" OFF)
option(COLLFORGE_SANITIZE "Build host code with ASan and UBSan" OFF)
set(COLLFORGE_FATBIN_DIR "" CACHE PATH "Embed the fatbins in this folder and compile no kernels")

if(COLLFORGE_USE_IB)
    message(FATAL_ERROR "The InfiniBand variant is not available in this version of Collforge: "
        "use -DCOLLFORGE_USE_IB=OFF")
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(CollforgeHost)

add_subdirectory(base)
add_subdirectory(builder)

if(NOT COLLFORGE_BUILDER_ONLY)
    include(CollforgeTreePlan)
    add_subdirectory(runtime)
    add_subdirectory(ops)
    add_subdirectory(tools)
    add_subdirectory(packaging)
endif()

if(COLLFORGE_TESTS)
    enable_testing()
    include(CollforgeTest)
    if(NOT COLLFORGE_BUILDER_ONLY)
        add_subdirectory(bench)
    endif()
    add_subdirectory(tests)
endif()
