/*
 * What ends the waits of a node's ranks. It lies in their shared memory, any thread may raise it,
 * and the sentry carries it between nodes.
 */
#ifndef CF_RUNTIME_ALARM_H
#define CF_RUNTIME_ALARM_H

#include <stdbool.h>
#include <stdint.h>

#include <collforge/status.h>

#define CF_RANK_BITS 24
#define CF_MAX_JOB_RANKS (1 << CF_RANK_BITS)

struct cf_alarm {
    uint64_t broken;   /* from cf_alarm_cause, or 0. The first one stays. */
    uint64_t departed; /* from cf_alarm_departure, or 0. The first of the lowest call stays. */
    uint64_t blame;    /* from cf_alarm_blame, or 0. The highest stays. */
};

/*
 * CF_ERROR_ABORTED: `origin` aborted. CF_ERROR_TIMEOUT: it gave up on `awaited`. CF_ERROR_PEER: it
 * lost its connection to `awaited`, or died if the two are one. CF_ERROR_DRIVER: its GPU stopped
 * serving a call.
 */
static inline uint64_t cf_alarm_cause(cf_status status, int origin, int awaited)
{
    return ((uint64_t)status << CF_RANK_BITS | (uint64_t)origin) << CF_RANK_BITS |
           (uint64_t)awaited;
}

/* `rank` has left or died; `call`, from 1, is the first that it will not finish. */
static inline uint64_t cf_alarm_departure(int rank, uint64_t call)
{
    uint64_t last = UINT64_MAX >> CF_RANK_BITS;

    return (call < last ? call : last) << CF_RANK_BITS | (uint64_t)rank;
}

/* The awaited rank of a cause, or the rank of a departure. */
static inline int cf_alarm_rank(uint64_t word)
{
    return (int)(word % CF_MAX_JOB_RANKS);
}

static inline int cf_alarm_origin(uint64_t cause)
{
    return cf_alarm_rank(cause >> CF_RANK_BITS);
}

static inline cf_status cf_alarm_status(uint64_t cause)
{
    return (cf_status)(cause >> 2 * CF_RANK_BITS);
}

/*
 * A rank whose time is up may be waiting for a live one, which waits for another in turn. So it
 * first blames its peer, and each rank that is blamed while it waits passes that on, one hop
 * further. Where that ends is the cause of the timeout. Ranks may wait in a ring, hence the limit.
 */
#define CF_BLAME_HOPS_MAX 40

static inline uint64_t cf_alarm_blame(unsigned hops, int origin, int awaited)
{
    return ((uint64_t)hops << CF_RANK_BITS | (uint64_t)origin) << CF_RANK_BITS | (uint64_t)awaited;
}

/* From 1. The two ranks are read as in a cause. */
static inline unsigned cf_alarm_hops(uint64_t blame)
{
    return (unsigned)(blame >> 2 * CF_RANK_BITS);
}

static inline void cf_alarm_raise_blame(struct cf_alarm *alarm, uint64_t blame)
{
    uint64_t seen = __atomic_load_n(&alarm->blame, __ATOMIC_RELAXED);

    while (blame > seen && cf_alarm_hops(blame) <= CF_BLAME_HOPS_MAX &&
           !__atomic_compare_exchange_n(&alarm->blame, &seen, blame, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        ;
}

static inline void cf_alarm_break(struct cf_alarm *alarm, uint64_t cause)
{
    uint64_t none = 0;

    __atomic_compare_exchange_n(&alarm->broken, &none, cause, false, __ATOMIC_ACQ_REL,
                                __ATOMIC_ACQUIRE);
}

static inline void cf_alarm_depart(struct cf_alarm *alarm, uint64_t departure)
{
    uint64_t seen = __atomic_load_n(&alarm->departed, __ATOMIC_ACQUIRE);

    while ((seen == 0 || departure >> CF_RANK_BITS < seen >> CF_RANK_BITS) &&
           !__atomic_compare_exchange_n(&alarm->departed, &seen, departure, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
        ;
}

#endif
