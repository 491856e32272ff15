#include "runtime/host/queue.h"

#include <string.h>

#include "base/text.h"

enum {
    /* What a block reads in one go, at a latency that a smaller piece would have too. */
    PIECE_MIN = 32 * 1024,
    PIECE_MAX = 1024 * 1024,
    PIECE_MULTIPLE = 2048
};

_Static_assert(CF_COMMAND_WORDS <= CF_COUNT_OF((cf_relay_queue){0}.command[0]), "a command fits");

static size_t size_of(const cf_combine *work, uint8_t dtype)
{
    return work->sources == 0 ? 1 : cf_dtype_size((cf_dtype)dtype);
}

/* From the start of the work's target, or of a source, to its element `index`. */
static size_t distance(const cf_combine *work, bool target, uint64_t index)
{
    if (work->strided == (target ? CF_STRIDED_TO : CF_STRIDED_FROM))
        return index / work->block * (size_t)work->stride;
    return index * size_of(work, target ? work->to_type : work->from_type);
}

/* The bytes from the first that it touches there to the last. */
static size_t extent(const cf_combine *work, bool target)
{
    size_t block = work->strided ? work->block : 0;

    return distance(work, target, work->count - block) + block;
}

static uintptr_t source_of(const cf_combine *work, int source)
{
    if (source == work->own_index)
        return (uintptr_t)work->own;
    return (uintptr_t)work->first + (uintptr_t)(source * work->stride);
}

bool cf_queue_has_request(const struct cf_queue *queue)
{
    return __atomic_load_n(&queue->relay->doorbell, __ATOMIC_ACQUIRE) == queue->before[0] + 1;
}

void cf_queue_begin(struct cf_queue *queue, unsigned blocks)
{
    queue->blocks = blocks;
    queue->tickets = 0;
    queue->through = 0;
}

static unsigned block_of(const struct cf_queue *queue, uint64_t ticket)
{
    return (unsigned)((ticket - 1) % queue->blocks);
}

static uint64_t number_of(const struct cf_queue *queue, uint64_t ticket)
{
    return queue->before[block_of(queue, ticket)] + (ticket - 1) / queue->blocks + 1;
}

static void put(struct cf_queue *queue, const cf_combine *command)
{
    uint64_t number = number_of(queue, ++queue->tickets);
    uint64_t *slot =
        queue->relay->queue[block_of(queue, queue->tickets)].command[number % CF_RELAY_DEPTH];
    uint32_t words[CF_COMMAND_WORDS];

    memcpy(words, command, sizeof words);
    for (size_t i = 0; i < CF_COMMAND_WORDS; i++)
        __atomic_store_n(&slot[i], number << 32 | words[i], __ATOMIC_RELEASE);
}

void cf_queue_end(struct cf_queue *queue)
{
    for (unsigned i = 0; i < queue->blocks && !cf_queue_is_stopped(queue); i++) {
        put(queue, &(cf_combine){0});
        queue->before[block_of(queue, queue->tickets)] = number_of(queue, queue->tickets);
    }
}

static const struct cf_pin *pin_of(const struct cf_queue *queue, const void *address)
{
    for (int i = 0; i < CF_PINS; i++)
        if ((uintptr_t)address - (uintptr_t)queue->pins[i].host < queue->pins[i].bytes)
            return &queue->pins[i];
    return NULL;
}

bool cf_queue_is_host_work(const struct cf_queue *queue, const cf_combine *work)
{
    return pin_of(queue, work->to) && pin_of(queue, work->first) &&
           (work->own_index < 0 || pin_of(queue, work->own));
}

static bool overlap(uintptr_t a, size_t a_bytes, uintptr_t b, size_t b_bytes)
{
    return a < b + b_bytes && b < a + a_bytes;
}

/* Whether `writer` writes what `other` reads or writes. */
static bool disturbs(const cf_combine *writer, const cf_combine *other)
{
    uintptr_t to = (uintptr_t)writer->to;
    size_t bytes = extent(writer, true);
    size_t read = extent(other, false);

    for (int source = 0; source == 0 || source < other->sources; source++)
        if (overlap(to, bytes, source_of(other, source), read))
            return true;
    return overlap(to, bytes, (uintptr_t)other->to, extent(other, true));
}

uint64_t cf_queue_last_collision(const struct cf_queue *queue, const cf_combine *work)
{
    for (uint64_t ticket = queue->tickets; ticket > queue->through; ticket--) {
        const cf_combine *earlier = &queue->flight[ticket % CF_COUNT_OF(queue->flight)];

        if (disturbs(earlier, work) || disturbs(work, earlier))
            return ticket;
    }
    return 0;
}

uint64_t cf_queue_room_ticket(const struct cf_queue *queue)
{
    uint64_t room = (uint64_t)queue->blocks * CF_RELAY_DEPTH;

    return queue->tickets < room ? 0 : queue->tickets + 1 - room;
}

bool cf_queue_is_through(struct cf_queue *queue, uint64_t ticket)
{
    for (; queue->through < ticket; queue->through++) {
        const uint64_t *done = &queue->relay->queue[block_of(queue, queue->through + 1)].done;

        if (__atomic_load_n(done, __ATOMIC_ACQUIRE) < number_of(queue, queue->through + 1))
            return false;
    }
    return true;
}

char *cf_queue_seen_by_gpu(const struct cf_queue *queue, const void *address)
{
    const struct cf_pin *pin = pin_of(queue, address);

    return pin ? pin->gpu + ((const char *)address - pin->host) : (char *)address;
}

uint64_t cf_queue_issue(struct cf_queue *queue, const cf_combine *work, uint64_t first)
{
    size_t from_size = size_of(work, work->from_type);
    size_t bytes = cf_round_up(work->count * from_size / queue->blocks, PIECE_MULTIPLE);
    cf_combine piece = *work;

    bytes = bytes < PIECE_MIN ? PIECE_MIN : cf_smaller(bytes, PIECE_MAX);
    if (work->strided)
        bytes = cf_round_up(bytes, work->block);
    piece.count = cf_smaller(bytes / from_size, work->count - first);
    piece.to = (char *)work->to + distance(work, true, first);
    piece.first = (const char *)work->first + distance(work, false, first);
    if (work->own_index >= 0)
        piece.own = (const char *)work->own + first * from_size;
    queue->flight[(queue->tickets + 1) % CF_COUNT_OF(queue->flight)] = piece;

    piece.to = cf_queue_seen_by_gpu(queue, piece.to);
    piece.first = cf_queue_seen_by_gpu(queue, piece.first);
    piece.own = cf_queue_seen_by_gpu(queue, piece.own);
    put(queue, &piece);
    return piece.count;
}

void cf_queue_pulse(struct cf_queue *queue)
{
    __atomic_store_n(&queue->relay->pulse, queue->relay->pulse + 1, __ATOMIC_RELAXED);
}

void cf_queue_stop(struct cf_queue *queue)
{
    __atomic_store_n(&queue->relay->stop, 1, __ATOMIC_RELEASE);
}

bool cf_queue_is_stopped(const struct cf_queue *queue)
{
    return __atomic_load_n(&queue->relay->stop, __ATOMIC_ACQUIRE) != 0;
}
