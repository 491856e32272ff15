#include "builder/build/request.h"

#include <string.h>

#include "builder/archs/dialect.h"
#include "builder/cmake/plan_file.h"
#include "builder/options.h"
#include "builder/toolchain/cross.h"
#include "builder/toolchain/jobs.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

enum {
    EVERY_FORMAT = (1 << CF_PACKAGE_FORMAT_COUNT) - 1,
    WHEEL_FORMAT = 1 << 0,
    JOBS_MAX = 4096,
    RELEASE_MAX = 999999999
};

const struct cf_package_format cf_package_formats[CF_PACKAGE_FORMAT_COUNT] = {
    {"wheel", "External", ".whl"},
    {"rpm", "RPM", ".rpm"},
    {"deb", "DEB", ".deb"},
    {"tgz", "TGZ", ".tar.gz"},
};

bool cf_request_wants_format(const struct cf_request *request, const char *name)
{
    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (strcmp(cf_package_formats[i].name, name) == 0)
            return request->formats >> i & 1;
    return false;
}

unsigned cf_request_mpi_formats(const struct cf_request *request)
{
    return request->formats & ~(unsigned)WHEEL_FORMAT;
}

bool cf_plan_has_runtime(const struct cf_build_plan *plan)
{
    for (size_t i = 0; i < plan->op_count; i++)
        if (plan->ops[i].op->builtin && !plan->ops[i].skip_reason)
            return true;
    return false;
}

bool cf_variant_is_built(const struct cf_request *request, const struct cf_variant *variant)
{
    return request->formats && (variant->outside_ops || cf_plan_has_runtime(variant->plan));
}

bool cf_request_needs_verbs(const struct cf_request *request)
{
    for (size_t i = 0; i < request->variant_count; i++)
        if (request->variants[i].ib &&
            (request->context->options.ib || cf_variant_is_built(request, &request->variants[i])))
            return true;
    return false;
}

const char *cf_plan_cuda_name(struct cf_arena *arena, const struct cf_build_plan *plan)
{
    return cf_format(arena, "cu%u", CF_CUDA_MAJOR(plan->toolkit.version));
}

static cf_status read_formats(struct cf_arena *arena, const char *text, unsigned *formats)
{
    struct cf_buffer names = {.arena = arena};

    *formats = EVERY_FORMAT;
    if (!text)
        return CF_OK;
    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        cf_buffer_printf(&names, "%s ", cf_package_formats[i].name);
    cf_buffer_printf(&names, "none");

    cf_status status = cf_option_choices(arena, "--package", text, names.text, formats);
    bool none = *formats > EVERY_FORMAT;

    *formats &= EVERY_FORMAT;
    if (status == CF_OK && none && *formats)
        return cf_fail(CF_ERROR_ARGUMENT, "--package is \"%s\": none must stand alone", text);
    return status;
}

static cf_status read_cpus(struct cf_arena *arena, const char *text, struct cf_strings *cpus)
{
    unsigned chosen = 0;
    cf_status status = cf_option_choices(arena, "--cpu", text ? text : cf_cpu_local(arena),
                                         "x86_64 aarch64", &chosen);

    for (size_t i = 0; i < CF_CPU_COUNT; i++)
        if (chosen >> i & 1)
            cf_strings_add(arena, cpus, cf_cpu_names[i]);
    if (status == CF_OK && cpus->count > 1 && cf_environment_get("CMAKE_TOOLCHAIN_FILE"))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "--cpu is \"%s\", but CMAKE_TOOLCHAIN_FILE is for one CPU: unset it, or "
                       "build each CPU with its own file",
                       text);
    return status;
}

static cf_status read_variant_flags(struct cf_arena *arena, const struct cf_options *options,
                                    struct cf_request *request)
{
    unsigned ib = 0;
    cf_status status =
        cf_option_choices(arena, "--ib", options->ib ? options->ib : "on,off", "on off", &ib);

    if (status == CF_OK)
        status = read_cpus(arena, options->cpu, &request->cpus);
    if (status == CF_OK)
        status = cf_sysroots_check(request->context);
    if (status != CF_OK)
        return status;
    request->with_ib = ib & 1;
    request->without_ib = ib & 2;
    return CF_OK;
}

