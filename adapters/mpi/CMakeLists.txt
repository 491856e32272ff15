# libcollforge-mpi.so, for the MPI of a compiler wrapper. The wrapper only tells where that MPI is:
# the adapter has the compiler, flags and C library of all other host code.
set(COLLFORGE_MPICC "" CACHE STRING "The mpicc of the MPI to build the adapter for. Empty for none")

function(cf_run_mpicc mpicc folder output)
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C -- "${mpicc}" ${ARGN}
        WORKING_DIRECTORY "${folder}" TIMEOUT 120
        OUTPUT_VARIABLE text ERROR_VARIABLE errors RESULT_VARIABLE result)
    if(NOT result EQUAL 0)
        message(FATAL_ERROR "${errors}\n\"${mpicc}\" cannot build an MPI program: set "
            "COLLFORGE_MPICC to the mpicc of Open MPI or MPICH, with its headers installed")
    endif()
    set(${output} "\n${text}\n${errors}" PARENT_SCOPE)
endfunction()

# Sets `flavour`, `header` and `library`. Any wrapper answers these questions, unlike -show.
function(cf_ask_mpicc mpicc)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/probe")
    file(WRITE "${folder}/probe.c" "#include <mpi.h>\nint main(void) { return PMPI_Finalize(); }\n")
    cf_run_mpicc("${mpicc}" "${folder}" source -E -dD probe.c)
    if(source MATCHES "\n#define OPEN_MPI ")
        set(flavour openmpi PARENT_SCOPE)
    elseif(source MATCHES "\n#define MPICH_VERSION ")
        set(flavour mpich PARENT_SCOPE)
    else()
        message(FATAL_ERROR "\"${mpicc}\" belongs to neither Open MPI nor MPICH, nor to an MPI that "
            "is derived from one: set COLLFORGE_MPICC to such an mpicc")
    endif()
    if(NOT source MATCHES "\n#define __${CMAKE_SYSTEM_PROCESSOR}__ ")
        message(FATAL_ERROR "The build is for ${CMAKE_SYSTEM_PROCESSOR}, but \"${mpicc}\" is for "
            "another CPU: set COLLFORGE_MPICC to an mpicc for ${CMAKE_SYSTEM_PROCESSOR}, or to nothing")
    endif()
    string(REGEX MATCH "\n# [0-9]+ \"(/[^\n]*/mpi\\.h)\"" header "${source}")
    set(header "${CMAKE_MATCH_1}")

    cf_run_mpicc("${mpicc}" "${folder}" trace probe.c -o probe -Wl,--trace-symbol=PMPI_Finalize)
    string(REGEX MATCH "(\n|: )(/[^:\n]*\\.so[.0-9]*): (shared )?definition of PMPI_Finalize" library
        "${trace}")
    set(library "${CMAKE_MATCH_2}")
    if(NOT header OR NOT library)
        message(FATAL_ERROR "\"${mpicc}\" links no shared MPI library, or names its files by "
            "relative paths: set COLLFORGE_MPICC to an MPI that was built with --enable-shared")
    elseif("${header}${library}" MATCHES "[][;\"`$\\\\#<>|*?]")
        message(FATAL_ERROR "${header} or ${library} has '${CMAKE_MATCH_0}' in its path, which "
            "CMake or Ninja would act on: install that MPI in a path without it")
    endif()
    set(header "${header}" PARENT_SCOPE)
    set(library "${library}" PARENT_SCOPE)
endfunction()

# The DEB or RPM that holds the MPI library. A site's own build has none, and so cannot be required.
function(cf_find_mpi_package library)
    file(REAL_PATH "${library}" file)
    if(EXISTS /etc/debian_version)
        execute_process(COMMAND dpkg-query --search "${file}" OUTPUT_VARIABLE owner ERROR_QUIET)
        if(owner MATCHES "^([a-z0-9][-+.a-z0-9]*)(:[a-z0-9]+)?: /")
            set(CF_PACKAGE_MPI_DEB ${CMAKE_MATCH_1} PARENT_SCOPE)
        endif()
    else()
        execute_process(COMMAND rpm --query --file --queryformat "%{NAME}\\n" "${file}"
            OUTPUT_VARIABLE owner ERROR_QUIET)
        if(owner MATCHES "^([A-Za-z0-9][-+._A-Za-z0-9]*)\n")
            set(CF_PACKAGE_MPI_RPM ${CMAKE_MATCH_1} PARENT_SCOPE)
        endif()
    endif()
endfunction()

function(cf_package_mpi flavour library)
    set(title_openmpi "Open MPI")
    set(title_mpich MPICH)
    set(CF_CUDA_MAJOR "")
    cf_describe_collforge()
    cf_find_mpi_package("${library}")
    set(CF_PACKAGE_MPI ${flavour})
    set(CF_PACKAGE_NAME collforge-${flavour})
    set(CF_PACKAGE_FOLDER ${flavour})
    set(CF_PACKAGE_COMPONENT ${flavour})
    set(CF_PACKAGE_DESCRIPTION "GPU collectives under unchanged ${title_${flavour}} programs")
    set(CF_PACKAGE_DETAILS "This library gives a program's allreduce, scatter and gather calls to
Collforge, for host and GPU memory. It works with any variant of the runtime.")
    cf_write_cpack_config("${PROJECT_BINARY_DIR}/CPackMpiConfig-${flavour}.cmake")
endfunction()

# Adds the target collforge-FLAVOUR, in lib/FLAVOUR, unless that exists. cf_mpi_FLAVOUR is the MPI.
# A further argument, EXCLUDE_FROM_ALL, leaves it out of a plain install.
function(cf_add_mpi_adapter mpicc)
    cf_ask_mpicc("${mpicc}")
    set(target collforge-${flavour})
    if(TARGET ${target})
        return()
    endif()
    # Copies, as the MPI's own folder may be /usr/include, which would hide a sysroot's headers.
    set(includes "${PROJECT_BINARY_DIR}/mpi-include/${flavour}")
    cmake_path(REPLACE_FILENAME header "mpi*.h")
    file(GLOB headers "${header}")
    foreach(header IN LISTS headers)
        cmake_path(GET header FILENAME name)
        configure_file("${header}" "${includes}/${name}" COPYONLY NO_SOURCE_PERMISSIONS)
    endforeach()
    add_library(cf_mpi_${flavour} INTERFACE)
    target_include_directories(cf_mpi_${flavour} SYSTEM INTERFACE "${includes}")
    target_link_libraries(cf_mpi_${flavour} INTERFACE "${library}")

    set(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
    set(sources datatype.c driver.c entry.c footprint.c link.c order.c report.c route.c stage.c team.c)
    list(TRANSFORM sources PREPEND "${folder}/")
    find_package(Threads REQUIRED)
    add_library(${target} SHARED ${sources})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME collforge-mpi
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${flavour}")
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_link_libraries(${target}
        PRIVATE collforge cf_mpi_${flavour} cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
    cf_library_add_exports(${target} "${folder}/exports.map")

    install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}"
        COMPONENT ${flavour} ${ARGN})
    install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATADIR}/collforge"
        COMPONENT ${flavour} ${ARGN})
    cf_package_mpi(${flavour} "${library}")
endfunction()

if(NOT COLLFORGE_MPICC STREQUAL "")
    cf_add_mpi_adapter("${COLLFORGE_MPICC}")
endif()
