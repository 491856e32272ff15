#include "runtime/gpu/trial.h"

#include "runtime/host/steps.h"

static uint64_t pattern_of(int rank)
{
    return UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)(rank + 1);
}

/* By the kernel, even where both ends are host memory. */
static bool move_word(struct cf_flow *flow, void *to, const void *from)
{
    cf_combine copy = {.to = to, .first = from, .count = sizeof(uint64_t), .own_index = -1};

    cf_queue_issue(flow->queue, &copy, 0);
    return cf_flow_settle(flow);
}

static void run(const cf_call *call, cf_flow *flow)
{
    const cf_shape *shape = &flow->shape;
    uint64_t *word = (uint64_t *)cf_flow_next_note(flow);

    (void)call;
    *word = pattern_of(shape->rank);
    if (!move_word(flow, cf_flow_outgoing(flow), word) || !cf_flow_meet(flow))
        return;
    for (int local_rank = 0; local_rank < shape->local_ranks; local_rank++) {
        int rank = cf_flow_member(flow, local_rank);

        *word = 0;
        if (!move_word(flow, word, cf_flow_incoming(flow, local_rank)))
            return;
        if (*word != pattern_of(rank))
            cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_DRIVER, shape->rank, rank));
    }
}

struct cf_errand cf_trial_errand(void)
{
    static const cf_call call = {.size = sizeof call, .memory = CF_MEMORY_GPU};
    static const size_t switch_points[CF_SWITCH_POINTS];

    return (struct cf_errand){
        .call = &call, .reason = "", .run = run, .switch_points = switch_points};
}