static cf_status read_mpi(struct cf_arena *arena, const char *name, struct cf_request *request)
{
    const struct cf_mpi *mpi = &request->mpi;

    if (!cf_request_mpi_formats(request))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "--package is \"%s\", but the adapter of --mpi comes only as rpm, deb and "
                       "tgz: add one of those",
                       request->context->options.package);
    if (cf_mpi_find(arena, name, &request->mpi) != CF_OK)
        return CF_ERROR_UNSUPPORTED;
    if (!cf_strings_contain(&request->cpus, mpi->cpu))
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "--mpi is \"%s\", which builds for %s, but the build is for %s: name an "
                       "mpicc for that CPU, or build the adapter on such a machine",
                       name, mpi->cpu, cf_strings_join(arena, &request->cpus, " and "));
    if (request->cpus.count > 1)
        cf_note("collforge-%s is built only for %s, as %s is", mpi->flavour, mpi->cpu, name);
    return CF_OK;
}

static cf_status read_folders(struct cf_arena *arena, const struct cf_options *options,
                              struct cf_request *request)
{
    cf_status status = cf_source_folder(arena, &request->source);

    request->build_dir = cf_path_resolve(arena, options->build_dir ? options->build_dir : "build");
    request->out = cf_path_resolve(arena, options->out ? options->out : "dist");
    if (strcmp(request->build_dir, request->out) == 0)
        return cf_fail(CF_ERROR_ARGUMENT, "--build-dir and --out are both %s: name two folders",
                       request->out);
    if (status == CF_OK)
        status = cf_path_check_buildable("the source folder", request->source);
    if (status == CF_OK)
        status = cf_path_check_buildable("the builder", cf_own_program(arena));
    return status == CF_OK ? cf_path_check_buildable("--build-dir", request->build_dir) : status;
}

static cf_status find_toolkits(struct cf_request *request, const struct cf_strings *names)
{
    struct cf_arena *arena = request->context->arena;

    request->plan_count = names->count ? names->count : 1;
    request->plans = cf_arena_alloc(arena, request->plan_count * sizeof *request->plans);
    for (size_t i = 0; i < request->plan_count; i++) {
        struct cf_toolkit *toolkit = &request->plans[i].toolkit;
        cf_status status =
            cf_toolkit_find(request->context, names->count ? names->items[i] : NULL, toolkit);

        if (status != CF_OK)
            return status;
        for (size_t j = 0; j < i && j < names->count; j++)
            if (CF_CUDA_MAJOR(request->plans[j].toolkit.version) == CF_CUDA_MAJOR(toolkit->version))
                return cf_fail(CF_ERROR_ARGUMENT,
                               "\"%s\" and \"%s\" are both CUDA %u, so their packages would have "
                               "the same names: keep one",
                               names->items[j], names->items[i], CF_CUDA_MAJOR(toolkit->version));
    }
    return CF_OK;
}

static cf_status check_host_sides(const struct cf_build_plan *plan)
{
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_spec *op = &plan->ops[i].op->spec;

        if (!plan->ops[i].skip_reason && op->sources.count == 0)
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "%s has no host side to package: add \"sources = %s.c\" to %s/op.ini, "
                           "or build only its fatbin with --package none",
                           op->name, op->name, op->folder);
    }
    return CF_OK;
}

static void add_variant(struct cf_request *request, const struct cf_build_plan *plan,
                        const char *cpu, bool ib)
{
    struct cf_arena *arena = request->context->arena;

    request->variants =
        cf_arena_grow(arena, request->variants, request->variant_count, sizeof *request->variants);
    request->variants[request->variant_count++] = (struct cf_variant){
        .name = cf_format(arena, "%s-%s", cf_plan_cuda_name(arena, plan), ib ? "ib" : "noib"),
        .cpu = cpu,
        .ib = ib,
        .outside_ops = !ib || !request->without_ib,
        .plan = plan,
    };
}

static void choose_mpi_variant(struct cf_request *request)
{
    for (size_t i = 0; request->mpi.compiler && i < request->variant_count; i++) {
        struct cf_variant *variant = &request->variants[i];

        variant->mpi =
            cf_variant_is_built(request, variant) && strcmp(variant->cpu, request->mpi.cpu) == 0;
        if (variant->mpi)
            return;
    }
}

