# What a variant holds beside its programs, libraries and headers, and its CPackConfig.cmake.
include(CMakePackageConfigHelpers)

set(CF_PACKAGE_NAME collforge-${CF_VARIANT})
set(CF_PACKAGE_FOLDER ${CF_VARIANT})
set(CF_PACKAGE_DATA collforge)
set(CF_PACKAGE_COMPONENT runtime)
cf_describe_collforge()
set(CF_PACKAGE_DETAILS "Collforge runs collectives such as allreduce on GPU and host memory, within a
node and between nodes. It opens the node's own NVIDIA driver at run time.")
set(CF_PACKAGE_AFTER_INSTALL "${CMAKE_CURRENT_BINARY_DIR}/postinst")
set(CF_PACKAGE_BEFORE_REMOVAL "${CMAKE_CURRENT_BINARY_DIR}/prerm")
set(CF_PACKAGE_IB ${COLLFORGE_USE_IB})
# The default among alternatives is the newest CUDA, with InfiniBand if that is installed.
if(COLLFORGE_USE_IB)
    set(CF_PACKAGE_DESCRIPTION "GPU collectives for CUDA ${CF_CUDA_MAJOR}, with InfiniBand")
    math(EXPR priority "${CF_CUDA_MAJOR} * 10 + 5")
else()
    set(CF_PACKAGE_DESCRIPTION "GPU collectives for CUDA ${CF_CUDA_MAJOR}, without InfiniBand")
    math(EXPR priority "${CF_CUDA_MAJOR} * 10")
endif()
cf_write_cpack_config("${PROJECT_BINARY_DIR}/CPackConfig.cmake")

configure_file(postinst.in postinst @ONLY)
configure_file(prerm.in prerm @ONLY)
install(PROGRAMS collforge-run DESTINATION "${CMAKE_INSTALL_BINDIR}" COMPONENT runtime)

cf_install_manifest(${CF_PACKAGE_NAME} ${PROJECT_VERSION} ${CF_VARIANT} runtime ${CF_BUILTIN_OPS})
install(FILES ../LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/collforge" COMPONENT runtime)

# The modulefile and the pkg-config file find the rest from their own place, so the tree can move.
function(cf_paths_from folder)
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY "${folder}" OUTPUT_VARIABLE path)
    string(REGEX REPLACE "/$" "" path "${path}")
    set(to_prefix "${path}" PARENT_SCOPE)
    foreach(kind IN ITEMS BINDIR LIBDIR INCLUDEDIR)
        file(RELATIVE_PATH path "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_${kind}}")
        set(${kind} "${path}" PARENT_SCOPE)
    endforeach()
endfunction()

set(module_dir "${CMAKE_INSTALL_DATADIR}/modulefiles/collforge")
cf_paths_from("${module_dir}")
foreach(suffix IN ITEMS "" .lua)
    configure_file(modulefile${suffix}.in modulefile${suffix} @ONLY)
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/modulefile${suffix}" DESTINATION "${module_dir}"
        RENAME ${CF_VARIANT}${suffix} COMPONENT runtime)
endforeach()
# The default variant's copy becomes .version, so `module load collforge` follows the admin.
file(CONFIGURE OUTPUT module-version CONTENT "#%Module1.0\nset ModulesVersion ${CF_VARIANT}\n")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/module-version"
    DESTINATION "${CMAKE_INSTALL_DATADIR}/collforge" COMPONENT runtime)

cf_paths_from("${CMAKE_INSTALL_LIBDIR}/pkgconfig")
configure_file(collforge.pc.in collforge.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/collforge.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT devel)

set(cmake_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Collforge")
configure_package_config_file(../cmake/CollforgeConfig.cmake.in CollforgeConfig.cmake
    INSTALL_DESTINATION "${cmake_dir}"
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_LIBEXECDIR)
write_basic_package_version_file(CollforgeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/CollforgeConfig.cmake"
    "${CMAKE_CURRENT_BINARY_DIR}/CollforgeConfigVersion.cmake"
    DESTINATION "${cmake_dir}" COMPONENT devel)

# All that collforge_add_op() uses, in the same places as here.
install(FILES ../cmake/CollforgeDevice.cmake ../cmake/CollforgeOp.cmake
    ../cmake/CollforgePackage.cmake ../cmake/CollforgePlan.cmake
    DESTINATION "${cmake_dir}/cmake" COMPONENT devel)
install(FILES ../cmake/templates/hide_the_rest.map ../cmake/templates/image.c.in
    ../cmake/templates/register.c.in
    DESTINATION "${cmake_dir}/cmake/templates" COMPONENT devel)
install(FILES cpack.cmake cpack_format.cmake date.cmake glibc.cmake manifest.json.in stage.cmake
    tarball.cmake wheel.cmake
    DESTINATION "${cmake_dir}/packaging" COMPONENT devel)
