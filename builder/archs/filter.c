#include "builder/archs/filter.h"

#include "base/cuda_table.h"

enum {
    THOR_IN_CUDA_12 = 101,
    THOR = 110
};

static struct cf_target cubin_of(struct cf_target target)
{
    target.kind = CF_TARGET_CUBIN;
    return target;
}

static bool builds(const struct cf_filter *filter, struct cf_target target)
{
    return cf_target_set_has(filter->cuda_cubins, cubin_of(target));
}

static unsigned toolkits_name(const struct cf_filter *filter, unsigned cc)
{
    if (cf_cc_chip(cc) != THOR)
        return cc;
    if (builds(filter, (struct cf_target){.cc = THOR}))
        return THOR;
    return builds(filter, (struct cf_target){.cc = THOR_IN_CUDA_12}) ? THOR_IN_CUDA_12 : cc;
}

static bool is_retired(const struct cf_filter *filter, unsigned cc)
{
    const struct cf_cc_row *row = cf_cc_find(cc);

    return cc < filter->cuda_cubins->items[0].cc || (row && row->last && row->last < filter->cuda);
}

/* The toolkit's newest non-Tegra CC below `cc`, or 0. */
static unsigned newest_below(const struct cf_filter *filter, unsigned cc)
{
    unsigned newest = 0;

    for (size_t i = 0; i < filter->cuda_cubins->count; i++) {
        unsigned built = filter->cuda_cubins->items[i].cc;

        if (built < cc && !cf_cc_is_tegra(built))
            newest = built;
    }
    return newest;
}

static const char *why_toolkit_cannot(struct cf_arena *arena, const struct cf_filter *filter,
                                      struct cf_target target)
{
    const struct cf_cc_row *row = cf_cc_find(target.cc);
    const char *toolkit = cf_format(arena, "CUDA %u.%u", CF_CUDA_PARTS(filter->cuda));
    const char *name = cf_target_describe(arena, cubin_of(target));
    unsigned oldest = filter->cuda_cubins->items[0].cc;

    if (is_retired(filter, target.cc) && row && row->last)
        return cf_format(arena,
                         "%s cannot build %s: it starts at %u.%u; %u.%u is the last to build it",
                         toolkit, name, CF_CC_PARTS(oldest), CF_CUDA_PARTS(row->last));
    if (is_retired(filter, target.cc))
        return cf_format(arena, "%s cannot build %s: it starts at %u.%u; use an older CUDA",
                         toolkit, name, CF_CC_PARTS(oldest));
    if (target.cc == THOR)
        target.cc = THOR_IN_CUDA_12;

    unsigned first = cf_target_first_cuda(target);

    if (first > filter->cuda)
        return cf_format(arena, "%s cannot build %s; %u.%u is the first to build it", toolkit, name,
                         CF_CUDA_PARTS(first));
    return cf_format(arena, "%s cannot build %s; a newer CUDA may", toolkit, name);
}

bool cf_op_limits_allow(const struct cf_op_limits *limits, unsigned gpu_cc)
{
    return cf_cc_is_within(gpu_cc, limits->min_cc, limits->max_cc);
}

const struct cf_target *cf_selection_best(const struct cf_selection *selection, unsigned gpu_cc)
{
    if (!cf_op_limits_allow(&selection->limits, gpu_cc))
        return NULL;
    return cf_target_set_best(&selection->kept, gpu_cc);
}

static const char *why_op_cannot(struct cf_arena *arena, const struct cf_filter *filter,
                                 unsigned cc)
{
    const struct cf_op_limits *limits = &filter->limits;

    if (filter->cuda < limits->min_cuda)
        return cf_format(arena, "%s needs CUDA %u.%u or newer, not %u.%u", filter->op_name,
                         CF_CUDA_PARTS(limits->min_cuda), CF_CUDA_PARTS(filter->cuda));
    if (cf_cc_chip(cc) < cf_cc_chip(limits->min_cc))
        return cf_format(arena, "%s needs compute capability %u.%u or newer", filter->op_name,
                         CF_CC_PARTS(limits->min_cc));
    if (!cf_op_limits_allow(limits, cc))
        return cf_format(arena, "%s supports compute capabilities up to %u.%u", filter->op_name,
                         CF_CC_PARTS(limits->max_cc));
    return NULL;
}

static struct cf_change drop(struct cf_target wanted, const char *reason)
{
    return (struct cf_change){.wanted = wanted, .dropped = true, .reason = reason};
}

/* What becomes of one target. `reason` stays NULL if it is built as asked. */
static struct cf_change decide(struct cf_arena *arena, const struct cf_filter *filter,
                               struct cf_target wanted)
{
    struct cf_target target = {wanted.kind, toolkits_name(filter, wanted.cc), wanted.suffix};
    const char *refusal = why_op_cannot(arena, filter, target.cc);
    const char *reason = NULL;

