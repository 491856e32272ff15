#include "runtime/pairwise/state.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

enum {
    LEGS_PER_RANK = 4,
    BOUNCE_BYTES = 2 * 1024 * 1024
};

size_t cf_pairwise_max_legs(int ranks)
{
    return ranks > CF_MAX_LEGS / LEGS_PER_RANK ? (size_t)ranks * LEGS_PER_RANK : CF_MAX_LEGS;
}

size_t cf_pairwise_shared_bytes(const struct cf_layout *layout)
{
    return (size_t)layout->local_ranks * (size_t)layout->local_ranks * sizeof(struct cf_near_line);
}

static bool map_pinned(struct cf_pairwise *pairwise, const struct cf_layout *layout)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t legs = cf_round_up(cf_pairwise_max_legs(layout->ranks) * sizeof(cf_leg), page);
    size_t bounce = layout->nodes > 1 ? cf_round_up(BOUNCE_BYTES, page) : 0;

    pairwise->legs = cf_map_pinnable(legs + bounce);
    if (!pairwise->legs)
        return false;
    pairwise->pinned_bytes = legs + bounce;
    pairwise->bounce = (char *)pairwise->legs + legs;
    pairwise->bounce_bytes = bounce;
    return true;
}

/* The system backs only the pages that calls come to touch. */
cf_status cf_pairwise_open(struct cf_pairwise *pairwise, const struct cf_layout *layout)
{
    size_t ranks = (size_t)layout->ranks;

    pairwise->far_lines = calloc(layout->nodes > 1 ? ranks : 1, sizeof *pairwise->far_lines);
    pairwise->ends = calloc(2 * ranks, sizeof *pairwise->ends);
    pairwise->far_peers = calloc(ranks, sizeof *pairwise->far_peers);
    if (!pairwise->far_lines || !pairwise->ends || !pairwise->far_peers ||
        !map_pinned(pairwise, layout))
        return cf_fail_memory();
    return CF_OK;
}

void cf_pairwise_close(struct cf_pairwise *pairwise)
{
    cf_switchboard_close(pairwise->board);
    if (pairwise->legs)
        munmap(pairwise->legs, pairwise->pinned_bytes);
    free(pairwise->far_peers);
    free(pairwise->ends);
    free(pairwise->far_lines);
}
