# Runs once the files are staged, before CPack packs them.
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/glibc.cmake")

function(cf_settle path)
    execute_process(COMMAND "${CF_PACKAGE_BUILDER}" cmake-settle "${path}"
        WORKING_DIRECTORY "${CPACK_TEMPORARY_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# With SOURCE_DATE_EPOCH set, CMake writes no time into the gzip header.
function(cf_gzip file output level)
    file(ARCHIVE_CREATE OUTPUT "${output}" PATHS "${file}" FORMAT raw COMPRESSION GZip
        COMPRESSION_LEVEL ${level})
    file(REMOVE "${file}")
endfunction()

function(cf_stage_debian_docs root name)
    set(docs "${root}/usr/share/doc/${name}")
    string(TIMESTAMP year %Y UTC)
    string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
    set(terms "The license is ${CF_PACKAGE_LICENSE}.\n")
    if(CF_PACKAGE_LICENSE STREQUAL Apache-2.0)
        set(terms "The license is Apache-2.0: see /usr/share/common-licenses/Apache-2.0.\n")
    elseif(EXISTS "${CF_PACKAGE_LICENSE_FILE}")
        file(READ "${CF_PACKAGE_LICENSE_FILE}" text)
        string(APPEND terms "\n${text}")
    endif()
    file(WRITE "${docs}/copyright" "Copyright ${year} ${CF_PACKAGE_MAINTAINER}\n\n${terms}")

    # The syntax demands the brackets of an address.
    set(signer "${CF_PACKAGE_MAINTAINER}")
    if(NOT signer MATCHES ">$")
        string(APPEND signer " <>")
    endif()
    file(WRITE "${docs}/changelog.Debian" "${name} (${full_version}) unstable; urgency=medium

  * ${change}

 -- ${signer}  ${date}\n")
    cf_gzip("${docs}/changelog.Debian" "${docs}/changelog.Debian.gz" 9)
endfunction()

if(CPACK_GENERATOR STREQUAL "DEB")
    foreach(component IN LISTS CPACK_COMPONENTS_ALL)
        string(TOUPPER CPACK_DEBIAN_${component}_PACKAGE_NAME name)
        cf_stage_debian_docs("${CPACK_TEMPORARY_DIRECTORY}/${component}" ${${name}})
    endforeach()
endif()
if(CPACK_GENERATOR MATCHES "^(DEB|RPM)$" AND CF_PACKAGE_COMPONENT STREQUAL builder)
    file(MAKE_DIRECTORY "${CPACK_TEMPORARY_DIRECTORY}/builder/usr/bin")
    file(CREATE_LINK "${CPACK_PACKAGING_INSTALL_PREFIX}/bin/collforge"
        "${CPACK_TEMPORARY_DIRECTORY}/builder/usr/bin/collforge" SYMBOLIC)
endif()

# Libraries are executable in an RPM and not in a DEB, whichever system CMake runs on.
set(mode OWNER_READ OWNER_WRITE)
if(CPACK_GENERATOR STREQUAL "RPM")
    list(APPEND mode OWNER_EXECUTE)
endif()
cf_staged_files("${CPACK_TEMPORARY_DIRECTORY}" libraries)
list(FILTER libraries INCLUDE REGEX "\\.so[.0-9]*$")
foreach(library IN LISTS libraries)
    file(CHMOD "${CPACK_TEMPORARY_DIRECTORY}/${library}" PERMISSIONS ${mode})
endforeach()
cf_settle(.)
