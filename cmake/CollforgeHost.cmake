# How all host code of this tree is compiled and where it goes.

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# Packages are labelled by CMAKE_SYSTEM_PROCESSOR, which CMake never compares with the compiler.
block()
    include(CheckSymbolExists)
    set(cpu ${CMAKE_SYSTEM_PROCESSOR})
    if(COLLFORGE_CPU AND NOT COLLFORGE_CPU STREQUAL cpu)
        message(FATAL_ERROR "The build is for ${COLLFORGE_CPU}, but ${CMAKE_TOOLCHAIN_FILE} is for "
            "${cpu}: name another toolchain file, or none")
    endif()
    check_symbol_exists(__${cpu}__ stdlib.h CF_COMPILES_FOR_${cpu})
    if(NOT CF_COMPILES_FOR_${cpu})
        unset(CF_COMPILES_FOR_${cpu} CACHE)
        message(FATAL_ERROR "${CMAKE_C_COMPILER} does not build for ${cpu}: change CC, or name the "
            "file for its CPU in cmake/toolchains with --toolchain")
    endif()
endblock()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)

add_compile_options(-Wall -Wextra "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
if(COLLFORGE_WERROR)
    add_compile_options(-Werror)
endif()
if(COLLFORGE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY)
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

# Packages have the same layout on every distribution, so not lib64 unless a packager says so.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, below the prefix")
include(GNUInstallDirs)
file(RELATIVE_PATH cf_bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set(CMAKE_INSTALL_RPATH "$ORIGIN/${cf_bin_to_lib}")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

set(CF_GENERATED_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
configure_file("${CMAKE_CURRENT_LIST_DIR}/templates/version.h.in"
    "${CF_GENERATED_INCLUDE_DIR}/collforge/version.h" @ONLY)
add_library(cf_generated_headers INTERFACE)
target_include_directories(cf_generated_headers INTERFACE "${CF_GENERATED_INCLUDE_DIR}")
