/* The sizes at which each op changes algorithm, and the setting that overrides them. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "runtime/modules.h"

static bool read_points(char *text, size_t points[CF_SWITCH_POINTS])
{
    for (int i = 0; text; i++) {
        const char *field = strsep(&text, ":");
        uint64_t bytes;

        if (i == CF_SWITCH_POINTS)
            return false;
        /* An empty place before another keeps its point. */
        if (!*field && text)
            continue;
        if (!cf_text_to_bytes(field, &bytes))
            return false;
        points[i] = bytes;
    }
    return true;
}

static cf_status override(struct cf_modules *modules, const char *item, size_t length)
{
    char copy[256];
    char known[CF_MESSAGE_MAX / 2] = "";
    char *points = copy;
    const char *name;

    snprintf(copy, sizeof copy, "%.*s", (int)length, item);
    name = strsep(&points, "=");
    for (size_t i = 0; i < modules->count; i++) {
        struct cf_module *module = &modules->items[i];

        if (points && strcmp(name, module->op->name) == 0 &&
            read_points(points, module->switch_points))
            return CF_OK;
        cf_text_append(known, sizeof known, " %s", module->op->name);
    }
    return cf_fail(CF_ERROR_ARGUMENT,
                   "COLLFORGE_SWITCH_POINTS holds \"%.*s\": expected OP=BYTES[:BYTES], such as "
                   "allreduce=64K:1M, with one of the ops%s",
                   (int)length, item, known);
}

cf_status cf_modules_set_switch_points(struct cf_modules *modules, const char *overrides, int ranks)
{
    for (size_t i = 0; i < modules->count; i++)
        if (modules->items[i].op->switch_points)
            modules->items[i].op->switch_points(ranks, modules->items[i].switch_points);
    while (overrides && *overrides) {
        size_t length = strcspn(overrides, ",; ");
        cf_status status = length ? override(modules, overrides, length) : CF_OK;

        if (status != CF_OK)
            return status;
        overrides += length ? length : 1;
    }
    return CF_OK;
}

void cf_modules_describe(const struct cf_modules *modules, char *text, size_t capacity)
{
    text[0] = '\0';
    for (size_t i = 0; i < modules->count; i++) {
        const size_t *points = modules->items[i].switch_points;
        int count = CF_SWITCH_POINTS;

        while (count > 0 && points[count - 1] == 0)
            count--;
        cf_text_append(text, capacity, "%s%s", i ? "," : "", modules->items[i].op->name);
        for (int k = 0; k < count; k++)
            cf_text_append(text, capacity, "%c%zu", k ? ':' : '=', points[k]);
    }
}
