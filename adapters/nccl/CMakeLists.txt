find_package(Threads REQUIRED)

add_library(collforge-nccl SHARED
    calls.c comm.c driver.c end.c error.c factor.c group.c init.c job.c launch.c memory.c query.c
    regroup.c transfers.c unsupported.c window.c)
target_include_directories(collforge-nccl PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(collforge-nccl PRIVATE _GNU_SOURCE)
target_link_libraries(collforge-nccl
    PRIVATE collforge cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# A job's thread may outlive a dlclose.
target_link_options(collforge-nccl PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
cf_library_add_exports(collforge-nccl "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
install(TARGETS collforge-nccl LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
