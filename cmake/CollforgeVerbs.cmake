# cf_verbs_headers: rdma-core's headers, for the IB variant. Its library is opened at run time.

# The headers state no version; this function came with rdma-core 28. The builder has the same rule.
function(cf_check_verbs_folder result folder)
    set(header "${folder}/infiniband/verbs.h")
    if(EXISTS "${header}")
        file(STRINGS "${header}" lines REGEX "ibv_reg_mr_iova2")
    endif()
    if(NOT EXISTS "${header}" OR NOT lines)
        set(${result} FALSE PARENT_SCOPE)
    endif()
endfunction()

# The headers are the same for every CPU, so a cross build may take the build machine's.
find_path(COLLFORGE_VERBS_INCLUDE_DIR infiniband/verbs.h VALIDATOR cf_check_verbs_folder
    HINTS ENV CPATH ENV C_INCLUDE_PATH CMAKE_FIND_ROOT_PATH_BOTH
    DOC "The folder that holds rdma-core's infiniband/verbs.h")

block()
    set(usable TRUE)
    cf_check_verbs_folder(usable "${COLLFORGE_VERBS_INCLUDE_DIR}")
    if(NOT usable)
        set(problem "none were found")
        if(COLLFORGE_VERBS_INCLUDE_DIR)
            set(problem "${COLLFORGE_VERBS_INCLUDE_DIR} does not hold them")
        endif()
        message(FATAL_ERROR "COLLFORGE_USE_IB is ON, which needs the headers of rdma-core 28 or "
            "newer, and ${problem}. Either\n"
            "  install libibverbs-dev or rdma-core-devel, or name the folder\n"
            "  that holds infiniband/verbs.h with -DCOLLFORGE_VERBS_INCLUDE_DIR=DIR\n"
            "or\n"
            "  build without InfiniBand: -DCOLLFORGE_USE_IB=OFF")
    endif()

    # The compiler gets copies, so it sees neither the folder's other headers nor its path. As -I
    # they come before any in CPATH, and the pragma still makes them system headers.
    set(copies "${PROJECT_BINARY_DIR}/verbs-include")
    file(GLOB headers "${COLLFORGE_VERBS_INCLUDE_DIR}/infiniband/*.h")
    foreach(header IN LISTS headers)
        cmake_path(GET header FILENAME name)
        file(READ "${header}" text)
        file(CONFIGURE OUTPUT "${copies}/infiniband/${name}"
            CONTENT "#pragma GCC system_header\n@text@" @ONLY)
    endforeach()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
    add_library(cf_verbs_headers INTERFACE)
    target_include_directories(cf_verbs_headers INTERFACE "${copies}")
endblock()
