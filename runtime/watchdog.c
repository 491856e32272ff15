#include "runtime/watchdog.h"

#include <errno.h>

#include "base/log.h"
#include "runtime/thread.h"

enum {
    LOOK_EVERY_NS = 100000000,
    /* A signature goes to all ranks at once, but the GPU may take turns in the midst of that. */
    LONG_GONE_LOOKS = 6,
    /* Each rank watches that many living ones after it, so a crowded node costs no more. */
    WATCHED = CF_MAX_RANKS
};

static struct cf_life *life_of(const struct cf_watchdog *watchdog, int local_rank)
{
    return &watchdog->flow->segment.hall->desks[local_rank].life;
}

static bool take_hold(struct cf_life *life)
{
    pthread_mutexattr_t robust;
    bool held;

    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    held = pthread_mutex_init(&life->mutex, &robust) == 0 && pthread_mutex_lock(&life->mutex) == 0;
    pthread_mutexattr_destroy(&robust);
    if (held)
        __atomic_store_n(&life->state, CF_LIFE_HELD, __ATOMIC_RELEASE);
    else
        cf_log(CF_LOG_INFO, "no robust mutexes: only the timeout will notice if this rank dies");
    return held;
}

static bool is_gone(struct cf_life *life)
{
    uint32_t state = __atomic_load_n(&life->state, __ATOMIC_ACQUIRE);
    int result = state == CF_LIFE_HELD ? pthread_mutex_trylock(&life->mutex) : EBUSY;

    if (result == EBUSY)
        return state == CF_LIFE_GONE;
    __atomic_store_n(&life->state, CF_LIFE_GONE, __ATOMIC_RELEASE);
    if (result == 0 || result == EOWNERDEAD)
        pthread_mutex_unlock(&life->mutex);
    return true;
}

static void tell_kernels(struct cf_watchdog *watchdog, int peer)
{
    __atomic_store_n(&watchdog->report->gone[peer], 1, __ATOMIC_RELEASE);
    if (watchdog->looks_since_gone == 0)
        watchdog->first_gone = peer;
    if (peer != watchdog->first_gone)
        return;
    if (watchdog->looks_since_gone < LONG_GONE_LOOKS)
        watchdog->looks_since_gone++;
    if (watchdog->looks_since_gone == LONG_GONE_LOOKS)
        __atomic_store_n(&watchdog->report->long_gone, (uint64_t)peer + 1, __ATOMIC_RELEASE);
}

static void look(struct cf_watchdog *watchdog)
{
    const struct cf_layout *layout = watchdog->flow->layout;

    for (int distance = 1, living = 0; distance < layout->local_ranks && living < WATCHED;
         distance++) {
        int peer = (layout->local_rank + distance) % layout->local_ranks;
        struct cf_life *life = life_of(watchdog, peer);

        if (!is_gone(life)) {
            living++;
            continue;
        }
        cf_alarm_depart(cf_flow_alarm(watchdog->flow),
                        cf_alarm_departure(cf_layout_member(layout, layout->node, peer),
                                           __atomic_load_n(&life->finished, __ATOMIC_ACQUIRE) + 1));
        if (watchdog->report)
            tell_kernels(watchdog, peer);
    }
}

static void *keep_watch(void *argument)
{
    struct cf_watchdog *watchdog = argument;
    struct cf_life *own = life_of(watchdog, watchdog->flow->layout->local_rank);
    bool held = take_hold(own);

    cf_signal_set(&watchdog->started, 1);
    while (!cf_signal_has_reached(&watchdog->quit, 1)) {
        look(watchdog);
        cf_signal_sleep(&watchdog->quit, 1, LOOK_EVERY_NS);
    }
    __atomic_store_n(&own->state, CF_LIFE_GONE, __ATOMIC_RELEASE);
    if (held)
        pthread_mutex_unlock(&own->mutex);
    return NULL;
}

cf_status cf_watchdog_start(struct cf_watchdog *watchdog, const struct cf_flow *flow,
                            cf_report *report)
{
    cf_status status;

    *watchdog = (struct cf_watchdog){.flow = flow, .report = report};
    if (flow->layout->local_ranks == 1)
        return CF_OK;
    status = cf_thread_start(&watchdog->thread, "cf-watchdog", keep_watch, watchdog);
    watchdog->running = status == CF_OK;
    while (watchdog->running && !cf_signal_has_reached(&watchdog->started, 1))
        cf_signal_sleep(&watchdog->started, 1, LOOK_EVERY_NS);
    return status;
}

void cf_watchdog_stop(struct cf_watchdog *watchdog)
{
    if (!watchdog->running)
        return;
    cf_signal_set(&watchdog->quit, 1);
    pthread_join(watchdog->thread, NULL);
    watchdog->running = false;
}
