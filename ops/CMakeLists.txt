# libcollforge.so.1: the runtime, and every folder here that has an op.ini.
add_library(collforge SHARED)
add_library(Collforge::collforge ALIAS collforge)
set_target_properties(collforge PROPERTIES SOVERSION 1 INSTALL_RPATH "")
target_link_libraries(collforge PRIVATE cf_runtime PUBLIC cf_generated_headers)
target_include_directories(collforge PUBLIC ${CF_PUBLIC_INCLUDE_DIRS})
target_link_options(collforge PRIVATE LINKER:--no-undefined)
cf_library_add_exports(collforge "${PROJECT_SOURCE_DIR}/runtime/exports.map")

foreach(name IN LISTS CF_BUILTIN_OPS)
    cf_library_add_op(collforge ${name})
    cf_install_headers("${CF_OP_${name}_FOLDER}/include" devel)
    string(APPEND op_includes "#include <collforge/${name}.h>\n")
    string(APPEND op_declarations "extern const cf_op cf_op_${name};\n")
    string(APPEND op_addresses "&cf_op_${name}, ")
endforeach()
configure_file(../cmake/templates/collforge.h.in "${CF_GENERATED_INCLUDE_DIR}/collforge.h" @ONLY)
configure_file(../cmake/templates/builtin_ops.c.in builtin_ops.c @ONLY)
target_sources(collforge PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/builtin_ops.c")

install(TARGETS collforge LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}"
    COMPONENT runtime NAMELINK_COMPONENT devel)
foreach(folder IN LISTS CF_PUBLIC_INCLUDE_DIRS CF_GENERATED_INCLUDE_DIR)
    cf_install_headers("${folder}" devel)
endforeach()

# Those that `collforge build --ops DIR` names. Each becomes a library of its own.
set(Collforge_VERSION ${PROJECT_VERSION})
foreach(name IN LISTS CF_OUTSIDE_OPS)
    cf_add_outside_op(${name})
endforeach()
