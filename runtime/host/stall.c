/* Waiting in a call. It spins, then yields, then sleeps, so ranks may outnumber the cores. */
#include <time.h>

#include "base/text.h"
#include "runtime/host/steps.h"

enum {
    SPINS = 64,
    YIELD_FOR_NS = 200000,
    /* A sleep that something may have to cut short, which cannot wake it. */
    NAP_NS = 20000,
    LONG_NAP_NS = 1000000,
    PROGRESS_EVERY_NS = 200000,
    ALARM_EVERY_NS = 20000000,
    LOOK_OUT_NS = 100000000,
    /* A peer that has hung up has usually said why, and the word is on its way. */
    LOST_GRACE_NS = 500000000,
    /* A shorter wait is no excuse for keeping others waiting. */
    HELD_UP_NS = 100000000,
    /* For the blamed rank to pass the blame on, wherever it is. */
    BLAME_SETTLES_NS = 500000000
};

/* The rank's own GPU may be taking turns with others, and gets its commands done after an alarm. */
#define GPU_GRACE_NS (10 * CF_SECOND)

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool cf_flow_fail(struct cf_flow *flow, uint64_t cause)
{
    if (cause)
        cf_alarm_break(cf_flow_alarm(flow), cause);
    if (!flow->failed_call)
        __atomic_store_n(&flow->failed_call, flow->call->legs ? CF_PAIRWISE : flow->calls,
                         __ATOMIC_RELEASE);
    return false;
}

bool cf_flow_fail_op(struct cf_flow *flow, const char *rule)
{
    cf_log(CF_LOG_ERROR, "the op %s aborts the communicator: %s", flow->call->op->name, rule);
    return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_ABORTED, flow->layout->rank, 0));
}

static bool may_wait_for_gpu(struct cf_flow *flow, struct cf_stall *stall)
{
    int rank = flow->layout->rank;

    if (__atomic_load_n(&cf_flow_alarm(flow)->broken, __ATOMIC_RELAXED))
        cf_wait_shorten(&stall->wait, GPU_GRACE_NS);
    if (!cf_queue_is_stopped(flow->queue) && cf_wait_left(&stall->wait) > 0)
        return true;
    cf_queue_stop(flow->queue);
    return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_DRIVER, rank, rank));
}

/* Two ranks that wait for each other are the ends of a cut link, and there the blame stays. */
static void pass_blame(struct cf_flow *flow, int peer)
{
    struct cf_alarm *alarm = cf_flow_alarm(flow);
    uint64_t blame = __atomic_load_n(&alarm->blame, __ATOMIC_RELAXED);
    int rank = flow->layout->rank;

    if (blame && cf_alarm_rank(blame) == rank && cf_alarm_origin(blame) != peer && peer != rank)
        cf_alarm_raise_blame(alarm, cf_alarm_blame(cf_alarm_hops(blame) + 1, rank, peer));
}

/* The timeout that the blame comes to. `peer` is whom this rank waits for, or itself for nobody. */
static uint64_t settle_blame(struct cf_flow *flow, int peer)
{
    const struct cf_alarm *alarm = cf_flow_alarm(flow);
    struct cf_patience patience = {BLAME_SETTLES_NS, flow->patience->progress,
                                   flow->patience->context, &alarm->broken};
    struct cf_wait wait = cf_wait_begin(&patience);
    uint64_t blame = 0;

    do {
        uint64_t before = blame;

        pass_blame(flow, peer);
        blame = __atomic_load_n(&alarm->blame, __ATOMIC_RELAXED);
        if (blame != before)
            wait = cf_wait_begin(&patience);
    } while (cf_wait_pause(&wait));
    return cf_alarm_cause(CF_ERROR_TIMEOUT, cf_alarm_origin(blame), cf_alarm_rank(blame));
}

bool cf_flow_may_begin(struct cf_flow *flow)
{
    const struct cf_alarm *alarm = cf_flow_alarm(flow);

    if (__atomic_load_n(&alarm->broken, __ATOMIC_RELAXED))
        return cf_flow_fail(flow, 0);
    /* Some rank has given up already, so this one is too late. */
    if (__atomic_load_n(&alarm->blame, __ATOMIC_RELAXED))
        return cf_flow_fail(flow, settle_blame(flow, flow->layout->rank));
    return true;
}

static bool time_out(struct cf_flow *flow, int peer)
{
    cf_alarm_raise_blame(cf_flow_alarm(flow), cf_alarm_blame(1, flow->layout->rank, peer));
    return cf_flow_fail(flow, settle_blame(flow, peer));
}

