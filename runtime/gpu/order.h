/*
 * Keeps a communicator's calls in the order issued, across streams and graph launches, since they
 * share one scratch and one epoch.
 *
 * One event always stands for the latest call. An eager call waits for it if need be, and records
 * it. A graph gets one node that waits for it before its first call, and one that records it after
 * its last, off the path of the captured work.
 */
#ifndef CF_RUNTIME_ORDER_H
#define CF_RUNTIME_ORDER_H

#include <stdbool.h>

#include "runtime/gpu/driver.h"

/* How many captures may be open at once. Beyond that the oldest is forgotten. */
#define CF_CAPTURES_MAX 16

struct cf_capture {
    cuuint64_t id;
    CUgraph graph;
    CUgraphNode last_call;
    CUgraphNode record;
};

struct cf_order {
    CUevent latest;
    unsigned long long stream_id; /* of the last eager call; a handle could be reused */
    bool queued;                  /* an eager call, since the event was last seen complete */
    size_t capture_count;
    struct cf_capture captures[CF_CAPTURES_MAX];
};

cf_status cf_order_open(struct cf_order *order);
void cf_order_close(struct cf_order *order);

/* Launch one kernel between these two. `capture` is set to NULL for an eager call. */
cf_status cf_order_before(struct cf_order *order, CUstream stream, struct cf_capture **capture);
cf_status cf_order_after(struct cf_order *order, CUstream stream, struct cf_capture *capture);

/* False if all calls are known to have ended, without asking the driver. */
static inline bool cf_order_may_be_busy(const struct cf_order *order)
{
    return order->queued || order->capture_count > 0;
}

/* CUDA_ERROR_NOT_READY until they have. */
CUresult cf_order_query(struct cf_order *order);

#endif
