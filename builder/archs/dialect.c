#include "builder/archs/dialect.h"

#include "base/cuda_table.h"

const char *cf_targets_text(struct cf_arena *arena, const struct cf_target_set *targets)
{
    size_t capacity = targets->count * CF_TARGET_NAME_MAX + 1;
    char *text = cf_arena_alloc(arena, capacity);

    cf_target_set_format(targets, text, capacity);
    return text;
}

static const char *nvcc_flags(struct cf_arena *arena, const struct cf_target_set *targets)
{
    struct cf_strings flags = {0};
    char name[CF_TARGET_NAME_MAX];

    for (size_t i = 0; i < targets->count; i++) {
        const struct cf_target *target = &targets->items[i];

        cf_strings_add(arena, &flags,
                       cf_format(arena, "-gencode=arch=compute_%u%.1s,code=%s", target->cc,
                                 &target->suffix, cf_target_name(*target, name)));
    }
    return cf_strings_join(arena, &flags, " ");
}

/* CMake and PyTorch both write a CC's cubin and PTX as one item. */
static cf_status paired_items(struct cf_arena *arena, enum cf_dialect dialect,
                              const struct cf_target_set *targets, const char **text)
{
    struct cf_target_set ccs = {0};
    struct cf_strings items = {0};

    for (size_t i = 0; i < targets->count; i++)
        cf_target_set_add(&ccs, (struct cf_target){CF_TARGET_CUBIN, targets->items[i].cc,
                                                   targets->items[i].suffix});
    for (size_t i = 0; i < ccs.count; i++) {
        const struct cf_target *cc = &ccs.items[i];
        bool cubin = cf_target_set_has(targets, *cc);
        bool ptx =
            cf_target_set_has(targets, (struct cf_target){CF_TARGET_PTX, cc->cc, cc->suffix});
        const char *dotted = cf_format(arena, "%u.%u%.1s", CF_CC_PARTS(cc->cc), &cc->suffix);
        const char *only = cubin ? "-real" : "-virtual";

        if (dialect == CF_DIALECT_CMAKE)
            cf_strings_add(
                arena, &items,
                cf_format(arena, "%u%.1s%s", cc->cc, &cc->suffix, cubin && ptx ? "" : only));
        else if (cubin)
            cf_strings_add(arena, &items, cf_format(arena, "%s%s", dotted, ptx ? "+PTX" : ""));
        else
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "the torch format cannot express compute_%u%.1s, PTX without its cubin: "
                           "add %s to the list, or use --format nvcc",
                           cc->cc, &cc->suffix, dotted);
    }
    *text = cf_strings_join(arena, &items, ";");
    return CF_OK;
}

cf_status cf_dialect_format(struct cf_arena *arena, enum cf_dialect dialect,
                            const struct cf_target_set *targets, const char **text)
{
    if (dialect == CF_DIALECT_CMAKE || dialect == CF_DIALECT_TORCH)
        return paired_items(arena, dialect, targets, text);
    *text =
        dialect == CF_DIALECT_NVCC ? nvcc_flags(arena, targets) : cf_targets_text(arena, targets);
    return CF_OK;
}

const char *cf_dialect_caveat(enum cf_dialect dialect, const struct cf_target_set *targets)
{
    for (size_t i = 0; dialect == CF_DIALECT_CMAKE && i < targets->count; i++)
        if (targets->items[i].suffix == 'f')
            return "CMake before 3.31.8 rejects \"f\" targets in CUDA_ARCHITECTURES";
    return NULL;
}
