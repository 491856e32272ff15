#include "builder/build/steps.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/archs/dialect.h"
#include "builder/build/stale.h"
#include "builder/cmake/check.h"
#include "builder/cmake/plan_file.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

struct build {
    struct cf_arena *arena;
    const struct cf_request *request;
    const struct cf_tools *tools;
    const char *staging; /* where CPack works */
    struct cf_strings cpack_environment;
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
    static const char *const variables[] = {"CC", "CFLAGS", "LDFLAGS", "CMAKE_TOOLCHAIN_FILE",
                                            "CMAKE_C_COMPILER_LAUNCHER"};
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
               ? cf_stale_remove_ptx(build->arena, project->folder)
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

static cf_status pack(const struct build *build, const char *config,
                      const struct cf_package_format *format)
{
    struct cf_arena *arena = build->arena;
    const char *folder = cf_format(arena, "%s/%zu", build->staging, build->results->count);
    const char *beside = cf_path_join(arena, cf_path_parent(arena, build->tools->cmake), "cpack");
    const struct cf_process process = {
        .argv = CF_ARGV(cf_path_is_program(beside) ? beside : "cpack", "--config", config, "-G",
                        format->generator, "-B", folder),
        .folder = build->staging,
        .environment = build->cpack_environment.items,
    };
    mode_t users_mask = umask(022); /* a DEB records the modes of CPack's own files */
    cf_status status = cf_process_run_quietly(arena, &process);
    struct cf_strings files =
        cf_path_glob(arena, folder, cf_format(arena, "*%s", format->extension));

    umask(users_mask);
    if (status == CF_OK && files.count == 0)
        return cf_fail(CF_ERROR_SYSTEM, "cpack made no %s file of %s", format->extension, config);
    cf_strings_sort(&files);
    for (size_t i = 0; i < files.count; i++)
        cf_results_add(arena, build->results, cf_path_name(files.items[i]), files.items[i]);
    return status;
}

static cf_status pack_all_formats(const struct build *build, const char *config)
{
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (build->request->formats >> i & 1)
            status = pack(build, config, &cf_package_formats[i]);
    return status;
}

/* The builder is alike in all variants for a CPU, and the source in all, so the first packs them.
 */
static cf_status pack_builder(const struct build *build, const struct cf_variant *variant,
                              const char *folder)
{
    const struct cf_request *request = build->request;
    bool first = true;

    for (const struct cf_variant *earlier = request->variants; earlier < variant; earlier++) {
        if (cf_plan_has_runtime(earlier->plan) && strcmp(earlier->cpu, variant->cpu) == 0)
            return CF_OK;
        first = first && !cf_plan_has_runtime(earlier->plan);
    }

    cf_status status =
        pack_all_formats(build, cf_path_join(build->arena, folder, "CPackBuilderConfig.cmake"));

    if (status == CF_OK && first && cf_request_wants_format(request, "tgz"))
        status = pack(build, cf_path_join(build->arena, folder, "CPackSourceConfig.cmake"),
                      &cf_package_formats[CF_PACKAGE_FORMAT_COUNT - 1]);
    return status;
}

static cf_status check_and_pack(const struct build *build, const struct cf_variant *variant,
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
            status =
                pack_all_formats(build, cf_format(arena, "%s/CPackConfig-%s.cmake", folder, name));
    }
    if (status == CF_OK && cf_plan_has_runtime(plan))
        status = pack_all_formats(build, cf_path_join(arena, folder, "CPackConfig.cmake"));
    if (status == CF_OK && cf_plan_has_runtime(plan))
        status = pack_builder(build, variant, folder);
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
    const char *const *definitions =
        CF_ARGV("-DCMAKE_BUILD_TYPE=Release",
                cf_format(arena, "-DCOLLFORGE_USE_IB=%s", variant->ib ? "ON" : "OFF"),
                cf_format(arena, "-DCOLLFORGE_VERBS_INCLUDE_DIR=%s",
                          variant->ib ? build->tools->verbs.folder : ""),
                cf_format(arena, "-DCOLLFORGE_OUTSIDE_OPS=%s", variant->outside_ops ? "ON" : "OFF"),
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
    cf_progress("host code for %s on %s", variant->name, variant->cpu);

    cf_status status = make_project(build, plan, &project);

    if (status != CF_OK)
        return status;
    cf_progress("packages for %s on %s", variant->name, variant->cpu);
    return check_and_pack(build, variant, folder);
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
    if (status == CF_ERROR_SYSTEM)
        return cf_fail(status, "the build failed, and %s is unchanged: %s%s", request->out,
                       cf_last_error(), disk_hint(request->build_dir));
    return status == CF_OK ? cf_results_publish(request->context, build->results, request->out)
                           : status;
}

/* rpmbuild takes only plain paths, so a build folder with a space has CPack work elsewhere. */
static cf_status create_staging(struct build *build)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    const char *own = cf_path_join(build->arena, build->request->build_dir, CF_STAGING_NAME);
    const char *temporary = cf_environment_get("TMPDIR");
    cf_status status;

    if (own[strspn(own, plain)]) {
        bool usable = temporary && temporary[0] == '/' && !temporary[strspn(temporary, plain)];

        return cf_folder_create_temporary(build->arena, usable ? temporary : "/tmp",
                                          &build->staging);
    }
    build->staging = own;
    status = cf_path_remove(own);
    return status == CF_OK ? cf_folder_create(build->arena, own) : status;
}

/* A fetched rpm remembers where it was installed, and the cache may have moved since. */
static cf_status introduce_fetched_rpm(struct build *build)
{
    struct cf_arena *arena = build->arena;
    struct cf_strings *variables = &build->cpack_environment;
    const char *rpm = cf_path_join(arena, build->staging, "rpm");
    const char *search = cf_environment_get("PATH");

    if (!build->tools->fetched_rpm)
        return CF_OK;
    if (symlink(build->tools->fetched_rpm, rpm) != 0)
        return cf_fail_errno("cannot create %s", rpm);
    cf_strings_add(arena, variables,
                   cf_format(arena, "PATH=%s/bin:%s", rpm, search ? search : "/usr/bin:/bin"));
    cf_strings_add(arena, variables, cf_format(arena, "RPM_CONFIGDIR=%s/lib/rpm", rpm));
    cf_strings_add(arena, variables, cf_format(arena, "MAGIC=%s/share/misc/magic.mgc", rpm));
    return CF_OK;
}

cf_status cf_build_run(const struct cf_request *request, const struct cf_tools *tools,
                       struct cf_results *results)
{
    struct cf_arena *arena = request->context->arena;
    struct build build = {.arena = arena, .request = request, .tools = tools, .results = results};
    int lock;
    cf_status status = cf_folder_lock(arena, request->build_dir, &lock);

    if (status != CF_OK)
        return status;
    status = create_staging(&build);
    if (status == CF_OK) {
        status = introduce_fetched_rpm(&build);
        if (status == CF_OK)
            status = build_and_publish(&build);

        const char *message = cf_format(arena, "%s", cf_last_error());

        cf_path_remove(build.staging);
        cf_error_set("%s", message);
    }
    close(lock);
    return status;
}
