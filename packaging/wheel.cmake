# Finishes a wheel from the tree that CPack's External generator has staged, by the "Binary
# distribution format" of the Python packaging guide. It needs no Python.
cmake_policy(VERSION 3.25)

# RECORD wants hashes in URL-safe base64 without padding.
function(cf_record_hash file result)
    set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_)
    file(SHA256 "${file}" hex)
    set(text "")
    foreach(at RANGE 0 63 3)
        string(SUBSTRING "${hex}00" ${at} 3 twelve_bits)
        foreach(shift IN ITEMS 6 0)
            math(EXPR index "(0x${twelve_bits} >> ${shift}) & 63")
            string(SUBSTRING ${alphabet} ${index} 1 letter)
            string(APPEND text "${letter}")
        endforeach()
    endforeach()
    string(SUBSTRING "${text}" 0 43 text)
    set(${result} "sha256=${text}" PARENT_SCOPE)
endfunction()

set(root "${CPACK_TEMPORARY_DIRECTORY}")
set(module ${CF_PACKAGE_MODULE})

# pip takes a post-release as an upgrade, and a build tag not.
set(version ${CF_PACKAGE_VERSION})
if(CF_PACKAGE_RELEASE GREATER 1)
    string(APPEND version .post${CF_PACKAGE_RELEASE})
endif()

# 2.28 is the oldest glibc that Collforge supports.
cf_glibc_minor("${root}" glibc)
if(glibc LESS 28)
    set(glibc 28)
endif()
set(tag py3-none-manylinux_2_${glibc}_${CF_PACKAGE_CPU})

set(info ${module}-${version}.dist-info)
if(CF_PACKAGE_COMPONENT STREQUAL builder)
    # As pyproject.toml has it.
    set(name collforge)
    set(summary "The builder and the Python binding of Collforge's GPU collectives")
    file(READ "${CF_PACKAGE_SOURCE_DIR}/README.md" details)
    file(WRITE "${root}/${info}/entry_points.txt"
        "[console_scripts]\ncollforge = collforge.__main__:main\n")
else()
    set(name ${CF_PACKAGE_NAME})
    set(summary "${CF_PACKAGE_DESCRIPTION}")
    set(details "${CF_PACKAGE_DETAILS}\n")
    file(WRITE "${root}/${module}/__init__.py"
        "\"\"\"The files of ${name}: see the folders beside this one.\"\"\"\n")
endif()
file(WRITE "${root}/${info}/METADATA" "Metadata-Version: 2.1
Name: ${name}
Version: ${version}
Summary: ${summary}
Maintainer: ${CF_PACKAGE_MAINTAINER}
License: ${CF_PACKAGE_LICENSE}
Requires-Python: >=3.9
Description-Content-Type: text/markdown

${details}")
if(EXISTS "${CF_PACKAGE_LICENSE_FILE}")
    file(READ "${CF_PACKAGE_LICENSE_FILE}" terms)
    file(WRITE "${root}/${info}/licenses/LICENSE" "${terms}")
endif()
file(WRITE "${root}/${info}/WHEEL" "Wheel-Version: 1.0
Generator: collforge
Root-Is-Purelib: false
Tag: ${tag}
")
if(CF_PACKAGE_OP)
    file(WRITE "${root}/${info}/entry_points.txt" "[collforge.ops]\n${CF_PACKAGE_OP} = ${module}\n")
endif()

cf_staged_files("${root}/${module}" contents)
cf_staged_files("${root}/${info}" metadata)
list(TRANSFORM contents PREPEND ${module}/)
list(TRANSFORM metadata PREPEND ${info}/)
set(record "")
foreach(file IN LISTS contents metadata)
    cf_record_hash("${root}/${file}" hash)
    file(SIZE "${root}/${file}" size)
    string(REGEX REPLACE "^(.*,.*)$" "\"\\1\"" field "${file}")
    string(APPEND record "${field},${hash},${size}\n")
endforeach()
file(WRITE "${root}/${info}/RECORD" "${record}${info}/RECORD,,\n")

set(wheel "${CPACK_TOPLEVEL_DIRECTORY}/${module}-${version}-${tag}.whl")
cf_settle(.)
execute_process(
    COMMAND "${CMAKE_COMMAND}" -E tar cf "${wheel}" --format=zip ${contents} ${metadata}
        ${info}/RECORD
    WORKING_DIRECTORY "${root}" COMMAND_ERROR_IS_FATAL ANY)
cf_settle("${wheel}")
set(CPACK_EXTERNAL_BUILT_PACKAGES "${wheel}")
