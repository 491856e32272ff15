#include <string.h>

#include "base/cuda_table.h"
#include "builder/archs/dialect.h"
#include "builder/archs/filter.h"
#include "builder/archs/list.h"
#include "tests/fuzz/fuzz.h"

static void check_list(struct cf_arena *arena, const char *text, unsigned cuda)
{
    struct cf_target_set cubins;
    struct cf_selection selection;
    struct cf_arch_list list;
    struct cf_arch_list again;

    cf_cuda_cubins(cuda, &cubins);

    cf_status status = cf_arch_list_parse(arena, text, &cubins, &list);

    require(status == CF_OK || status == CF_ERROR_ARGUMENT, "a list is read or refused");
    if (status != CF_OK || list.targets.count == 0)
        return;

    const char *printed = cf_targets_text(arena, &list.targets);

    require(cf_arch_list_parse(arena, printed, &cubins, &again) == CF_OK &&
                strcmp(cf_targets_text(arena, &again.targets), printed) == 0,
            "printing then parsing changes nothing");
    cf_filter_apply(arena, &(struct cf_filter){.cuda = cuda, .cuda_cubins = &cubins}, &list.targets,
                    &selection);
    for (size_t i = 0; i < selection.kept.count; i++) {
        struct cf_target cubin = selection.kept.items[i];

        cubin.kind = CF_TARGET_CUBIN;
        require(cf_target_set_has(&cubins, cubin), "the toolkit builds all that is kept");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cf_arena arena = {0};

    check_list(&arena, cf_copy(&arena, (const char *)data, size),
               cf_cuda_table[size % cf_cuda_count].version);
    cf_arena_free(&arena);
    return 0;
}
