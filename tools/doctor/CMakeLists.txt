# As an archive, so that the doctor takes only those parts of the runtime that it calls. It is not
# linked with libcollforge but opens it, and so exports no name that could take the place of one there.
add_library(cf_runtime_parts STATIC)
target_link_libraries(cf_runtime_parts PUBLIC cf_runtime)

add_executable(collforge-doctor
    adapters.c apart.c collective.c exec.c fit.c gpus.c job.c json.c launcher.c library.c main.c
    node.c package.c report.c summary.c)
if(COLLFORGE_USE_IB)
    target_sources(collforge-doctor PRIVATE verbs.c)
endif()
target_compile_definitions(collforge-doctor PRIVATE "CF_VARIANT=\"${CF_VARIANT}\""
    "CF_CUDA_VERSION=${CF_CUDA_VERSION}" "CF_BIN_TO_LIB=\"${cf_bin_to_lib}\"")
target_link_libraries(collforge-doctor PRIVATE cf_runtime_parts)
add_dependencies(collforge-doctor collforge)
install(TARGETS collforge-doctor RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" COMPONENT runtime)
