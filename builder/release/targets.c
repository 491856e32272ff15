/* The rule `targets`: the code, the manifest and the plan agree on every op. */
#include "builder/archs/dialect.h"
#include "builder/build/request.h"
#include "builder/release/labels.h"
#include "builder/release/rules.h"

#define RULE "targets"

/* Each of these lists has a label for an op with code: its name, and its targets as text. */
static struct cf_labels ops_of_manifest(struct cf_arena *arena, const char *manifest)
{
    static const char middle[] = "\",\"targets\":[";
    struct cf_labels ops = {0};

    for (const char *at = manifest; at && (at = strstr(at, middle));) {
        const char *quote = memrchr(manifest, '"', (size_t)(at - manifest));
        const char *name = quote ? cf_copy(arena, quote + 1, (size_t)(at - quote - 1)) : "";

        at += strlen(middle);

        struct cf_strings targets =
            cf_strings_split(arena, cf_copy(arena, at, strcspn(at, "]")), "\",");

        if (targets.count)
            cf_labels_add(arena, &ops, name, cf_strings_join(arena, &targets, " "));
    }
    return ops;
}

static bool is_package_of(const struct cf_subject *subject, const struct cf_build_plan *plan,
                          const struct cf_op_choice *op)
{
    struct cf_arena *arena = subject->arena;
    const char *cuda = cf_plan_cuda_name(arena, plan);
    const char *name = subject->package->name;

    if (op->builtin)
        return cf_package_is_runtime(arena, subject->package) &&
               cf_starts_with(name, cf_format(arena, "collforge-%s-", cuda));
    return strcmp(name, cf_format(arena, "%s-%s", op->spec.package, cuda)) == 0;
}

static struct cf_labels ops_of_plans(const struct cf_subject *subject)
{
    struct cf_labels ops = {0};

    for (size_t i = 0; i < subject->release->plan_count; i++) {
        const struct cf_build_plan *plan = &subject->release->plans[i];

        for (const struct cf_op_plan *op = plan->ops; op < plan->ops + plan->op_count; op++)
            if (!op->skip_reason && is_package_of(subject, plan, op->op))
                cf_labels_add(subject->arena, &ops, op->op->spec.name,
                              cf_targets_text(subject->arena, &op->selection.kept));
    }
    return ops;
}

static const char *targets_of(const struct cf_labels *ops, const char *name)
{
    for (size_t i = 0; i < ops->count; i++)
        if (strcmp(ops->items[i].where, name) == 0)
            return ops->items[i].value;
    return "";
}

static void report(const struct cf_subject *subject, const char *op, const char *held,
                   const char *title, const char *expected)
{
    cf_finding_add(subject, RULE,
                   "it holds \"%s\" of %s, but %s says \"%s\": build it again in an empty build "
                   "folder, with no fatbins from elsewhere",
                   held, op, title, expected);
}

/* What an outside op links in may bring code of its own, which belongs to no op. */
static void check_binary(struct cf_subject subject, const struct cf_binary *binary,
                         const struct cf_labels *expected, const char *title,
                         struct cf_labels *found)
{
    subject.file = binary->path;
    for (const struct cf_code *code = binary->codes; code < binary->codes + binary->code_count;
         code++) {
        const char *op = code->op ? code->op : "an unknown op";
        const char *held = cf_targets_text(subject.arena, &code->targets);

        if (!code->op && (code->empty || cf_subject_outside_op(&subject)))
            continue;
        cf_labels_add(subject.arena, found, op, held);
        if (strcmp(held, targets_of(expected, op)) != 0)
            report(&subject, op, held, title, targets_of(expected, op));
    }
}

static void compare(const struct cf_subject *subject, const struct cf_binary *binaries,
                    size_t count, const struct cf_labels *expected, const char *title)
{
    struct cf_labels found = {0};

    for (size_t i = 0; i < count; i++)
        if (binaries[i].code_count)
            check_binary(*subject, &binaries[i], expected, title, &found);
    for (size_t i = 0; i < expected->count; i++)
        if (!*targets_of(&found, expected->items[i].where))
            report(subject, expected->items[i].where, "", title, expected->items[i].value);
}

void cf_rule_targets(const struct cf_subject *subject, const struct cf_binary *binaries,
                     size_t count)
{
    const struct cf_package *package = subject->package;
    const struct cf_labels planned = ops_of_plans(subject);
    const struct cf_labels listed = ops_of_manifest(subject->arena, package->manifest);
    size_t findings = subject->release->finding_count;

    if (subject->release->plan_count)
        compare(subject, binaries, count, &planned, "the plan");
    if (subject->release->finding_count > findings)
        return;
    if (!package->manifest && cf_package_is_runtime(subject->arena, package))
        cf_finding_add(subject, RULE,
                       "it has no share/collforge/manifest.json to say what was planned: package "
                       "the whole component `runtime`");
    else
        compare(subject, binaries, count, &listed, "the manifest");
}
