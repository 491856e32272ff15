#include "builder/build/steps.h"

#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/archs/dialect.h"
#include "builder/build/pack.h"
#include "builder/build/stale.h"
#include "builder/cmake/check.h"
#include "builder/cmake/plan_file.h"
#include "builder/release/gate.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

struct build {
    struct cf_arena *arena;
    const struct cf_request *request;
    const struct cf_tools *tools;
    struct cf_packer *packer;
    struct cf_results *results;
};

static const char *device_path(const struct build *build, const struct cf_build_plan *plan,
                               const char *name)
{
    return cf_format(build->arena, "%s/device/%s/%s", build->request->build_dir,
                     cf_plan_cuda_name(build->arena, plan), name);
}

static const char *fatbin_path(const struct build *build, const struct cf_build_plan *plan,
                               const struct cf_op_plan *op)
{
    return device_path(build, plan, cf_format(build->arena, "fatbin/%s.fatbin", op->op->spec.name));
}

struct project {
    const char *source;
    const char *folder;
    struct cf_strings toolchain;    /* definitions that only CMake's first run heeds */
    const char *const *definitions; /* or NULL */
    struct cf_strings targets;      /* empty for all */
    bool device;
};

/* All that CMake reads on its first run only. */
static const char *first_run_inputs(const struct build *build, const struct project *project)
{
    static const char *const variables[] = {"CC",
                                            "CFLAGS",
                                            "LDFLAGS",
                                            "CMAKE_TOOLCHAIN_FILE",
                                            "CMAKE_C_COMPILER_LAUNCHER",
                                            "CMAKE_CUDA_COMPILER_LAUNCHER"};
    const char *cc = cf_program_find(build->arena, "cc");
    struct cf_buffer text = {.arena = build->arena};

    cf_buffer_printf(&text, "%s\n%s\n%s\n", build->tools->cmake, project->source,
                     cc ? cf_path_resolve(build->arena, cc) : "");
    for (size_t i = 0; i < CF_COUNT_OF(variables); i++) {
        const char *value = cf_environment_get(variables[i]);

        cf_buffer_printf(&text, "%s=%s\n", variables[i], value ? value : "");
    }
    cf_buffer_printf(&text, "%s\n", cf_strings_join(build->arena, &project->toolchain, " "));
    cf_buffer_printf(&text, "%s\n", cf_include_variables(build->arena));
    return text.text;
}

static cf_status configure(const struct build *build, const struct cf_build_plan *plan,
                           const struct project *project)
{
    struct cf_arena *arena = build->arena;
    const char *const *common =
        CF_ARGV(build->tools->cmake, "-S", project->source, "-B", project->folder, "-G", "Ninja",
                cf_format(arena, "-DCMAKE_MAKE_PROGRAM=%s", build->tools->ninja),
                cf_format(arena, "-DCOLLFORGE_BUILDER=%s", cf_own_program(arena)),
                cf_format(arena, "-DCOLLFORGE_PLAN=%s", device_path(build, plan, "plan.cmake")));
    struct cf_strings argv = {0};

    for (; *common; common++)
        cf_strings_add(arena, &argv, *common);
    for (size_t i = 0; i < project->toolchain.count; i++)
        cf_strings_add(arena, &argv, project->toolchain.items[i]);
    for (const char *const *word = project->definitions; word && *word; word++)
        cf_strings_add(arena, &argv, *word);
    return cf_process_run_quietly(arena, &(struct cf_process){.argv = argv.items});
}

static cf_status run_ninja(const struct build *build, const struct project *project)
{
    struct cf_strings argv = {0};

    cf_strings_add(build->arena, &argv, build->tools->ninja);
    cf_strings_add(build->arena, &argv, cf_format(build->arena, "-j%u", build->request->jobs));
    for (size_t i = 0; i < project->targets.count; i++)
        cf_strings_add(build->arena, &argv, project->targets.items[i]);
    return cf_process_run(
        build->arena, &(struct cf_process){.argv = argv.items, .folder = project->folder}, NULL);
}

static cf_status remove_stale(const struct build *build, const struct project *project)
{
    return project->device
               ? cf_stale_remove_kernels(build->arena, project->folder)
               : cf_stale_remove_objects(build->arena, build->tools->ninja, project->folder);
}

/*
 * CMake's cache is kept only if the last build had the same inputs and succeeded: on a full disk
 * CMake may write half of its files and still exit with 0. Compiled files are kept in any case.
 */
