find_package(Threads REQUIRED)

# What the bench shares with the GPU tests and the comparison in bench/.
add_library(cf_kit STATIC
    kit/cuda.c kit/failure.c kit/reference.c kit/team.c kit/workload.c
    bench/contender.c bench/measure.c bench/options.c)
target_link_libraries(cf_kit
    PUBLIC cf_base collforge cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS} m)

add_executable(collforge-bench bench/main.c)
target_link_libraries(collforge-bench PRIVATE cf_kit)
install(TARGETS collforge-bench RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" COMPONENT runtime)