static bool may_wait_for_peer(struct cf_flow *flow, struct cf_stall *stall)
{
    const struct cf_alarm *alarm = cf_flow_alarm(flow);
    uint64_t departure = __atomic_load_n(&alarm->departed, __ATOMIC_ACQUIRE);
    const char *lost = stall->link ? stall->link->lost : stall->lost;

    if (__atomic_load_n(&alarm->broken, __ATOMIC_ACQUIRE))
        return cf_flow_fail(flow, 0);
    /* No alarm for this: slower ranks can still finish the calls that it did make. */
    if (departure && departure >> CF_RANK_BITS <= flow->calls) {
        __atomic_store_n(&flow->departure, departure, __ATOMIC_RELAXED);
        return cf_flow_fail(flow, 0);
    }
    if (lost)
        cf_wait_shorten(&stall->wait, LOST_GRACE_NS);
    if (__atomic_load_n(&alarm->blame, __ATOMIC_RELAXED) &&
        cf_wait_elapsed(&stall->wait) >= HELD_UP_NS)
        pass_blame(flow, stall->peer);
    if (cf_wait_left(&stall->wait) > 0)
        return true;
    if (!lost)
        return time_out(flow, stall->peer);
    /* Who else has left means nothing to a pair. */
    if (stall->lost && (flow->layout->node_of[stall->peer] == flow->layout->node ||
                        (departure && cf_alarm_rank(departure) == stall->peer)))
        return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_PEER, stall->peer, stall->peer));
    /* It was thought to have finished this call, or its node's other ranks have given up on it. */
    if (departure && !stall->lost)
        return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_PEER, cf_alarm_rank(departure),
                                                 cf_alarm_rank(departure)));
    cf_log(CF_LOG_WARN, "rank %d lost its link to rank %d: %s", flow->layout->rank, stall->peer,
           lost);
    return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_PEER, flow->layout->rank, stall->peer));
}

static void doze(struct cf_flow *flow, const struct cf_stall *stall)
{
    uint64_t ns = flow->patience->progress ? PROGRESS_EVERY_NS : ALARM_EVERY_NS;
    uint64_t nap = cf_smaller(NAP_NS + cf_wait_elapsed(&stall->wait) / 16, LONG_NAP_NS);
    bool flushed = cf_network_is_flushed(&flow->network);

    if (flow->chores_done != flow->chores_put)
        ns = nap;
    if (stall->far_count > 0 && !stall->lost)
        cf_switchboard_sleep(flow->pairwise.board, flow->pairwise.far_peers, stall->far_count,
                             stall->signal ? nap : ns);
    else if (stall->signal)
        cf_signal_sleep(stall->signal, stall->value, flushed ? ns : nap);
    else if (stall->link && !stall->link->lost)
        cf_network_sleep(&flow->network, ns);
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
}

bool cf_flow_stall(struct cf_flow *flow, struct cf_stall *stall)
{
    /* Polling may be a system call, and then no cheaper than yielding. */
    unsigned spins = flow->network.link_count > 0 || stall->far_count > 0 ? 1 : SPINS;

    if (stall->tries < spins) {
        relax();
    } else {
        if (stall->tries == spins) {
            stall->wait = cf_wait_begin(flow->patience);
            if (stall->peer == CF_OWN_GPU)
                cf_wait_extend(&stall->wait, GPU_GRACE_NS);
        }
        if (!(stall->peer == CF_OWN_GPU ? may_wait_for_gpu : may_wait_for_peer)(flow, stall))
            return false;
        if (!cf_wait_make_progress(&stall->wait, YIELD_FOR_NS) ||
            !cf_wait_yield(&stall->wait, &flow->shy))
            doze(flow, stall);
    }
    stall->tries += stall->tries <= spins;
    if (flow->queue) {
        cf_queue_pulse(flow->queue);
        cf_flow_do_chores(flow);
    }
    cf_network_poll(&flow->network);
    return true;
}

bool cf_stall_is_due_to_look(struct cf_stall *stall)
{
    if (stall->tries <= SPINS || cf_wait_elapsed(&stall->wait) < stall->next_look + LOOK_OUT_NS)
        return false;
    stall->next_look = cf_wait_elapsed(&stall->wait);
    return true;
}

/* The lookout comes first: a rank that has finished this call may well be in another. */
static bool must_withdraw(const struct cf_flow *flow, struct cf_stall *stall)
{
    return cf_stall_is_due_to_look(stall) &&
           flow->lookout.sees_other_call(flow->lookout.context, NULL) &&
           !cf_signal_has_reached(stall->signal, stall->value);
}

bool cf_flow_await(struct cf_flow *flow, struct cf_stall *stall)
{
    bool looks_out = stall->is_for_post && flow->lookout.sees_other_call;

    while (!cf_signal_has_reached(stall->signal, stall->value)) {
        flow->withdrawn = looks_out && must_withdraw(flow, stall);
        if (flow->withdrawn || !cf_flow_stall(flow, stall))
            return false;
    }
    return true;
}

bool cf_flow_flush(struct cf_flow *flow)
{
    const struct cf_network *network = &flow->network;
    struct cf_stall stall = {0};

    while (!cf_network_is_flushed(network)) {
        stall.link = NULL;
        for (int i = 0; i < network->link_count; i++)
            if (!network->links[i].lost && network->links[i].freed < network->links[i].posted)
                stall.link = &network->links[i];
        stall.peer = (stall.link ? stall.link : network->links)->peer;
        if (!cf_flow_stall(flow, &stall))
            return false;
    }
    return true;
}