static cf_status make_project(const struct build *build, const struct cf_build_plan *plan,
                              const struct project *project)
{
    struct cf_arena *arena = build->arena;
    const char *stamp = cf_path_join(arena, project->folder, "built.stamp");
    const char *inputs = first_run_inputs(build, project);
    const char *previous;
    cf_status status = CF_OK;

    if (cf_file_read(arena, stamp, &previous, NULL) != CF_OK || strcmp(previous, inputs) != 0)
        status = cf_path_remove(cf_path_join(arena, project->folder, "CMakeCache.txt"));
    if (status == CF_OK)
        status = cf_path_remove(stamp);
    if (status == CF_OK)
        status = configure(build, plan, project);
    if (status == CF_OK)
        status = remove_stale(build, project);
    if (status == CF_OK)
        status = run_ninja(build, project);
    if (status == CF_OK)
        status = remove_stale(build, project);
    return status == CF_OK ? cf_file_write(arena, stamp, inputs) : status;
}

/* A fatbin that fails here was changed behind Ninja's back; removing it has it made again. */
static cf_status collect_fatbins(const struct build *build, const struct cf_build_plan *plan)
{
    struct cf_arena *arena = build->arena;

    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];
        const char *path = op->skip_reason ? NULL : fatbin_path(build, plan, op);
        const char *name = cf_format(arena, "fatbin/%s/%s.fatbin", cf_plan_cuda_name(arena, plan),
                                     op->op->spec.name);

        if (path && cf_check_fatbin(arena, path, cf_targets_text(arena, &op->selection.kept))) {
            unlink(path);
            return cf_fail(CF_ERROR_SYSTEM, "%s; it is removed, so build again", cf_last_error());
        }
        if (op->op->wanted)
            cf_results_add(arena, build->results, name, path);
    }
    return CF_OK;
}

static cf_status build_device(const struct build *build, const struct cf_build_plan *plan)
{
    struct cf_arena *arena = build->arena;
    const struct project project = {
        .source = cf_path_join(arena, build->request->source, "cmake/device"),
        .folder = device_path(build, plan, ""),
        .device = true,
    };
    cf_status status = cf_file_write(arena, device_path(build, plan, "plan.cmake"),
                                     cf_plan_file_text(arena, plan));

    cf_progress("device code for %s", cf_plan_cuda_name(arena, plan));
    if (status == CF_OK)
        status = make_project(build, plan, &project);
    return status == CF_OK ? collect_fatbins(build, plan) : status;
}

/* The builder is alike in all variants for a CPU, and the source in all: the first packs them. */
static void order_builder(const struct build *build, const struct cf_variant *variant,
                          const char *folder)
{
    struct cf_arena *arena = build->arena;
    bool first = true;

    for (const struct cf_variant *earlier = build->request->variants; earlier < variant;
         earlier++) {
        if (cf_plan_has_runtime(earlier->plan) && strcmp(earlier->cpu, variant->cpu) == 0)
            return;
        first = first && !cf_plan_has_runtime(earlier->plan);
    }
    cf_packer_order(build->packer, cf_path_join(arena, folder, "CPackBuilderConfig.cmake"), NULL);
    if (first)
        cf_packer_order(build->packer, cf_path_join(arena, folder, "CPackSourceConfig.cmake"),
                        "tgz");
}

static void order_mpi(const struct build *build, const char *folder)
{
    const char *config =
        cf_format(build->arena, "%s/CPackMpiConfig-%s.cmake", folder, build->request->mpi.flavour);

    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (cf_request_mpi_formats(build->request) >> i & 1)
            cf_packer_order(build->packer, config, cf_package_formats[i].name);
}

static cf_status check_and_order(const struct build *build, const struct cf_variant *variant,
                                 const char *folder)
{
    struct cf_arena *arena = build->arena;
    const struct cf_build_plan *plan = variant->plan;
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];
        const char *name = op->op->spec.name;
        const char *library = op->op->builtin
                                  ? cf_format(arena, "%s/lib/libcollforge.so.1", folder)
                                  : cf_format(arena, "%s/lib/libcollforge_%s.so", folder, name);

        if (op->skip_reason || (!op->op->builtin && !variant->outside_ops))
            continue;
        status = cf_check_embedded(arena, library, fatbin_path(build, plan, op));
        if (status == CF_OK && !op->op->builtin)
            cf_packer_order(build->packer,
                            cf_format(arena, "%s/CPackConfig-%s.cmake", folder, name), NULL);
    }
    if (status == CF_OK && cf_plan_has_runtime(plan)) {
        cf_packer_order(build->packer, cf_path_join(arena, folder, "CPackConfig.cmake"), NULL);
        order_builder(build, variant, folder);
    }
    if (status == CF_OK && variant->mpi)
        order_mpi(build, folder);
    return status;
}

static const char *host_folder(const struct build *build, const struct cf_variant *variant)
{
    return cf_format(build->arena, "%s/host/%s-%s", build->request->build_dir, variant->name,
                     variant->cpu);
}

