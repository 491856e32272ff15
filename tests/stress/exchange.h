/*
 * Random messages between the ranks of a circle, and a model of every byte of their buffers.
 *
 * The messages have one order, and each rank cuts its share of them into groups. No such cut can
 * deadlock. Every rank draws the cuts and faults of all, and so knows which messages will arrive.
 */
#ifndef CF_TESTS_STRESS_EXCHANGE_H
#define CF_TESTS_STRESS_EXCHANGE_H

#include "tests/stress/circle.h"

/* What a rank does to get its group refused. */
enum group_flaw {
    SOUND,
    GIVES_REASON,
    HAS_BAD_TYPE,
    HAS_NULL_BUFFER,
    HAS_ODD_ADDRESS,
    HAS_HUGE_COUNT,
    HAS_BAD_PEER,
    HAS_LONE_RECEIVE,
    GROUP_FLAWS
};

/* This rank's end of a message. */
struct post {
    cf_transfer transfer;
    uint64_t seed;
    bool arrives;
};

struct group {
    size_t end; /* of its posts */
    enum group_flaw flaw;
    statuses wanted;
};

/* The rank's sends lie in the first buffer, and its receives in the second. */
struct exchange {
    const struct circle *circle;
    long number;
    cf_memory memory;
    struct post *posts;
    size_t post_count;
    struct group *groups;
    size_t group_count;
    char *buffers[2];
    size_t bytes[2]; /* with the guards round each message */
};

/* What is settled of a step before its details are drawn. */
struct wishes {
    long number;
    cf_memory memory;
    bool large;
    statuses fault;       /* none, a mismatch or a refusal; an exchange may have more or fewer */
    bool by_memory;       /* the mismatch is in one rank's kind of memory */
    char *(*room)[SIDES]; /* for GPU memory, then for host memory; it moves on */
};

/* Enters its calls in the circle. Free `posts` and `groups`. */
void exchange_draw(struct exchange *exchange, struct circle *circle, uint64_t *common,
                   const struct wishes *wishes);

void exchange_load(const struct exchange *exchange);
cf_status exchange_call(const struct exchange *exchange, size_t group, uint64_t *own);
void exchange_verify(const struct exchange *exchange);

#endif
