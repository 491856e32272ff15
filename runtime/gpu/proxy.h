/*
 * The thread that runs calls on GPU memory through the host's engine. A relay kernel brings it each
 * call when the stream gets there, so it needs no word of graph launches. It calls no CUDA
 * function, which could wait for the very kernel that waits for it.
 */
#ifndef CF_RUNTIME_GPU_PROXY_H
#define CF_RUNTIME_GPU_PROXY_H

#include <pthread.h>

#include "runtime/host/flow.h"
#include "runtime/modules.h"

/* What a launch holds for the proxy. Pointers to the caller's own memory are left out. */
struct cf_request {
    cf_call call;
    const struct cf_module *module; /* NULL for the test at init */
    uint32_t refusal;
    uint32_t blocks;
    char reason[CF_REASON_BYTES];
};

struct cf_proxy {
    struct cf_flow *flow;
    const struct cf_gpu *gpu;
    const struct cf_modules *modules;
    struct cf_patience patience;
    struct cf_queue queue;

    bool running;
    pthread_t thread;
    pthread_mutex_t engine;   /* held by whoever runs the flow */
    struct cf_signal summons; /* counts eager launches, so that an idle proxy can sleep */
    uint32_t on_call;         /* there are graphs, which may be launched at any time */
    uint32_t quit;
    unsigned shy; /* for cf_wait_yield */

    pthread_mutex_t latch_lock;
    struct cf_finding latch; /* until it is cleared */
};

/* These two need cf_gpu_enter. cf_proxy_close, after cf_proxy_stop, undoes as much as was done. */
cf_status cf_proxy_start(struct cf_proxy *proxy, struct cf_flow *flow, const struct cf_gpu *gpu,
                         const struct cf_modules *modules, uint64_t timeout_ns);
void cf_proxy_close(struct cf_proxy *proxy);

/* Ends the thread, and with it any kernel that is running or still to come. */
void cf_proxy_stop(struct cf_proxy *proxy);

/* The parameter of the kernel for a request, of which this sets the blocks. */
cf_relay_launch cf_proxy_prepare(const struct cf_proxy *proxy, struct cf_request *request,
                                 unsigned max_blocks);

/* After each launch, or its capture. */
void cf_proxy_summon(struct cf_proxy *proxy, bool captured);

/* The rest do nothing where there is no proxy. */

/* Round a blocking call: the thread may still be finishing the last one that it served. */
void cf_proxy_hold(struct cf_proxy *proxy);
void cf_proxy_let_go(struct cf_proxy *proxy);

bool cf_proxy_find_latch(struct cf_proxy *proxy, struct cf_finding *finding);
void cf_proxy_clear(struct cf_proxy *proxy);

#endif