    if (refusal)
        return drop(wanted, refusal);
    if (target.cc != wanted.cc)
        reason = cf_format(arena, "that is CUDA %u.%u's name for the same chip",
                           CF_CUDA_PARTS(filter->cuda));
    if (filter->limits.needs_a && target.suffix != 'a') {
        target.suffix = 'a';
        reason = cf_format(arena, "%s needs \"a\" targets", filter->op_name);
        if (!builds(filter, target) && !cf_target_first_cuda(target))
            return drop(wanted, cf_format(arena, "%s, and there is no %u.%ua", reason,
                                          CF_CC_PARTS(target.cc)));
    }
    if (!builds(filter, target)) {
        bool can_step_down = target.kind == CF_TARGET_PTX && !target.suffix;

        reason = why_toolkit_cannot(arena, filter, target);
        target.cc = can_step_down ? newest_below(filter, target.cc) : 0;
        if (!target.cc || why_op_cannot(arena, filter, target.cc))
            return drop(wanted, reason);
    }
    return (struct cf_change){.wanted = wanted, .replacement = target, .reason = reason};
}

/* nvcc refuses a plain cubin beside the "f" cubin of its CC, which runs wherever it does. */
static void prefer_family(const struct cf_target_set *built, struct cf_change *change)
{
    struct cf_target family = {CF_TARGET_CUBIN, change->replacement.cc, 'f'};

    if (!change->dropped && change->replacement.kind == CF_TARGET_CUBIN &&
        !change->replacement.suffix && cf_target_set_has(built, family)) {
        change->replacement = family;
        change->reason = "the list has both, and the \"f\" cubin serves the same GPUs";
    }
}

static const char *describe_loss(struct cf_arena *arena, const struct cf_filter *filter,
                                 struct cf_target dropped, const struct cf_selection *selection)
{
    struct cf_strings lost = {0};
    struct cf_strings remedies = {0};
    struct cf_target_set mended = selection->kept;

    for (size_t i = 0; i < cf_cc_count; i++) {
        const struct cf_cc_row *row = &cf_cc_table[i];
        struct cf_target cubin = {CF_TARGET_CUBIN, row->cc, '\0'};
        const char *cc = cf_target_describe(arena, cubin);

        if (!cf_target_runs_on(dropped, row->cc) || cf_selection_best(selection, row->cc) ||
            (!row->gpus && row->cc != dropped.cc))
            continue;
        cf_strings_add(arena, &lost, row->gpus ? cf_format(arena, "%s (%s)", cc, row->gpus) : cc);

        struct cf_change remedy = decide(arena, filter, cubin);

        if (!remedy.dropped && !cf_target_set_best(&mended, row->cc)) {
            cf_target_set_add(&mended, remedy.replacement);
            cf_strings_add(arena, &remedies, cc);
        }
    }
    if (lost.count == 0)
        return NULL;
    return cf_format(arena, "these GPUs ran on it and now have no code: %s%s%s",
                     cf_strings_join(arena, &lost, ", "), remedies.count ? "; add " : "",
                     cf_strings_join(arena, &remedies, " "));
}

void cf_filter_apply(struct cf_arena *arena, const struct cf_filter *filter,
                     const struct cf_target_set *wanted, struct cf_selection *selection)
{
    struct cf_change *changes = cf_arena_alloc(arena, wanted->count * sizeof *changes);
    struct cf_target_set built = {0};

    *selection = (struct cf_selection){.limits = filter->limits, .changes = changes};
    for (size_t i = 0; i < wanted->count; i++) {
        changes[i] = decide(arena, filter, wanted->items[i]);
        if (!changes[i].dropped)
            cf_target_set_add(&built, changes[i].replacement);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        prefer_family(&built, &changes[i]);
        if (!changes[i].dropped)
            cf_target_set_add(&selection->kept, changes[i].replacement);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        if (changes[i].dropped)
            changes[i].loss = describe_loss(arena, filter, changes[i].wanted, selection);
        if (changes[i].reason)
            changes[selection->change_count++] = changes[i];
    }
}

const char *cf_target_describe(struct cf_arena *arena, struct cf_target target)
{
    return cf_format(arena, "%s%u.%u%.1s", target.kind == CF_TARGET_PTX ? "PTX for " : "",
                     CF_CC_PARTS(target.cc), &target.suffix);
}

const char *cf_change_describe(struct cf_arena *arena, const struct cf_change *change,
                               const char *origin)
{
    const char *wanted = cf_target_describe(arena, change->wanted);

    if (!change->dropped)
        return cf_format(arena, "%s (from %s) became %s: %s", wanted, origin,
                         cf_target_describe(arena, change->replacement), change->reason);
    return cf_format(arena, "dropped %s (from %s): %s\n      %s", wanted, origin, change->reason,
                     change->loss ? change->loss : "no GPU loses its code by that");
}
