# CPack reads this once for each format, which is in CPACK_GENERATOR.
cmake_policy(VERSION 3.25)

string(TOUPPER ${CF_PACKAGE_COMPONENT} main)
set(full_version ${CF_PACKAGE_VERSION}-${CF_PACKAGE_RELEASE})
# Both runtimes of a CUDA major provide this name, and an outside op asks for it.
set(any_runtime collforge-cu${CF_PACKAGE_CUDA_MAJOR})
# All runtimes provide this one, for the MPI adapter.
set(any_variant collforge-runtime)
set(devel_summary "Headers, CMake and pkg-config files for ${CF_PACKAGE_NAME}")
set(devel_details "What it takes to build programs and ops against this variant of Collforge,
the runtime for GPU collectives.")
set(change "Release ${CF_PACKAGE_RELEASE} of version ${CF_PACKAGE_VERSION}.")
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/collforge/${CF_PACKAGE_FOLDER})

macro(cf_one_tree prefix)
    set(CPACK_MONOLITHIC_INSTALL ON)
    set(CPACK_INCLUDE_TOPLEVEL_DIRECTORY OFF)
    set(CPACK_PACKAGING_INSTALL_PREFIX ${prefix})
    set(CPACK_INSTALL_CMAKE_PROJECTS "")
    foreach(component IN ITEMS ${ARGN})
        list(APPEND CPACK_INSTALL_CMAKE_PROJECTS
            "${CF_PACKAGE_BUILD_DIR}" ${CF_PACKAGE_NAME} ${component} /)
    endforeach()
endmacro()

macro(cf_configure_deb)
    set(CPACK_DEB_COMPONENT_INSTALL ON)
    string(REPLACE x86_64 amd64 cpu ${CF_PACKAGE_CPU})
    string(REPLACE aarch64 arm64 cpu ${cpu})
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${cpu})
    set(CPACK_DEBIAN_PACKAGE_RELEASE ${CF_PACKAGE_RELEASE})
    set(CPACK_DEBIAN_PACKAGE_MAINTAINER "${CF_PACKAGE_MAINTAINER}")
    set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
    set(CPACK_DEBIAN_${main}_PACKAGE_NAME ${CF_PACKAGE_NAME})
    set(CPACK_DEBIAN_${main}_FILE_NAME ${CF_PACKAGE_NAME}_${full_version}_${cpu}.deb)
    set(CPACK_DEBIAN_${main}_PACKAGE_SECTION libs)
    set(CPACK_DEBIAN_${main}_DESCRIPTION "${CF_PACKAGE_DESCRIPTION}")
    # CPack indents the further lines by way of a list, which these characters would upset.
    if(NOT CF_PACKAGE_DESCRIPTION MATCHES "[][;\\\\]")
        string(APPEND CPACK_DEBIAN_${main}_DESCRIPTION "\n${CF_PACKAGE_DETAILS}")
    endif()
    if(CF_PACKAGE_COMPONENT STREQUAL builder)
        set(CPACK_DEBIAN_BUILDER_PACKAGE_SECTION devel)
        set(CPACK_DEBIAN_BUILDER_PACKAGE_RECOMMENDS "binutils, cmake, g++, gcc, ninja-build")
    elseif(CF_PACKAGE_OP)
        set(CPACK_DEBIAN_${main}_PACKAGE_DEPENDS "${any_runtime} (>= ${CF_PACKAGE_RUNTIME_VERSION})")
    elseif(CF_PACKAGE_MPI)
        string(JOIN ", " CPACK_DEBIAN_${main}_PACKAGE_DEPENDS
            "${any_variant} (>= ${CF_PACKAGE_VERSION})" ${CF_PACKAGE_MPI_DEB})
    else()
        set(CPACK_DEBIAN_${main}_PACKAGE_PROVIDES
            "${any_runtime} (= ${full_version}), ${any_variant} (= ${full_version})")
        set(CPACK_DEBIAN_${main}_PACKAGE_CONTROL_EXTRA
            "${CF_PACKAGE_AFTER_INSTALL}" "${CF_PACKAGE_BEFORE_REMOVAL}")
        set(CPACK_DEBIAN_DEVEL_PACKAGE_NAME ${CF_PACKAGE_NAME}-dev)
        set(CPACK_DEBIAN_DEVEL_FILE_NAME ${CF_PACKAGE_NAME}-dev_${full_version}_${cpu}.deb)
        set(CPACK_DEBIAN_DEVEL_PACKAGE_SECTION libdevel)
        set(CPACK_DEBIAN_DEVEL_DESCRIPTION "${devel_summary}\n${devel_details}")
        set(CPACK_DEBIAN_DEVEL_PACKAGE_DEPENDS "${CF_PACKAGE_NAME} (= ${full_version})")
    endif()
    if(CF_PACKAGE_IB)
        set(CPACK_DEBIAN_${main}_PACKAGE_RECOMMENDS "libibverbs1, ibverbs-providers")
    endif()
