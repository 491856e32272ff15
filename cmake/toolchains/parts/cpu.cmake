# Chooses the compiler for a CPU. What `collforge fetch` has put into the cache is found too.

if(NOT "$ENV{COLLFORGE_CACHE}" STREQUAL "")
    get_filename_component(cf_cache "$ENV{COLLFORGE_CACHE}" ABSOLUTE)
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(cf_cache "$ENV{XDG_CACHE_HOME}/collforge")
else()
    set(cf_cache "$ENV{HOME}/.cache/collforge")
endif()

# The folders in the cache that match `pattern` and whose fetch came to its end.
function(cf_toolchain_find_fetched pattern result)
    file(GLOB marks "${cf_cache}/${pattern}/collforge-part.json")
    list(TRANSFORM marks REPLACE "/collforge-part.json$" "")
    set(${result} "${marks}" PARENT_SCOPE)
endfunction()

function(cf_toolchain_find_compiler cpu)
    cf_toolchain_find_fetched("gcc-*-${cpu}" fetched)
    find_program(CMAKE_C_COMPILER NAMES ${cpu}-linux-gnu-gcc ${cpu}-conda-linux-gnu-gcc
        PATHS ${fetched} PATH_SUFFIXES bin DOC "The C compiler")
    if(NOT CMAKE_C_COMPILER)
        message(FATAL_ERROR "There is no C compiler for ${cpu}, and CMake never downloads one: "
            "install ${cpu}-linux-gnu-gcc, name one with CC, or run `collforge fetch --cpu ${cpu}`")
    endif()
endfunction()

macro(cf_toolchain_use_cpu cpu)
    set(COLLFORGE_CPU ${cpu})
    if(NOT CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL "${cpu}")
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR ${cpu})
        set(CMAKE_C_COMPILER_TARGET ${cpu}-linux-gnu)
        if(NOT CMAKE_C_COMPILER AND "$ENV{CC}" STREQUAL "")
            cf_toolchain_find_compiler(${cpu})
        endif()
    endif()
endmacro()