static cf_status make_plans(struct cf_request *request)
{
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < request->plan_count; i++) {
        struct cf_build_plan *plan = &request->plans[i];
        const struct cf_toolkit toolkit = plan->toolkit;

        status =
            cf_build_plan_make(request->context, &toolkit, &request->ops, &request->gpus, plan);
        if (status == CF_OK)
            status = cf_build_plan_accept(request->context, plan);
        if (status == CF_OK && request->formats)
            status = check_host_sides(plan);
        for (size_t j = 0; j < request->cpus.count; j++) {
            if (request->with_ib)
                add_variant(request, plan, request->cpus.items[j], true);
            if (request->without_ib)
                add_variant(request, plan, request->cpus.items[j], false);
        }
    }
    if (status == CF_OK)
        choose_mpi_variant(request);
    return status;
}

static cf_status read_numbers(struct cf_arena *arena, const struct cf_options *options,
                              struct cf_request *request)
{
    const char *variable = "CMAKE_BUILD_PARALLEL_LEVEL";
    cf_status status;

    request->release = 1;
    request->jobs = cf_jobs_default(arena);
    status = cf_option_number("--release", options->release, RELEASE_MAX, &request->release);
    if (status != CF_OK)
        return status;
    if (options->jobs)
        return cf_option_number("-j", options->jobs, JOBS_MAX, &request->jobs);
    return cf_option_number(variable, cf_environment_get(variable), JOBS_MAX, &request->jobs);
}

cf_status cf_request_read(const struct cf_context *context, struct cf_request *request)
{
    const struct cf_options *options = &context->options;
    struct cf_arena *arena = context->arena;
    struct cf_strings toolkits = {0};
    struct cf_strings ops = {0};
    cf_status status;

    *request = (struct cf_request){.context = context};
    status = read_numbers(arena, options, request);
    if (status == CF_OK)
        status = read_formats(arena, options->package, &request->formats);
    if (status == CF_OK)
        status = cf_option_items(arena, "--cuda", options->cuda, &toolkits);
    if (status == CF_OK)
        status = cf_option_items(arena, "--ops", options->ops, &ops);
    if (status == CF_OK)
        status = find_toolkits(request, &toolkits);
    if (status == CF_OK)
        status = read_variant_flags(arena, options, request);
    if (status == CF_OK && options->mpi)
        status = read_mpi(arena, options->mpi, request);
    if (status == CF_OK)
        status = read_folders(arena, options, request);
    if (status == CF_OK)
        status = cf_op_set_load(arena, request->source, &ops, &request->ops);
    return status == CF_OK ? make_plans(request) : status;
}

/* The toolkit's own answer beats the table's, which the first plan rested on. */
static cf_status plan_again(struct cf_request *request, struct cf_build_plan *plan)
{
    const struct cf_context *context = request->context;
    struct cf_arena *arena = context->arena;
    const char *version = cf_format(arena, "%u.%u", CF_CUDA_PARTS(plan->toolkit.version));
    const char *expected = cf_targets_text(arena, &plan->toolkit.cubins);
    struct cf_toolkit toolkit;
    cf_status status = cf_toolkit_find(context, version, &toolkit);

    if (status == CF_OK && !toolkit.nvcc)
        return cf_fail(
            CF_ERROR_UNSUPPORTED,
            "the CUDA %s in %s has no nvcc that runs here: remove it from there, or name "
            "an installed toolkit with --cuda",
            version, cf_cache_folder(context));
    if (status == CF_OK)
        status = cf_build_plan_make(context, &toolkit, &request->ops, &request->gpus, plan);
    if (status == CF_OK && strcmp(expected, cf_targets_text(arena, &toolkit.cubins)) != 0)
        status = cf_build_plan_accept(context, plan);
    return status;
}

cf_status cf_request_complete(struct cf_request *request, struct cf_build_plan *plan)
{
    struct cf_arena *arena = request->context->arena;
    cf_status status = plan->toolkit.nvcc ? CF_OK : plan_again(request, plan);

    if (status == CF_OK)
        status = cf_host_find(arena, &plan->toolkit, &plan->host);
    return status == CF_OK ? cf_plan_check_paths(arena, plan) : status;
}
