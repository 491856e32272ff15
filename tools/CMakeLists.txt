find_package(Threads REQUIRED)

# What the bench shares with the GPU tests and the comparison in bench/.
add_library(cf_kit STATIC
    kit/cuda.c kit/failure.c kit/reference.c kit/seat.c kit/team.c kit/workload.c
    bench/contender.c bench/crossover.c bench/measure.c bench/options.c bench/settle.c)
# Not all of cf_base: its cf_last_error would take the place of the library's.
target_sources(cf_kit PRIVATE ../base/text.c)
# The library's own test for a launcher, with its messages going to cf_failure().
set(detection ../runtime/launch/detect.c ../runtime/launch/process.c)
target_sources(cf_kit PRIVATE ${detection})
set_source_files_properties(${detection} PROPERTIES COMPILE_DEFINITIONS cf_error_set=cf_failure_set)
# Unoptimised, the reference takes longer than the calls that it checks.
set_source_files_properties(kit/reference.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O2>)
target_include_directories(cf_kit PUBLIC "${PROJECT_SOURCE_DIR}")
target_compile_definitions(cf_kit PUBLIC _GNU_SOURCE)
target_link_libraries(cf_kit
    PUBLIC collforge cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS} m)

add_executable(collforge-bench bench/main.c bench/tune.c)
target_link_libraries(collforge-bench PRIVATE cf_kit)
install(TARGETS collforge-bench RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" COMPONENT runtime)

add_subdirectory(doctor)
