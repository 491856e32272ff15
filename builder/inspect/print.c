#include "builder/inspect/print.h"

#include <stdio.h>

#include "base/cuda_table.h"
#include "builder/archs/dialect.h"
#include "builder/util/screen.h"

enum {
    PARTS_SHOWN = 12
};

static const char *describe_need(struct cf_arena *arena, const struct cf_driver_need *need)
{
    if (need->doubt)
        return cf_format(arena, "at least %u, for %s; %s", need->version, need->reason,
                         need->doubt);
    return cf_format(arena, "%u, for %s", need->version, need->reason);
}

static void list_parts(struct cf_arena *arena, const struct cf_binary *binary,
                       struct cf_strings *parts)
{
    struct cf_target_set targets = {0};
    const char *path = binary->path;

    for (size_t i = 0; i < binary->code_count; i++) {
        const struct cf_code *code = &binary->codes[i];

        if (code->op)
            cf_strings_add(arena, parts,
                           cf_format(arena, "%s%s%s: %s", code->op, *path ? " in " : "", path,
                                     cf_targets_text(arena, &code->targets)));
        for (size_t j = 0; !code->op && j < code->targets.count; j++)
            cf_target_set_add(&targets, code->targets.items[j]);
    }
    if (*path && targets.count > 0)
        cf_strings_add(arena, parts,
                       cf_format(arena, "%s: %s", path, cf_targets_text(arena, &targets)));
}

static void print_parts(struct cf_arena *arena, const struct cf_inspection *inspection)
{
    struct cf_strings parts = {0};

    for (size_t i = 0; i < inspection->binary_count; i++)
        list_parts(arena, &inspection->binaries[i], &parts);
    for (size_t i = 0; i < parts.count && i < PARTS_SHOWN; i++)
        cf_screen_row(arena, i ? "" : "holds", parts.items[i]);
    if (parts.count > PARTS_SHOWN)
        cf_screen_row(arena, "",
                      cf_format(arena, "and %zu more; --json has all", parts.count - PARTS_SHOWN));
}

void cf_inspection_print(struct cf_arena *arena, const struct cf_inspection *inspection,
                         const struct cf_verdict *verdict)
{
    const struct cf_strings *links = &inspection->driver_links;

    printf("%s (%s)\n", cf_printable(arena, inspection->path), cf_file_kind_name(inspection->kind));
    cf_screen_row(arena, "targets",
                  inspection->targets.count ? cf_targets_text(arena, &inspection->targets)
                                            : "none: no cubin or PTX was found");
    print_parts(arena, inspection);
    if (inspection->driver.version)
        cf_screen_row(arena, "min driver", describe_need(arena, &inspection->driver));
    if (inspection->ptx_driver.version > inspection->driver.version)
        cf_screen_row(arena, "",
                      cf_format(arena, "%s, on a GPU that only PTX serves",
                                describe_need(arena, &inspection->ptx_driver)));
    if (inspection->cpus.count > 0) {
        cf_screen_row(arena, "cpu", cf_strings_join(arena, &inspection->cpus, " "));
        cf_screen_row(arena, "glibc", inspection->glibc ? inspection->glibc : "no version needed");
        cf_screen_row(arena, "driver links",
                      links->count ? cf_strings_join(arena, links, " ") : "none");
    }
    if (verdict) {
        cf_screen_row(arena, "verdict", cf_verdict_headline(arena, verdict));
        cf_screen_row(arena, "because", verdict->reason);
    }
}

/* Each of these writes null for 0. */

static void whole_json(struct cf_json *json, const char *key, unsigned number)
{
    cf_json_string(json, key, number ? cf_format(json->buffer.arena, "%u", number) : NULL);
}

static void tenths_json(struct cf_json *json, const char *key, unsigned tenths)
{
    cf_json_string(json, key,
                   tenths ? cf_format(json->buffer.arena, "%u.%u", CF_CC_PARTS(tenths)) : NULL);
}

static void code_json(struct cf_json *json, const struct cf_code *code)
{
    cf_json_begin_object(json, NULL);
    cf_json_string(json, "op", code->op);
    cf_json_number(json, "count", code->count);
    cf_json_targets(json, "targets", &code->targets);
    tenths_json(json, "ptx_version", code->ptx_version);
    cf_json_bool(json, "zstd", code->zstd);
    cf_json_bool(json, "empty", code->empty);
    cf_json_end_object(json);
}

static void binary_json(struct cf_json *json, const struct cf_binary *binary)
{
    cf_json_begin_object(json, NULL);
    cf_json_string(json, "path", *binary->path ? binary->path : NULL);
    cf_json_string(json, "kind", cf_file_kind_name(binary->kind));
    whole_json(json, "cuda_major", binary->cuda_unread ? 0 : CF_CUDA_MAJOR(binary->cuda));
    cf_json_string(json, "cpu", binary->cpu);
    cf_json_string(json, "glibc", binary->glibc);
    cf_json_string(json, "soname", binary->soname);
    cf_json_strings(json, "needed", &binary->needed);
    cf_json_begin_array(json, "fatbins");
    for (size_t i = 0; i < binary->code_count; i++)
        code_json(json, &binary->codes[i]);
    cf_json_end_array(json);
    cf_json_end_object(json);
}

static void verdict_json(struct cf_json *json, const struct cf_verdict *verdict)
{
    static const char *const outcomes[] = {
        [CF_OUTCOME_RUNS] = "runs", [CF_OUTCOME_FAILS] = "fails", [CF_OUTCOME_UNKNOWN] = "unknown"};

    if (!verdict) {
        cf_json_string(json, "verdict", NULL);
        return;
    }
    cf_json_begin_object(json, "verdict");
    tenths_json(json, "gpu", verdict->machine.gpu_cc);
    whole_json(json, "driver", verdict->machine.driver);
    cf_json_string(json, "outcome", outcomes[verdict->outcome]);
    cf_json_string(json, "reason", verdict->reason);
    cf_json_targets(json, "targets", &verdict->loaded);
    whole_json(json, "min_driver", verdict->driver.version);
    cf_json_end_object(json);
}

void cf_inspection_json(struct cf_json *json, const struct cf_inspection *inspection,
                        const struct cf_verdict *verdict, const char *error)
{
    cf_json_begin_object(json, NULL);
    cf_json_number(json, "format", 1);
    cf_json_string(json, "file", inspection->path);
    cf_json_string(json, "error", error);
    cf_json_string(json, "kind", error ? NULL : cf_file_kind_name(inspection->kind));
    cf_json_targets(json, "targets", &inspection->targets);
    whole_json(json, "min_driver", inspection->driver.version);
    cf_json_string(json, "min_driver_reason", inspection->driver.reason);
    cf_json_bool(json, "min_driver_is_lower_bound", inspection->driver.doubt != NULL);
    whole_json(json, "ptx_min_driver", inspection->ptx_driver.version);
    cf_json_strings(json, "cpus", &inspection->cpus);
    cf_json_string(json, "glibc", inspection->glibc);
    cf_json_strings(json, "driver_links", &inspection->driver_links);
    verdict_json(json, verdict);
    cf_json_begin_array(json, "binaries");
    for (size_t i = 0; i < inspection->binary_count; i++)
        binary_json(json, &inspection->binaries[i]);
    cf_json_end_array(json);
    cf_json_end_object(json);
}
