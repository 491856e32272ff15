# The device build that `collforge build` runs once per toolkit: fatbins, and no host code.
cmake_minimum_required(VERSION 3.25)
project(CollforgeDevice LANGUAGES NONE)

include(../CollforgePlan.cmake)
include(../CollforgeDevice.cmake)

cf_plan_read("${COLLFORGE_PLAN}")
set(CF_BUILDER "${COLLFORGE_BUILDER}")
get_filename_component(root "${PROJECT_SOURCE_DIR}/../.." ABSOLUTE)
set(CF_PUBLIC_INCLUDE_DIRS "${root}/base/include" "${root}/runtime/include")

foreach(name IN LISTS CF_BUILTIN_OPS CF_OUTSIDE_OPS)
    if(CF_OP_${name}_TARGETS)
        cf_add_fatbin(${name} "${PROJECT_BINARY_DIR}/fatbin")
    endif()
endforeach()
