#include <collforge/channel.h>
#include <stdlib.h>
#include <string.h>

#include "tests/stress/exchange.h"

static size_t bytes_of(const cf_transfer *transfer)
{
    return transfer->count * cf_dtype_size(transfer->dtype);
}

static void paint(const struct post *post, char *to)
{
    struct cf_data data = {CF_U8, .seed = post->seed};
    size_t bytes = bytes_of(&post->transfer);

    cf_reference_input(&data, 0, cf_smaller(bytes, PERIOD), to);
    for (size_t done = PERIOD; done < bytes; done *= 2)
        memcpy(to + done, to, cf_smaller(done, bytes - done));
}

static bool lies_in(const struct post *post, int buffer)
{
    return (post->transfer.direction == CF_RECV) == buffer;
}

static size_t offset_of(const struct exchange *exchange, const struct post *post, int buffer)
{
    return (size_t)((char *)post->transfer.buffer - exchange->buffers[buffer]);
}

/* A buffer before or after the calls. */
static char *model(const struct exchange *exchange, int buffer, bool after)
{
    char *image = memset(cf_allocate(exchange->bytes[buffer]), POISON, exchange->bytes[buffer]);

    for (size_t i = 0; i < exchange->post_count; i++) {
        const struct post *post = &exchange->posts[i];

        if (lies_in(post, buffer) && (buffer == 0 || (after && post->arrives)))
            paint(post, image + offset_of(exchange, post, buffer));
    }
    return image;
}

void exchange_load(const struct exchange *exchange)
{
    struct cf_seat seat = seat_for(exchange->circle->rig, exchange->memory);

    for (int buffer = 0; buffer < 2; buffer++) {
        char *image = model(exchange, buffer, false);

        cf_seat_write(&seat, exchange->buffers[buffer], image, exchange->bytes[buffer]);
        free(image);
    }
}

/* Names the last transfer that starts at or before the first wrong byte. */
static void report(const struct exchange *exchange, int buffer, const char *got, const char *wanted)
{
    const struct circle *circle = exchange->circle;
    char place[CF_MESSAGE_MAX] = "before the first transfer";
    size_t at = 0;

    while (got[at] == wanted[at])
        at++;
    for (size_t i = 0; i < exchange->post_count; i++) {
        const struct post *post = &exchange->posts[i];

        if (!lies_in(post, buffer) || offset_of(exchange, post, buffer) > at)
            continue;
        place[0] = '\0';
        cf_text_append(place, sizeof place, "byte %zu of transfer %zu (%zu bytes %s rank %d, %s)",
                       at - offset_of(exchange, post, buffer), i, bytes_of(&post->transfer),
                       buffer ? "from" : "to", post->transfer.peer,
                       post->arrives ? "agreed" : "not agreed");
    }
    CHECK(got[at] == wanted[at], "rank %d of the ranks %#x, after step %ld on %s memory: %s",
          circle->rig->rank, circle->members, exchange->number,
          exchange->memory == CF_MEMORY_HOST ? "host" : "GPU", place);
}

void exchange_verify(const struct exchange *exchange)
{
    struct cf_seat seat = seat_for(exchange->circle->rig, exchange->memory);

    for (int buffer = 0; buffer < 2; buffer++) {
        char *wanted = model(exchange, buffer, true);
        char *got = cf_allocate(exchange->bytes[buffer]);

        cf_seat_read(&seat, got, exchange->buffers[buffer], exchange->bytes[buffer]);
        if (memcmp(got, wanted, exchange->bytes[buffer]) != 0)
            report(exchange, buffer, got, wanted);
        free(got);
        free(wanted);
    }
}

/* `extra` is room for one more transfer, or NULL. False if the flaw would do no harm. */
static bool spoil(enum group_flaw flaw, const struct rig *rig, cf_transfer *victim,
                  cf_transfer *extra)
{
    switch (flaw) {
    case HAS_BAD_TYPE:
        /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the flaw */
        victim->dtype = (cf_dtype)(CF_F8_E5M2 + 1);
        return true;
    case HAS_NULL_BUFFER:
        victim->buffer = NULL;
        return victim->count > 0;
    case HAS_ODD_ADDRESS:
        victim->buffer = (char *)victim->buffer + 1;
        return victim->count > 0 && cf_dtype_size(victim->dtype) > 1;
    case HAS_HUGE_COUNT:
        victim->count = SIZE_MAX / 2;
        return true;
    case HAS_BAD_PEER:
    case HAS_LONE_RECEIVE:
        if (extra)
            *extra = (cf_transfer){sizeof *extra, CF_RECV,
                                   .peer = flaw == HAS_BAD_PEER ? rig->ranks : rig->rank};
        return extra != NULL;
    default:
        return flaw == SOUND;
    }
}

static cf_status call_alone(const struct exchange *exchange, const cf_transfer *one)
{
    const struct rig *rig = exchange->circle->rig;

    if (one->direction == CF_SEND)
        return cf_send(rig->comm, one->buffer, one->count, one->dtype, one->peer, exchange->memory,
                       rig->seat.stream);
    return cf_recv(rig->comm, one->buffer, one->count, one->dtype, one->peer, exchange->memory,
                   rig->seat.stream);
}

cf_status exchange_call(const struct exchange *exchange, size_t group, uint64_t *own)
{
    const struct rig *rig = exchange->circle->rig;
    size_t first = group > 0 ? exchange->groups[group - 1].end : 0;
    size_t count = exchange->groups[group].end - first;
    size_t bytes = (count + 1) * sizeof(cf_transfer);
    cf_transfer *transfers = memset(cf_allocate(bytes), 0, bytes);
    cf_transfer *victim = &transfers[draw(own, count)];
    cf_status status;

    for (size_t i = 0; i < count; i++)
        transfers[i] = exchange->posts[first + i].transfer;
    if (!spoil(exchange->groups[group].flaw, rig, victim,
               count < CF_MAX_LEGS ? &transfers[count] : NULL))
        victim->refusal = "the dice say so";
    count += transfers[count].size > 0;
    status = count == 1 && !victim->refusal && one_in(own, 2)
                 ? call_alone(exchange, transfers)
                 : cf_sendrecv(rig->comm, transfers, count, exchange->memory, rig->seat.stream);
    /* The array is the caller's again at once. */
    explicit_bzero(transfers, bytes);
    free(transfers);
    return status;
}
