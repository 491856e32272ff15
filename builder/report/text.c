#include "builder/report/report.h"

#include <stdio.h>
#include <string.h>

#include "builder/archs/dialect.h"
#include "builder/util/screen.h"

/* Texts that are equal share one row, which keeps the report to a screen. */
struct groups {
    struct cf_strings keys;
    struct cf_strings *members; /* a list for each key */
};

static void add_to_group(struct cf_arena *arena, struct groups *groups, const char *key,
                         const char *member)
{
    size_t at = 0;

    while (at < groups->keys.count && strcmp(groups->keys.items[at], key) != 0)
        at++;
    if (at == groups->keys.count) {
        groups->members = cf_arena_grow(arena, groups->members, at, sizeof *groups->members);
        cf_strings_add(arena, &groups->keys, key);
    }
    cf_strings_add(arena, &groups->members[at], member);
}

static const char *describe_gpus(struct cf_arena *arena, const struct cf_gpus *gpus)
{
    struct cf_buffer text = {.arena = arena};
    struct groups models = {0};

    if (gpus->count == 0)
        return cf_format(arena, "none: %s", gpus->why_none);
    for (size_t i = 0; i < gpus->count; i++)
        add_to_group(
            arena, &models,
            cf_format(arena, "%s (%u.%u)", gpus->items[i].name, CF_CC_PARTS(gpus->items[i].cc)),
            "");
    for (size_t i = 0; i < models.keys.count; i++)
        cf_buffer_printf(&text, "%s%zu x %s", i ? ", " : "", models.members[i].count,
                         models.keys.items[i]);
    if (gpus->driver_cuda)
        cf_buffer_printf(&text, "; the driver is for CUDA %u.%u", CF_CUDA_PARTS(gpus->driver_cuda));
    return cf_buffer_text(&text);
}

static const char *describe_ib_header(struct cf_arena *arena, const struct cf_report *report)
{
    if (report->ib_header)
        return report->ib_header;
    if (report->old_ib_header)
        return cf_format(arena, "not found: %s is older than " CF_VERBS_OLDEST,
                         report->old_ib_header);
    return "not found: libibverbs-dev or rdma-core-devel has them";
}

static void print_machine(struct cf_arena *arena, const struct cf_report *report)
{
    const struct cf_build_plan *plan = &report->plan;
    const struct cf_host *host = &plan->host;
    unsigned driver_major = CF_CUDA_MAJOR(report->gpus.driver_cuda);

    puts("This machine");
    cf_screen_row(arena, "toolkit", cf_toolkit_describe(arena, &plan->toolkit));
    cf_screen_row(arena, "host compiler",
                  report->host_problem ? report->host_problem
                                       : cf_format(arena, "%s %s (%s)", host->family, host->version,
                                                   host->compiler));
    cf_screen_row(arena, "arch list", cf_build_plan_source(arena, plan));
    cf_screen_row(arena, "IB headers", describe_ib_header(arena, report));
    cf_screen_row(arena, "local GPUs", describe_gpus(arena, &report->gpus));
    if (driver_major && driver_major < CF_CUDA_MAJOR(plan->toolkit.version))
        cf_screen_row(arena, "",
                      cf_format(arena, "this build needs driver %u: update it, or use CUDA %u",
                                cf_cuda_min_driver(plan->toolkit.version), driver_major));
}

static struct groups changes_by_reason(struct cf_arena *arena, const struct cf_selection *selection,
                                       bool dropped)
{
    struct groups reasons = {0};

    for (size_t i = 0; i < selection->change_count; i++) {
        const struct cf_change *change = &selection->changes[i];
        const char *what = cf_target_describe(arena, change->wanted);

        if (!change->dropped)
            what =
                cf_format(arena, "%s to %s", what, cf_target_describe(arena, change->replacement));
        if (change->dropped == dropped)
            add_to_group(arena, &reasons, change->reason, what);
    }
    return reasons;
}

/* A line for each row: the label, a tab, and the text. */
static void add_changes(struct cf_buffer *rows, const struct cf_selection *selection, bool dropped)
{
    struct groups reasons = changes_by_reason(rows->arena, selection, dropped);

    for (size_t i = 0; i < reasons.keys.count; i++)
        cf_buffer_printf(rows, "%s\t%s: %s\n", dropped ? "dropped" : "changed",
                         cf_strings_join(rows->arena, &reasons.members[i], ", "),
                         reasons.keys.items[i]);
}

static void add_coverage(struct cf_buffer *rows, const struct cf_selection *selection,
                         const char *code, const char *label)
{
    struct cf_strings gpus = {0};

    for (size_t i = 0; i < cf_cc_count; i++)
        if (cf_cc_table[i].gpus && strcmp(cf_code_for_gpu(selection, cf_cc_table[i].cc), code) == 0)
            cf_strings_add(rows->arena, &gpus, cf_cc_table[i].gpus);
    cf_buffer_printf(rows, "%s\t%s\n", label,
                     gpus.count ? cf_strings_join(rows->arena, &gpus, ", ") : "-");
}

static const char *describe_selection(struct cf_arena *arena, const struct cf_selection *selection)
{
    const struct cf_target_set *kept = &selection->kept;
    struct cf_buffer rows = {.arena = arena};

    cf_buffer_printf(&rows, "kept\t%s\n",
                     kept->count ? cf_targets_text(arena, kept) : "nothing, so it is not built");
    add_changes(&rows, selection, false);
    add_changes(&rows, selection, true);
    if (kept->count > 0) {
        add_coverage(&rows, selection, "cubin", "cubin for");
        add_coverage(&rows, selection, "ptx", "PTX only for");
        add_coverage(&rows, selection, "none", "nothing for");
    }
    return rows.text;
}

static void print_section(struct cf_arena *arena, const char *title, const char *text)
{
    struct cf_strings rows = cf_strings_split(arena, text, "\n");

    printf("\n%s\n", title);
    for (size_t i = 0; i < rows.count; i++) {
        const char *row = rows.items[i];
        size_t label = strcspn(row, "\t");

        cf_screen_row(arena, cf_copy(arena, row, label), row + label + (row[label] != '\0'));
    }
}

void cf_report_print(struct cf_arena *arena, const struct cf_report *report)
{
    const struct cf_build_plan *plan = &report->plan;
    struct groups sections = {0};

    print_machine(arena, report);
    for (size_t i = 0; i < plan->op_count; i++)
        if (plan->ops[i].op->wanted)
            add_to_group(arena, &sections, describe_selection(arena, &plan->ops[i].told),
                         plan->ops[i].op->spec.name);
    if (sections.keys.count == 0)
        add_to_group(arena, &sections, describe_selection(arena, &plan->selection), "Any op");
    for (size_t i = 0; i < sections.keys.count; i++)
        print_section(arena, cf_strings_join(arena, &sections.members[i], ", "),
                      sections.keys.items[i]);
}