/* The folder of the first earlier variant for this CPU that compiles all host code, or "". */
static const char *lender(const struct build *build, const struct cf_variant *variant,
                          bool same_toolkit)
{
    for (const struct cf_variant *other = build->request->variants; other < variant; other++)
        if (strcmp(other->cpu, variant->cpu) == 0 && cf_plan_has_runtime(other->plan) &&
            (!same_toolkit || other->plan == variant->plan))
            return host_folder(build, other);
    return "";
}

static cf_status build_variant(const struct build *build, const struct cf_variant *variant)
{
    struct cf_arena *arena = build->arena;
    const struct cf_build_plan *plan = variant->plan;
    const char *folder = host_folder(build, variant);
    const char *const *definitions = CF_ARGV(
        "-DCMAKE_BUILD_TYPE=Release",
        cf_format(arena, "-DCOLLFORGE_USE_IB=%s", variant->ib ? "ON" : "OFF"),
        cf_format(arena, "-DCOLLFORGE_VERBS_INCLUDE_DIR=%s",
                  variant->ib ? build->tools->verbs.folder : ""),
        cf_format(arena, "-DCOLLFORGE_OUTSIDE_OPS=%s", variant->outside_ops ? "ON" : "OFF"),
        cf_format(arena, "-DCOLLFORGE_MPICC=%s", variant->mpi ? build->request->mpi.compiler : ""),
        cf_format(arena, "-DCOLLFORGE_CPU=%s",
                  build->request->context->options.cpu ? variant->cpu : ""),
        cf_format(arena, "-DCOLLFORGE_REUSE_CPU=%s", lender(build, variant, false)),
        cf_format(arena, "-DCOLLFORGE_REUSE_TOOLKIT=%s", lender(build, variant, true)),
        cf_format(arena, "-DCOLLFORGE_RELEASE=%u", build->request->release),
        cf_format(arena, "-DCOLLFORGE_FATBIN_DIR=%s", device_path(build, plan, "fatbin")));
    struct project project = {
        .source = build->request->source,
        .folder = folder,
        .toolchain = cf_cross_definitions(arena, cf_tools_cross(build->tools, variant->cpu),
                                          build->request->source),
        .definitions = definitions,
    };

    /* Outside ops alone need the runtime only to link against. */
    for (size_t i = 0; !cf_plan_has_runtime(plan) && i < plan->op_count; i++)
        if (!plan->ops[i].skip_reason)
            cf_strings_add(arena, &project.targets,
                           cf_format(arena, "collforge_%s", plan->ops[i].op->spec.name));
    if (project.targets.count && variant->mpi)
        cf_strings_add(arena, &project.targets,
                       cf_format(arena, "collforge-%s", build->request->mpi.flavour));
    cf_progress("host code for %s on %s", variant->name, variant->cpu);

    cf_status status = make_project(build, plan, &project);

    return status == CF_OK ? check_and_order(build, variant, folder) : status;
}

/* The tools' own messages for a full disk are often about something else. */
static const char *disk_hint(const char *folder)
{
    enum {
        LOW_BYTES = 1 << 20
    };
    struct statvfs disk;

    if (statvfs(folder, &disk) == 0 && disk.f_bavail * disk.f_frsize < LOW_BYTES)
        return "; the disk of the build folder is full";
    return "";
}

static cf_status build_and_publish(const struct build *build)
{
    const struct cf_request *request = build->request;
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < request->plan_count; i++)
        status = build_device(build, &request->plans[i]);
    for (size_t i = 0; status == CF_OK && i < request->variant_count; i++)
        if (cf_variant_is_built(request, &request->variants[i]))
            status = build_variant(build, &request->variants[i]);
    if (status == CF_OK && request->formats) {
        cf_progress("packages");
        status = cf_packer_run(build->packer, build->results);
    }
    if (status == CF_OK && request->formats)
        status = cf_release_gate(build->packer, build->results);
    if (status == CF_ERROR_SYSTEM)
        return cf_fail(status, "the build failed, and %s is unchanged: %s%s", request->out,
                       cf_last_error(), disk_hint(request->build_dir));
    return status == CF_OK ? cf_results_publish(request->context, build->results, request->out)
                           : status;
}

cf_status cf_build_run(const struct cf_request *request, const struct cf_tools *tools,
                       struct cf_results *results)
{
    struct cf_arena *arena = request->context->arena;
    struct cf_packer packer;
    const struct build build = {arena, request, tools, &packer, results};
    int lock;
    cf_status status = cf_folder_lock(arena, request->build_dir, &lock);

    if (status != CF_OK)
        return status;
    status = cf_packer_open(request, tools, &packer);
    if (status == CF_OK) {
        status = build_and_publish(&build);
        cf_packer_close(&packer);
    }
    close(lock);
    return status;
}
