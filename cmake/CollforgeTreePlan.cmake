# Gets the plan for this tree: the one that `collforge build` hands over, or else a new one.
include(CollforgePlan)
include(CollforgeOp)

set(COLLFORGE_PLAN "" CACHE FILEPATH "A plan that `collforge build` wrote")
set(COLLFORGE_BUILDER "" CACHE FILEPATH "A collforge command to plan with. Empty to build one")
option(COLLFORGE_OUTSIDE_OPS "Build that plan's outside ops in this variant" ON)
mark_as_advanced(COLLFORGE_PLAN COLLFORGE_OUTSIDE_OPS)

# The plan is needed now, and from a program that runs on this machine: hence a nested build.
function(cf_build_builder folder)
    message(STATUS "Building the collforge command to plan with")
    set(compiler "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}")
    if(CMAKE_CROSSCOMPILING)
        set(compiler "")
    endif()
    execute_process(
        COMMAND "${CMAKE_COMMAND}" -E env --unset=CC --unset=CFLAGS --unset=LDFLAGS
            --unset=CMAKE_TOOLCHAIN_FILE
            "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}" -B "${folder}" -G "${CMAKE_GENERATOR}"
            "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" ${compiler}
            "-DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER}"
            -DCMAKE_BUILD_TYPE=None -DCOLLFORGE_BUILDER_ONLY=ON
        OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE result)
    if(result EQUAL 0)
        execute_process(COMMAND "${CMAKE_COMMAND}" --build "${folder}"
            OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE result)
    endif()
    if(NOT result EQUAL 0)
        message(FATAL_ERROR "${log}\nThe collforge command does not build for this machine: "
            "name one with -DCOLLFORGE_BUILDER=PATH")
    endif()
endfunction()

set(CF_BUILDER "${COLLFORGE_BUILDER}")
if(NOT CF_BUILDER)
    cf_build_builder("${PROJECT_BINARY_DIR}/planner")
    set(CF_BUILDER "${PROJECT_BINARY_DIR}/planner/bin/collforge")
endif()

set(CF_PLAN_FILE "${COLLFORGE_PLAN}")
if(NOT CF_PLAN_FILE)
    set(CF_PLAN_FILE "${PROJECT_BINARY_DIR}/plan.cmake")
    file(GLOB cf_op_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/ops/*/op.ini")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cf_op_files})
    cf_plan_write("${CF_BUILDER}" "${PROJECT_SOURCE_DIR}" "${CF_PLAN_FILE}")
endif()
cf_plan_read("${CF_PLAN_FILE}")
if(NOT COLLFORGE_OUTSIDE_OPS)
    set(CF_OUTSIDE_OPS "")
endif()

set(CF_PUBLIC_INCLUDE_DIRS "${PROJECT_SOURCE_DIR}/base/include"
    "${PROJECT_SOURCE_DIR}/runtime/include")
if(COLLFORGE_USE_IB)
    set(CF_VARIANT "cu${CF_CUDA_MAJOR}-ib")
else()
    set(CF_VARIANT "cu${CF_CUDA_MAJOR}-noib")
endif()

add_library(cf_cuda_headers INTERFACE)
if(EXISTS "${CF_CUDA_INCLUDE_DIR}/stdlib.h" AND (CMAKE_SYSROOT OR CMAKE_CROSSCOMPILING))
    # A distribution's toolkit shares its folder with the headers of the build machine's C library.
    configure_file("${CF_CUDA_INCLUDE_DIR}/cuda.h" cuda-include/cuda.h COPYONLY)
    target_include_directories(cf_cuda_headers SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/cuda-include")
else()
    target_include_directories(cf_cuda_headers SYSTEM INTERFACE "${CF_CUDA_INCLUDE_DIR}")
endif()
# A toolkit that was replaced in place may have older files; this makes their users rebuild.
target_compile_definitions(cf_cuda_headers INTERFACE "CF_TOOLKIT_BUILD=\"${CF_CUDA_FULL_VERSION}\"")
