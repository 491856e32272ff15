/* The reader of headers that the runtime uses, then the one of images that inspect uses. */
#include "builder/inspect/binary.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cf_arena arena = {0};
    struct cf_reader reader = cf_reader_start(&arena, 90);
    struct cf_target_set targets = {0};
    struct cf_binary binary;
    cf_status headers = cf_fatbin_targets(data, size, &targets);
    cf_status images =
        cf_binary_read(&reader, (struct cf_span){data, size}, CF_FILE_FATBIN, &binary);

    if (images == CF_OK && size > 0 && targets.count < CF_TARGET_SET_MAX) {
        require(headers == CF_OK, "what inspect accepts, the runtime accepts");
        for (size_t i = 0; i < binary.code_count; i++)
            for (size_t j = 0; j < binary.codes[i].targets.count; j++)
                require(cf_target_set_has(&targets, binary.codes[i].targets.items[j]),
                        "both see the same targets");
    }
    cf_reader_close(&reader);
    cf_arena_free(&arena);
    return 0;
}
