#include "builder/build/leftovers.h"

#include <collforge/version.h>
#include <string.h>

#include "builder/archs/dialect.h"
#include "builder/inspect/inspect.h"
#include "builder/util/file.h"
#include "builder/util/note.h"

struct package {
    const char *name;
    const char *version;
    const char *cpu;
    struct cf_target_set targets;
};

/* The names that packaging/ gives, as a shell pattern. */
static const char *file_pattern(const struct cf_request *request, const struct package *package,
                                const char *format)
{
    struct cf_arena *arena = request->context->arena;
    const char *name = package->name;
    const char *version = package->version;
    const char *cpu = package->cpu;
    unsigned release = request->release;

    if (strcmp(format, "wheel") == 0)
        return cf_format(arena, "%s-%s%s-*_%s.whl", cf_replace(arena, name, "-", "_"), version,
                         release > 1 ? cf_format(arena, ".post%u", release) : "", cpu);
    if (strcmp(format, "rpm") == 0)
        return cf_format(arena, "%s-%s-%u.%s.rpm", name, version, release, cpu);
    if (strcmp(format, "deb") == 0)
        return cf_format(arena, "%s_%s-%u_%s.deb", name, version, release,
                         strcmp(cpu, "x86_64") == 0 ? "amd64" : "arm64");
    return cf_format(arena, "%s-%s-%s.tar.gz", name, version, cpu);
}

static void note_package(const struct cf_request *request, const struct package *package)
{
    struct cf_arena *arena = request->context->arena;
    const char *built = cf_targets_text(arena, &package->targets);

    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++) {
        if (request->formats >> i & 1)
            continue;

        const char *format = cf_package_formats[i].name;
        struct cf_strings files =
            cf_path_glob(arena, request->out, file_pattern(request, package, format));

        for (size_t j = 0; j < files.count; j++) {
            struct cf_inspection inspection;

            if (cf_inspect(request->context, files.items[j], 0, &inspection) != CF_OK)
                continue;

            const char *held = cf_targets_text(arena, &inspection.targets);

            if (strcmp(held, built) != 0)
                cf_note("%s has the same version but holds \"%s\", not \"%s\": remove it, or "
                        "build it again with --package %s",
                        files.items[j], held, built, format);
        }
    }
}

static void note_variant(const struct cf_request *request, const struct cf_variant *variant)
{
    struct cf_arena *arena = request->context->arena;
    const struct cf_build_plan *plan = variant->plan;
    struct package runtime = {.name = cf_format(arena, "collforge-%s", variant->name),
                              .version = CF_VERSION_STRING,
                              .cpu = variant->cpu};

    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_choice *op = plan->ops[i].op;
        const struct cf_target_set *kept = &plan->ops[i].selection.kept;

        if (plan->ops[i].skip_reason)
            continue;
        if (op->builtin) {
            for (size_t j = 0; j < kept->count; j++)
                cf_target_set_add(&runtime.targets, kept->items[j]);
        } else if (variant->outside_ops) {
            const char *name =
                cf_format(arena, "%s-%s", op->spec.package, cf_plan_cuda_name(arena, plan));

            note_package(request, &(struct package){name, op->spec.version, variant->cpu, *kept});
        }
    }
    if (cf_plan_has_runtime(plan))
        note_package(request, &runtime);
}

void cf_leftovers_note(const struct cf_request *request)
{
    for (size_t i = 0; i < request->variant_count; i++)
        note_variant(request, &request->variants[i]);
}
