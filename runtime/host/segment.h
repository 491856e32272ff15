/*
 * A node's shared memory. It has no name, so it takes nothing of /dev/shm, only those who are
 * handed its descriptor can map it, and it goes when its last rank does, however that ends.
 */
#ifndef CF_RUNTIME_HOST_SEGMENT_H
#define CF_RUNTIME_HOST_SEGMENT_H

#include <pthread.h>

#include "runtime/alarm.h"
#include "runtime/host/signal.h"
#include "runtime/net/network.h"
#include "runtime/verdict.h"

/* Two cache lines of 64 bytes, since processors fetch them in pairs. */
#define CF_APART _Alignas(128)

#define CF_NOTE_BYTES ((size_t)16 * 1024)

/* What a rank brings to a call. The start of a note shares the signal's cache line. */
struct cf_post {
    CF_APART struct cf_signal call;
    struct cf_signature signature;
    _Alignas(16) char note[CF_NOTE_BYTES];
};

enum {
    CF_LIFE_UNKNOWN,
    CF_LIFE_HELD,
    CF_LIFE_GONE
};

/* See runtime/watchdog.h. The mutex comes last, as its size differs between processors. */
struct cf_life {
    CF_APART uint64_t finished; /* the engine's calls that the rank has seen through */
    uint32_t state;
    CF_APART pthread_mutex_t mutex;
};

struct cf_desk {
    struct cf_life life;
    /* Calls alternate. A peer can be one call ahead but not two, as it needs this rank's post. */
    struct cf_post post[2];
    CF_APART struct cf_signal barriers;
    /* The messages of the rank's ring. Who fills and who empties it depends on the call. */
    CF_APART struct cf_signal filled;
    uint32_t length[CF_SLOTS];
    CF_APART struct cf_signal emptied;
    CF_APART struct cf_signal bell; /* rung by any peer that has written to its line to this rank */
};

/* The start of the segment. */
struct cf_hall {
    CF_APART struct cf_alarm alarm;
    /* What the node's first rank has heard from the other nodes. */
    CF_APART struct cf_signal decided;
    struct cf_verdict verdict;
    _Alignas(16) char result[CF_NOTE_BYTES];
    CF_APART char sum[2 * CF_NOTE_BYTES]; /* that rank's own */
    struct cf_desk desks[];
};

struct cf_segment {
    struct cf_hall *hall;
    size_t bytes;
};

/* Collective over the node. The memory starts as zeros. Close it whatever this returns. */
cf_status cf_segment_open(struct cf_segment *segment, struct cf_bootstrap *node, cf_status own,
                          size_t bytes);
void cf_segment_close(struct cf_segment *segment);

/* Zeroed pages of this process alone, which a device may pin; NULL if there are none. */
void *cf_map_pinnable(size_t bytes);

#endif
