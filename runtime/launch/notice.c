#include "runtime/launch/notice.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static const char magic[4] = {'C', 'F', 'N', 'O'};

void cf_notice_write(int rank, int ranks, const struct cf_settings *settings, cf_status own,
                     struct cf_notice *notice)
{
    struct cf_id id;

    *notice = (struct cf_notice){.wire_version = CF_WIRE_VERSION, .rank = rank, .ranks = ranks};
    memcpy(notice->magic, magic, sizeof magic);
    gethostname(notice->host, sizeof notice->host - 1);
    if (own == CF_OK && rank == 0)
        own = cf_id_create(settings, &id);
    notice->status = (int32_t)own;
    if (own != CF_OK)
        cf_error_copy(notice->message, sizeof notice->message);
    else if (rank == 0)
        cf_id_write(&id, &notice->id);
}

cf_status cf_notice_check(const struct cf_notice *notice, int rank, int ranks)
{
    char name[96];

    if (memcmp(notice->magic, magic, sizeof magic) != 0)
        return cf_fail(CF_ERROR_MISMATCH,
                       "what came from rank %d of %d is not Collforge's: all ranks must make this "
                       "call at the same point, with the same number of ranks",
                       rank, ranks);
    snprintf(name, sizeof name, "rank %d (%.*s)", rank, (int)sizeof notice->host, notice->host);
    if (notice->wire_version != CF_WIRE_VERSION)
        return cf_fail(CF_ERROR_MISMATCH,
                       "%s has wire version %u and this library %u: use one Collforge release on "
                       "all ranks",
                       name, notice->wire_version, CF_WIRE_VERSION);
    if (notice->status != CF_OK)
        return cf_fail((cf_status)notice->status, "%s: %.*s", name, (int)sizeof notice->message,
                       notice->message);
    if (notice->rank != rank || notice->ranks != ranks)
        return cf_fail(CF_ERROR_MISMATCH,
                       "%s of %d calls itself rank %d of %d: ranks are numbered from 0, in the "
                       "order of the allgather, and all give the same count",
                       name, ranks, notice->rank, notice->ranks);
    return CF_OK;
}

static const char digits[] = "0123456789abcdef";

void cf_hex_write(const void *bytes, size_t size, char *text)
{
    for (const unsigned char *byte = bytes; size > 0; size--, byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 15];
    }
    *text = '\0';
}

static int value_of(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool cf_hex_read(const char *text, void *bytes, size_t size)
{
    if (strspn(text, digits) != 2 * size || text[2 * size])
        return false;
    for (unsigned char *byte = bytes; *text; text += 2)
        *byte++ = (unsigned char)(value_of(text[0]) * 16 + value_of(text[1]));
    return true;
}
