#include "tests/pairwise/script.h"

#include <stdlib.h>
#include <string.h>

enum {
    POISON = 0xa5,
    GAP = 16
};

struct script *script_new(struct rig *rig)
{
    struct script *script = calloc(1, sizeof *script);

    CHECK(script, "out of memory");
    script->rig = rig;
    return script;
}

void script_clear(struct script *script)
{
    script->count = script->used[0] = script->used[1] = 0;
}

static size_t bytes_of(const cf_transfer *transfer)
{
    return transfer->count * cf_dtype_size(transfer->dtype);
}

static void add(struct script *script, cf_transfer transfer, uint64_t tag)
{
    int arena = transfer.direction == CF_RECV;
    size_t skew = (tag >> arena) % 3 * cf_dtype_size(transfer.dtype);
    size_t at = cf_round_up(script->used[arena], GAP) + GAP + skew;

    script->used[arena] = at + bytes_of(&transfer);
    CHECK(script->count < SCRIPT_MAX && script->used[arena] + GAP <= script->rig->arena_bytes,
          "the script does not fit");
    transfer.size = sizeof transfer;
    transfer.buffer = script->rig->arena[arena] + at;
    script->tags[script->count] = tag;
    script->transfers[script->count++] = transfer;
}

void script_add(struct script *script, int from, int to, size_t count, cf_dtype dtype, uint64_t tag)
{
    tag = CF_MIX(CF_MIX(tag + 1) + ((uint64_t)from << 20 | (uint64_t)to));
    if (script->rig->rank == to)
        add(script, (cf_transfer){0, CF_RECV, from, .count = count, .dtype = dtype}, tag);
    if (script->rig->rank == from)
        add(script, (cf_transfer){0, CF_SEND, to, .count = count, .dtype = dtype}, tag);
}

/* What an arena holds once all its transfers are through, but for those from `silent`. */
static char *picture(const struct script *script, int arena, int silent)
{
    char *image = malloc(script->used[arena] + GAP);

    CHECK(image, "out of memory");
    memset(image, POISON, script->used[arena] + GAP);
    for (size_t i = 0; i < script->count && silent != EVERYBODY; i++) {
        const cf_transfer *transfer = &script->transfers[i];
        size_t bytes = bytes_of(transfer);

        if ((transfer->direction == CF_RECV) != arena || transfer->peer == silent)
            continue;
        for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
            uint64_t word = CF_MIX(script->tags[i] + at);

            memcpy(image + ((char *)transfer->buffer - script->rig->arena[arena]) + at, &word,
                   cf_smaller(sizeof word, bytes - at));
        }
    }
    return image;
}

void script_load(const struct script *script)
{
    for (int arena = 0; arena < 2; arena++) {
        char *image = picture(script, arena, arena ? EVERYBODY : NOBODY);

        cf_seat_write(&script->rig->seat, script->rig->arena[arena], image,
                      script->used[arena] + GAP);
        free(image);
    }
}

cf_status script_call(const struct script *script, size_t first, size_t end)
{
    const struct rig *rig = script->rig;

    return cf_sendrecv(rig->comm, script->transfers + first, end - first, rig->seat.memory,
                       rig->seat.stream);
}

cf_status script_finish(const struct script *script, cf_status returned)
{
    return script->rig->seat.memory == CF_MEMORY_HOST ? returned : cf_comm_sync(script->rig->comm);
}

void script_verify(const struct script *script, int silent)
{
    const struct rig *rig = script->rig;
    size_t bytes = script->used[1] + GAP;
    char *wanted = picture(script, 1, silent);
    char *found = malloc(bytes);
    size_t at = 0;

    CHECK(found, "out of memory");
    cf_seat_read(&rig->seat, found, rig->arena[1], bytes);
    if (memcmp(found, wanted, bytes) != 0) {
        while (found[at] == wanted[at])
            at++;
        CHECK(found[at] == wanted[at], "rank %d: byte %zu of %zu is %#x and not %#x", rig->rank, at,
              bytes, (unsigned char)found[at], (unsigned char)wanted[at]);
    }
    free(found);
    free(wanted);
}

void script_run(struct script *script)
{
    script_load(script);
    OK(script->rig, script_call(script, 0, script->count));
    OK(script->rig, cf_comm_sync(script->rig->comm));
    script_verify(script, NOBODY);
    script_clear(script);
}
