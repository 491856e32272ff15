find_package(Threads REQUIRED)

add_library(cf_runtime OBJECT
    call.c check.c comm.c fork.c join.c modules.c parts.c region.c registry.c signature.c split.c
    status.c switch_points.c thread.c types.c verdict.c wait.c watchdog.c)
target_include_directories(cf_runtime PUBLIC include)
target_link_libraries(cf_runtime
    PUBLIC cf_base cf_generated_headers cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(cf_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)

foreach(folder IN ITEMS bootstrap gpu host launch net pairwise reduce)
    add_subdirectory(${folder})
endforeach()
