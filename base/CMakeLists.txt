add_library(cf_base STATIC
    cuda_table.c driver_error.c error.c fatbin.c log.c settings.c target.c text.c)
target_include_directories(cf_base PUBLIC "${PROJECT_SOURCE_DIR}" include)
target_compile_definitions(cf_base PUBLIC _GNU_SOURCE)
set_target_properties(cf_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
