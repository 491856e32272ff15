# The components `builder` and `source`, and the CPack configurations of both. No variant holds
# them, so that variants share no file.
include(CollforgePackage)

function(cf_package_builder)
    set(share share/collforge)
    set(only_if_named EXCLUDE_FROM_ALL)
    if(COLLFORGE_BUILDER_ONLY)
        set(only_if_named "")
    endif()
    set(install "include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/sources.cmake]==])
        cf_install_sources([==[${PROJECT_SOURCE_DIR}]==]")
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/installed/source-path" CONTENT "source\n")

    install(TARGETS collforge-builder RUNTIME DESTINATION bin COMPONENT builder ${only_if_named})
    install(FILES "${PROJECT_BINARY_DIR}/installed/source-path" DESTINATION ${share}
        COMPONENT builder ${only_if_named})
    install(CODE "${install} \"\${CMAKE_INSTALL_PREFIX}/${share}/source\")"
        COMPONENT builder ${only_if_named})
    install(CODE "${install} \"\${CMAKE_INSTALL_PREFIX}\")" COMPONENT source EXCLUDE_FROM_ALL)

    cf_describe_collforge()
    set(CF_PACKAGE_NAME collforge-builder)
    set(CF_PACKAGE_FOLDER builder)
    set(CF_PACKAGE_COMPONENT builder)
    set(CF_PACKAGE_DESCRIPTION "Builder of Collforge's GPU collectives")
    set(CF_PACKAGE_DETAILS "The collforge command builds GPU communication kernels for the GPUs that you
name, on a machine that has none, and packages them as wheel, RPM, DEB and
tarball. It comes with the sources that it builds from.")
    cf_write_cpack_config("${PROJECT_BINARY_DIR}/CPackBuilderConfig.cmake")

    set(CF_PACKAGE_NAME collforge)
    set(CF_PACKAGE_COMPONENT source)
    cf_write_cpack_config("${PROJECT_BINARY_DIR}/CPackSourceConfig.cmake")
endfunction()

cf_package_builder()
