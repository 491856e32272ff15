# The plan says which toolkit builds which targets of each op. The builder writes it, as CF_*
# variables; CMake holds no rules about targets.
include_guard(GLOBAL)

set(COLLFORGE_CUDA "" CACHE STRING "The CUDA toolkit: X.Y or a folder. Empty for the first found")
set(COLLFORGE_RELEASE 1 CACHE STRING "The package release")
option(COLLFORGE_STRICT "Fail where a target would be dropped" OFF)

macro(cf_plan_read file)
    include("${file}")
    if(NOT CF_PLAN_FORMAT EQUAL 1)
        message(FATAL_ERROR "${file} was written by another version of the collforge command: "
            "use the one that belongs to these CMake files")
    endif()
endmacro()

# Runs the builder in `folder` to write the plan `file`. Further arguments are its flags.
function(cf_plan_write builder folder file)
    set(flags ${ARGN})
    if(COLLFORGE_CUDA)
        list(APPEND flags "--cuda=${COLLFORGE_CUDA}")
    elseif(CMAKE_CUDA_COMPILER)
        list(APPEND flags "--cuda=${CMAKE_CUDA_COMPILER}")
    endif()
    if(COLLFORGE_STRICT)
        list(APPEND flags --strict)
    endif()
    set(environment "")
    if(CMAKE_CUDA_HOST_COMPILER)
        set(environment "CUDAHOSTCXX=${CMAKE_CUDA_HOST_COMPILER}")
    endif()
    list(JOIN CMAKE_CUDA_ARCHITECTURES " " archs)
    execute_process(
        COMMAND "${CMAKE_COMMAND}" -E env ${environment} --
            "${builder}" cmake-plan "--archs=${archs}" ${flags} "${file}"
        WORKING_DIRECTORY "${folder}" OUTPUT_VARIABLE answer RESULT_VARIABLE result)
    if(NOT result EQUAL 0)
        message(FATAL_ERROR "Collforge cannot plan this build; the reason is above. Here "
            "CMAKE_CUDA_ARCHITECTURES stands for --archs, and COLLFORGE_CUDA for --cuda.")
    endif()
    cf_plan_read("${file}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CF_NVCC}")

    list(POP_FRONT answer jobs)
    get_property(pools GLOBAL PROPERTY JOB_POOLS)
    if(NOT pools MATCHES "collforge_device=")
        set_property(GLOBAL APPEND PROPERTY JOB_POOLS "collforge_device=${jobs}")
    endif()

    # A build may rerun CMake in another environment, which must not change these choices.
    if(archs STREQUAL "")
        set(CMAKE_CUDA_ARCHITECTURES "${answer}" CACHE STRING "The arch list" FORCE)
    endif()
    if(NOT COLLFORGE_CUDA AND NOT CMAKE_CUDA_COMPILER)
        set_property(CACHE COLLFORGE_CUDA PROPERTY VALUE "${CF_NVCC}")
    endif()
    set(CMAKE_CUDA_HOST_COMPILER "${CF_HOST_COMPILER}" CACHE FILEPATH "nvcc's C++ compiler")
endfunction()