endmacro()

macro(cf_configure_rpm)
    # rpmbuild would run or expand whatever follows a percent sign.
    string(REPLACE "%" "%%" summary "${CF_PACKAGE_DESCRIPTION}")
    string(REPLACE "%" "%%" CPACK_RPM_PACKAGE_LICENSE "${CF_PACKAGE_LICENSE}")
    string(REPLACE "%" "%%" CPACK_RPM_PACKAGE_VENDOR "${CF_PACKAGE_MAINTAINER}")
    set(CPACK_RPM_COMPONENT_INSTALL ON)
    set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CF_PACKAGE_CPU})
    set(CPACK_RPM_PACKAGE_RELEASE ${CF_PACKAGE_RELEASE})
    set(CPACK_RPM_PACKAGE_GROUP Development/Libraries)
    set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /opt)
    set(CPACK_RPM_${main}_PACKAGE_NAME ${CF_PACKAGE_NAME})
    set(CPACK_RPM_${main}_FILE_NAME ${CF_PACKAGE_NAME}-${full_version}.${CF_PACKAGE_CPU}.rpm)
    set(CPACK_RPM_${main}_PACKAGE_SUMMARY "${summary}")
    set(CPACK_RPM_${main}_PACKAGE_DESCRIPTION
        "${CF_PACKAGE_DETAILS}\nIt installs into ${CPACK_PACKAGING_INSTALL_PREFIX}.")
    string(TIMESTAMP day "%a %b %d %Y" UTC)
    set(CPACK_RPM_CHANGELOG_FILE "${CF_PACKAGE_BUILD_DIR}/${CF_PACKAGE_NAME}.changelog")
    file(WRITE "${CPACK_RPM_CHANGELOG_FILE}"
        "* ${day} ${CPACK_RPM_PACKAGE_VENDOR} - ${full_version}\n- ${change}\n")
    # rpmbuild writes only below its own folder, variants share no file and no provided name, and
    # every format holds the same bytes.
    set(CPACK_RPM_SPEC_MORE_DEFINE [[
%define _build_id_links none
%define _tmppath %{_topdir}/tmp
%define _dbpath %{_topdir}/db
%define debug_package %{nil}
%define __os_install_post %{nil}
%define __provides_exclude ^(libcollforge|pkgconfig|cmake)
%define __requires_exclude ^(libcollforge|/usr/bin/pkg-config|cmake-filesystem)
%define __provides_exclude_from /share/collforge/source/
%define __requires_exclude_from /share/collforge/source/
%define use_source_date_epoch_as_buildtime 1
%define clamp_mtime_to_source_date_epoch 1
%define _buildhost collforge]])
    string(APPEND CPACK_RPM_SPEC_MORE_DEFINE "\nPackager: ${CPACK_RPM_PACKAGE_VENDOR}")
    if(CF_PACKAGE_COMPONENT STREQUAL builder)
        string(APPEND CPACK_RPM_SPEC_MORE_DEFINE
            "\nRecommends: binutils, cmake, gcc, gcc-c++, ninja-build")
    elseif(CF_PACKAGE_OP)
        set(CPACK_RPM_${main}_PACKAGE_REQUIRES "${any_runtime} >= ${CF_PACKAGE_RUNTIME_VERSION}")
    elseif(CF_PACKAGE_MPI)
        # Distributions provide an MPI's soname in a form of their own, and a site's build not at all.
        string(REPLACE "exclude ^(libcollforge|/" "exclude ^(libcollforge|libmpi|/"
            CPACK_RPM_SPEC_MORE_DEFINE "${CPACK_RPM_SPEC_MORE_DEFINE}")
        string(JOIN ", " CPACK_RPM_${main}_PACKAGE_REQUIRES
            "${any_variant} >= ${CF_PACKAGE_VERSION}" ${CF_PACKAGE_MPI_RPM})
    else()
        set(CPACK_RPM_${main}_PACKAGE_PROVIDES
            "${any_runtime} = ${full_version}, ${any_variant} = ${full_version}")
        set(CPACK_RPM_${main}_POST_INSTALL_SCRIPT_FILE "${CF_PACKAGE_AFTER_INSTALL}")
        set(CPACK_RPM_${main}_PRE_UNINSTALL_SCRIPT_FILE "${CF_PACKAGE_BEFORE_REMOVAL}")
        set(CPACK_RPM_DEVEL_PACKAGE_NAME ${CF_PACKAGE_NAME}-devel)
        set(CPACK_RPM_DEVEL_FILE_NAME ${CF_PACKAGE_NAME}-devel-${full_version}.${CF_PACKAGE_CPU}.rpm)
        set(CPACK_RPM_DEVEL_PACKAGE_SUMMARY "${devel_summary}")
        set(CPACK_RPM_DEVEL_PACKAGE_DESCRIPTION "${devel_details}")
        set(CPACK_RPM_DEVEL_PACKAGE_REQUIRES "${CF_PACKAGE_NAME} = ${full_version}")
    endif()
    # CPack 3.25 has no variable for this, and puts these lines into every component's spec file.
    if(CF_PACKAGE_IB)
        string(APPEND CPACK_RPM_SPEC_MORE_DEFINE
            "\n%if \"%{name}\" == \"${CF_PACKAGE_NAME}\"\nRecommends: libibverbs\n%endif")
    endif()
