#include "base/target.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

const char *cf_target_name(struct cf_target target, char name[CF_TARGET_NAME_MAX])
{
    snprintf(name, CF_TARGET_NAME_MAX, "%s_%u%.1s",
             target.kind == CF_TARGET_CUBIN ? "sm" : "compute", target.cc, &target.suffix);
    return name;
}

int cf_target_compare(struct cf_target a, struct cf_target b)
{
    if (a.kind != b.kind)
        return a.kind == CF_TARGET_CUBIN ? -1 : 1;
    if (a.cc != b.cc)
        return a.cc < b.cc ? -1 : 1;
    return a.suffix - b.suffix;
}

unsigned cf_cc_chip(unsigned cc)
{
    return cc == 101 ? 110 : cc;
}

bool cf_cc_is_within(unsigned cc, unsigned min_cc, unsigned max_cc)
{
    unsigned chip = cf_cc_chip(cc);

    return chip >= cf_cc_chip(min_cc) && (!max_cc || chip <= cf_cc_chip(max_cc));
}

bool cf_cc_is_tegra(unsigned cc)
{
    return cc == 53 || cc == 62 || cc == 72 || cc == 87 || cf_cc_chip(cc) == 110;
}

bool cf_target_runs_on(struct cf_target target, unsigned gpu_cc)
{
    if (cf_cc_chip(target.cc) == cf_cc_chip(gpu_cc))
        return true;
    if (target.suffix == 'a' || gpu_cc < target.cc)
        return false;
    if (target.kind == CF_TARGET_PTX && target.suffix != 'f')
        return true;
    return gpu_cc / 10 == target.cc / 10 && !cf_cc_is_tegra(gpu_cc) && !cf_cc_is_tegra(target.cc);
}

bool cf_target_set_add(struct cf_target_set *set, struct cf_target target)
{
    size_t at = 0;

    while (at < set->count && cf_target_compare(set->items[at], target) < 0)
        at++;
    if (at < set->count && cf_target_compare(set->items[at], target) == 0)
        return true;
    if (set->count == CF_TARGET_SET_MAX)
        return false;
    memmove(&set->items[at + 1], &set->items[at], (set->count - at) * sizeof target);
    set->items[at] = target;
    set->count++;
    return true;
}

bool cf_target_set_has(const struct cf_target_set *set, struct cf_target target)
{
    for (size_t i = 0; i < set->count; i++)
        if (cf_target_compare(set->items[i], target) == 0)
            return true;
    return false;
}

const struct cf_target *cf_target_set_best(const struct cf_target_set *set, unsigned gpu_cc)
{
    const struct cf_target *best = NULL;

    for (size_t i = 0; i < set->count; i++) {
        const struct cf_target *target = &set->items[i];

        if (cf_target_runs_on(*target, gpu_cc) && (!best || best->kind == target->kind))
            best = target;
    }
    return best;
}

void cf_target_set_format(const struct cf_target_set *set, char *text, size_t capacity)
{
    char name[CF_TARGET_NAME_MAX];

    text[0] = '\0';
    for (size_t i = 0; i < set->count; i++)
        cf_text_append(text, capacity, "%s%s", i ? " " : "", cf_target_name(set->items[i], name));
}
