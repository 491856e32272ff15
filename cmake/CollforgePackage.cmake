# Writes manifests and CPack configurations. What is common to all packages is in ../packaging.
include_guard(GLOBAL)

# Installs the manifest of the package `name`, which holds the further arguments' ops.
function(cf_install_manifest name version variant component)
    set(ops "")
    set(separator "")
    foreach(op IN LISTS ARGN)
        string(REPLACE "\n" "\n    " entry "${CF_OP_${op}_MANIFEST}")
        string(APPEND ops "${separator}    ${entry}")
        set(separator ",\n")
    endforeach()
    set(manifest "${CMAKE_CURRENT_BINARY_DIR}/${name}/manifest.json")
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../packaging/manifest.json.in" "${manifest}"
        @ONLY)
    install(FILES "${manifest}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${CF_PACKAGE_DATA}"
        COMPONENT ${component})
endfunction()

# What all of Collforge's own packages say of themselves.
macro(cf_describe_collforge)
    set(CF_PACKAGE_VERSION ${PROJECT_VERSION})
    set(CF_PACKAGE_LICENSE Apache-2.0)
    set(CF_PACKAGE_LICENSE_FILE "${PROJECT_SOURCE_DIR}/LICENSE")
    set(CF_PACKAGE_MAINTAINER "The Collforge project")
endmacro()

# Writes a CPack configuration of the caller's CF_PACKAGE_* variables, each as plain text.
function(cf_write_cpack_config file)
    if(NOT DEFINED COLLFORGE_RELEASE)
        set(COLLFORGE_RELEASE 1)
    endif()
    if(NOT COLLFORGE_RELEASE MATCHES "^[1-9][0-9]*$")
        message(FATAL_ERROR "COLLFORGE_RELEASE is \"${COLLFORGE_RELEASE}\": expected 1, 2, ...")
    endif()
    set(CF_PACKAGE_RELEASE ${COLLFORGE_RELEASE})
    set(CF_PACKAGE_CPU ${CMAKE_SYSTEM_PROCESSOR})
    set(CF_PACKAGE_CUDA_MAJOR ${CF_CUDA_MAJOR})
    set(CF_PACKAGE_BUILD_DIR "${CMAKE_BINARY_DIR}")
    set(CF_PACKAGE_SOURCE_DIR "${PROJECT_SOURCE_DIR}")
    # A collforge command that runs on this machine.
    set(CF_PACKAGE_BUILDER ${CF_BUILDER} ${COLLFORGE_BUILDER}
        "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/collforge")
    list(GET CF_PACKAGE_BUILDER 0 CF_PACKAGE_BUILDER)
    set(CF_PACKAGE_READELF "${CMAKE_READELF}")
    set(CPACK_CMAKE_GENERATOR "${CMAKE_GENERATOR}")
    get_filename_component(CF_PACKAGE_SCRIPTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../packaging"
        ABSOLUTE)

    get_cmake_property(variables VARIABLES)
    list(FILTER variables INCLUDE REGEX "^(CF_PACKAGE_|CPACK_CMAKE_GENERATOR$)")
    set(text "")
    foreach(variable IN LISTS variables)
        string(REGEX REPLACE "([\\\"$@])" "\\\\\\1" value "${${variable}}")
        string(APPEND text "set(${variable} \"${value}\")\n")
    endforeach()
    file(WRITE "${file}" "${text}include(\"\${CF_PACKAGE_SCRIPTS}/cpack.cmake\")\n")
endfunction()

function(cf_package_op name)
    set(op CF_OP_${name})
    set(CF_PACKAGE_OP ${name})
    set(CF_PACKAGE_NAME "${${op}_PACKAGE}-cu${CF_CUDA_MAJOR}")
    set(CF_PACKAGE_FOLDER ${CF_PACKAGE_NAME})
    set(CF_PACKAGE_DATA collforge/ops/${name})
    set(CF_PACKAGE_COMPONENT op_${name})
    set(CF_PACKAGE_RUNTIME_VERSION ${Collforge_VERSION})
    foreach(field IN ITEMS VERSION LICENSE DESCRIPTION MAINTAINER)
        set(CF_PACKAGE_${field} "${${op}_${field}}")
    endforeach()
    set(CF_PACKAGE_LICENSE_FILE "${${op}_FOLDER}/LICENSE")
    set(CF_PACKAGE_DETAILS "An op for Collforge, the runtime for GPU collectives. It works with either
variant for CUDA ${CF_CUDA_MAJOR}.")

    cf_install_manifest(${CF_PACKAGE_NAME} ${${op}_VERSION} cu${CF_CUDA_MAJOR} op_${name} ${name})
    install(FILES "${${op}_FOLDER}/LICENSE" OPTIONAL
        DESTINATION "${CMAKE_INSTALL_DATADIR}/${CF_PACKAGE_DATA}" COMPONENT op_${name})
    cf_write_cpack_config("${CMAKE_BINARY_DIR}/CPackConfig-${name}.cmake")
endfunction()
