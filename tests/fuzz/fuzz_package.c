/* The ends of packages, and CMake's listings of them: the names, a zero byte, the details. */
#include "builder/inspect/envelope.h"
#include "builder/inspect/listing.h"
#include "tests/fuzz/fuzz.h"

static void check_listing(struct cf_arena *arena, const char *names, const char *details)
{
    const char *lines = cf_format(arena, "\n%s", names);
    struct cf_listing listing;

    if (cf_listing_check(arena, names, details, &listing) != CF_OK)
        return;
    require(!strstr(lines, "\n/") && !strstr(lines, "\n../") && !strstr(lines, "/../"),
            "no accepted name leaves the folder");
    require(listing.largest <= listing.bytes, "the sum of sizes does not wrap");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct cf_span file = {data, size};
    struct cf_arena arena = {0};
    const char *names = cf_copy(&arena, (const char *)data, size);

    cf_envelope_check(&arena, file, cf_file_kind_of(file));
    if (strlen(names) < size)
        check_listing(&arena, names, names + strlen(names) + 1);
    cf_arena_free(&arena);
    return 0;
}
