#include "runtime/gpu/proxy.h"

#include <string.h>

#include "base/text.h"
#include "runtime/gpu/trial.h"
#include "runtime/signature.h"
#include "runtime/thread.h"

enum {
    BYTES_PER_BLOCK = 32 * 1024,
    /* No kernel can wake the thread, so it keeps looking while one may come. */
    YIELD_FOR_NS = 2000000,
    LOOK_EVERY_NS = 50000,
    SLEEP_NS = 500000000
};

/* The proxy ends its own waits. A kernel's limit is only for a proxy that has stopped. */
#define KERNEL_GRACE_NS (10 * CF_SECOND)

_Static_assert(sizeof(struct cf_request) <= sizeof(cf_relay){0}.request, "a request fits");

static uint32_t load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void wake(struct cf_proxy *proxy)
{
    cf_signal_set(&proxy->summons, cf_signal_get(&proxy->summons) + 1);
}

/* False once it is time to quit. */
static bool await_request(struct cf_proxy *proxy, uint32_t served)
{
    struct cf_wait idle = cf_wait_begin(&proxy->patience);

    while (!cf_queue_has_request(&proxy->queue) || cf_queue_is_stopped(&proxy->queue)) {
        uint32_t summons = cf_signal_get(&proxy->summons);
        bool expected = summons != served || load(&proxy->on_call);

        if (load(&proxy->quit))
            return false;
        if (cf_wait_elapsed(&idle) < YIELD_FOR_NS && cf_wait_yield(&idle, &proxy->shy))
            continue;
        cf_signal_sleep(&proxy->summons, summons + 1, expected ? LOOK_EVERY_NS : SLEEP_NS);
        if (cf_signal_get(&proxy->summons) != summons)
            idle = cf_wait_begin(&proxy->patience);
    }
    return true;
}

static void serve(struct cf_proxy *proxy)
{
    struct cf_flow *flow = proxy->flow;
    struct cf_request request;
    struct cf_finding unused;
    struct cf_errand errand;
    bool behind_error;

    memcpy(&request, proxy->queue.relay->request, sizeof request);
    behind_error = cf_proxy_find_latch(proxy, &unused);
    errand = request.module
                 ? cf_errand_of(proxy->modules, request.module, &request.call,
                                behind_error ? CF_REFUSAL_EARLIER : request.refusal, request.reason)
                 : cf_trial_errand();
    errand.patience = &proxy->patience;
    errand.queue = &proxy->queue;
    cf_queue_begin(&proxy->queue, request.blocks);
    cf_queue_pulse(&proxy->queue);
    if (cf_flow_run(flow, &errand) && !cf_verdict_is_yes(&flow->verdict) && !behind_error) {
        pthread_mutex_lock(&proxy->latch_lock);
        proxy->latch = cf_flow_finding(flow);
        pthread_mutex_unlock(&proxy->latch_lock);
    }
    cf_queue_end(&proxy->queue);
}

static void *work(void *argument)
{
    struct cf_proxy *proxy = argument;

    for (uint32_t served = 0; await_request(proxy, served); served++) {
        pthread_mutex_lock(&proxy->engine);
        serve(proxy);
        pthread_mutex_unlock(&proxy->engine);
    }
    return NULL;
}

static cf_status pin(void *memory, size_t bytes, struct cf_pin *pin)
{
    CUdeviceptr address = 0;
    CUresult result;

    if (bytes == 0)
        return CF_OK;
    result = cf_cu.host_register(memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_SUCCESS) {
        result = cf_cu.host_address(&address, memory, 0);
        *pin = (struct cf_pin){memory, (char *)(uintptr_t)address, bytes};
    }
    return cf_driver_check(result, "pin the host memory that GPU buffers pass through");
}

