add_library(cf_builder STATIC
    cli.c context.c options.c plan.c
    archs/detect.c archs/dialect.c archs/filter.c archs/list.c archs/source.c
    build/index.c build/leftovers.c build/pack.c build/publish.c build/request.c build/stale.c
    build/steps.c build/tools.c
    cmake/check.c cmake/plan_file.c
    commands/archs.c commands/build.c commands/cmake.c commands/index.c commands/new.c
    commands/check.c commands/inspect.c commands/report.c commands/settle.c
    inspect/ar.c inspect/binary.c inspect/code.c inspect/codec.c inspect/cubin.c inspect/driver.c
    inspect/elf.c inspect/envelope.c inspect/inspect.c inspect/kind.c inspect/links.c
    inspect/listing.c inspect/mapping.c inspect/print.c inspect/unpack.c inspect/verdict.c
    inspect/walk.c
    ops/op_ini.c ops/op_set.c ops/op_values.c
    release/check.c release/foreign.c release/gate.c release/labels.c release/package.c
    release/paths.c release/platform.c release/settle.c release/symbols.c release/targets.c
    report/json.c report/report.c report/text.c
    toolchain/cache.c toolchain/cross.c toolchain/host.c toolchain/jobs.c toolchain/toolkit.c
    toolchain/mpi.c toolchain/verbs.c
    util/arena.c util/file.c util/json.c util/note.c util/process.c util/screen.c)
target_link_libraries(cf_builder PUBLIC cf_base cf_generated_headers ${CMAKE_DL_LIBS})

add_executable(collforge-builder main.c)
target_link_libraries(collforge-builder PRIVATE cf_builder)
set_target_properties(collforge-builder PROPERTIES OUTPUT_NAME collforge INSTALL_RPATH "")

# collforge_add_op() plans with this copy.
install(TARGETS collforge-builder RUNTIME DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}" COMPONENT devel)

# How the builder finds the sources that it builds from.
file(WRITE "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/../share/collforge/source-path"
    "${PROJECT_SOURCE_DIR}\n")