endmacro()

if(CPACK_GENERATOR STREQUAL "DEB")
    cf_configure_deb()
elseif(CPACK_GENERATOR STREQUAL "RPM")
    cf_configure_rpm()
elseif(CPACK_GENERATOR STREQUAL "External")
    if(CF_PACKAGE_COMPONENT STREQUAL builder)
        set(CF_PACKAGE_MODULE collforge)
        cf_one_tree(/collforge builder python)
    else()
        string(REPLACE "-" "_" CF_PACKAGE_MODULE ${CF_PACKAGE_NAME})
        cf_one_tree(/${CF_PACKAGE_MODULE} ${CF_PACKAGE_COMPONENT})
    endif()
    set(CPACK_EXTERNAL_ENABLE_STAGING ON)
    set(CPACK_EXTERNAL_PACKAGE_SCRIPT "${CMAKE_CURRENT_LIST_DIR}/wheel.cmake")
elseif(CF_PACKAGE_COMPONENT STREQUAL source)
    cf_one_tree(/${CPACK_PACKAGE_FILE_NAME} source)
else()
    cf_one_tree(/${CF_PACKAGE_CPU}/${CF_PACKAGE_FOLDER} ${CPACK_COMPONENTS_ALL})
endif()

set(CPACK_POST_BUILD_SCRIPTS "")
if(CPACK_GENERATOR STREQUAL "TGZ")
    set(CPACK_POST_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/tarball.cmake")
endif()