cf_status cf_proxy_start(struct cf_proxy *proxy, struct cf_flow *flow, const struct cf_gpu *gpu,
                         const struct cf_modules *modules, uint64_t timeout_ns)
{
    struct cf_queue *queue = &proxy->queue;
    void *relay = NULL;
    cf_status status = cf_gpu_pin(gpu, sizeof(cf_relay), &relay);

    if (status != CF_OK)
        return status;
    *proxy = (struct cf_proxy){.flow = flow,
                               .gpu = gpu,
                               .modules = modules,
                               .patience.timeout_ns = timeout_ns,
                               .queue.relay = relay};
    pthread_mutex_init(&proxy->engine, NULL);
    pthread_mutex_init(&proxy->latch_lock, NULL);
    status = pin(flow->segment.hall, cf_flow_pinned_bytes(flow), &queue->pins[0]);
    if (status == CF_OK)
        status = pin(flow->network.pool, flow->network.pool_bytes, &queue->pins[1]);
    if (status == CF_OK)
        status = pin(flow->parts, flow->table_bytes, &queue->pins[2]);
    if (status == CF_OK)
        status = pin(flow->pairwise.legs, flow->pairwise.pinned_bytes, &queue->pins[3]);
    if (status == CF_OK)
        status = cf_thread_start(&proxy->thread, "cf-proxy", work, proxy);
    proxy->running = status == CF_OK;
    return status;
}

void cf_proxy_stop(struct cf_proxy *proxy)
{
    if (!proxy->running)
        return;
    cf_queue_stop(&proxy->queue);
    __atomic_store_n(&proxy->quit, 1, __ATOMIC_RELEASE);
    wake(proxy);
    pthread_join(proxy->thread, NULL);
}

void cf_proxy_close(struct cf_proxy *proxy)
{
    if (!proxy->queue.relay)
        return;
    for (int i = 0; i < CF_PINS; i++)
        if (proxy->queue.pins[i].host)
            cf_cu.host_unregister(proxy->queue.pins[i].host);
    cf_gpu_unpin(proxy->gpu, proxy->queue.relay, sizeof(cf_relay));
    pthread_mutex_destroy(&proxy->latch_lock);
    pthread_mutex_destroy(&proxy->engine);
}

cf_relay_launch cf_proxy_prepare(const struct cf_proxy *proxy, struct cf_request *request,
                                 unsigned max_blocks)
{
    const cf_call *call = &request->call;
    size_t bytes = call->send.bytes > call->recv.bytes ? call->send.bytes : call->recv.bytes;
    uint64_t timeout_ns = proxy->patience.timeout_ns;
    cf_relay_launch launch = {
        proxy->queue.relay, timeout_ns + cf_smaller(KERNEL_GRACE_NS, UINT64_MAX - timeout_ns), {0}};

    bytes = call->legs ? call->count : bytes;
    request->blocks = request->refusal ? 1 : cf_smaller(bytes / BYTES_PER_BLOCK + 1, max_blocks);
    request->call.arguments = NULL;
    request->call.refusal = NULL;
    request->call.parts = call->parts ? proxy->flow->parts : NULL;
    request->call.legs = call->legs ? proxy->flow->pairwise.legs : NULL;
    memcpy(launch.request, request, sizeof *request);
    return launch;
}

void cf_proxy_summon(struct cf_proxy *proxy, bool captured)
{
    if (captured)
        __atomic_store_n(&proxy->on_call, 1, __ATOMIC_RELEASE);
    wake(proxy);
}

void cf_proxy_hold(struct cf_proxy *proxy)
{
    if (proxy->running)
        pthread_mutex_lock(&proxy->engine);
}

void cf_proxy_let_go(struct cf_proxy *proxy)
{
    if (proxy->running)
        pthread_mutex_unlock(&proxy->engine);
}

bool cf_proxy_find_latch(struct cf_proxy *proxy, struct cf_finding *finding)
{
    bool latched;

    if (!proxy->queue.relay)
        return false;
    pthread_mutex_lock(&proxy->latch_lock);
    latched = proxy->latch.call != 0;
    if (latched)
        *finding = proxy->latch;
    pthread_mutex_unlock(&proxy->latch_lock);
    return latched;
}

void cf_proxy_clear(struct cf_proxy *proxy)
{
    if (!proxy->queue.relay)
        return;
    pthread_mutex_lock(&proxy->latch_lock);
    proxy->latch.call = 0;
    pthread_mutex_unlock(&proxy->latch_lock);
}
