/*
 * Each rank sends rank 0 a vote, and gets its verdict. The reason why a node lacks InfiniBand stays
 * with the rank that found it, which is the one to warn or to fail the others.
 */
#include "runtime/net/choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define NOBODY (-1)
#define SLOWER "all nodes use TCP, which is slower (COLLFORGE_TRANSPORT=tcp silences this)"

enum finding {
    NOT_PROBED,
    HAS_IB,
    LACKS_IB
};

struct vote {
    uint8_t wish;               /* enum cf_transport_choice */
    uint8_t finding;            /* enum finding */
    char fabric[CF_FABRIC_MAX]; /* with HAS_IB */
};

/* The lowest rank of each kind, or NOBODY. */
struct tally {
    int wants_ib;
    int wants_tcp;
    int has;
    int lacks;
    int differs; /* has another fabric than `has` */
};

struct verdict {
    int32_t use_ib;
    int32_t complainant; /* the rank that must say why it lacks InfiniBand, or NOBODY */
    int32_t wants_ib;
};

struct name {
    char text[CF_MESSAGE_MAX];
};

static struct name name_of(const struct cf_job *job, int rank)
{
    struct name name = {""};

    cf_layout_name(job->layout, rank, name.text);
    return name;
}

/* With LACKS_IB, `reason` gets why. It holds CF_MESSAGE_MAX bytes. */
static cf_status make_vote(const struct cf_job *job, const struct cf_network_plan *plan,
                           const struct cf_transport *ib, struct vote *vote, char *reason)
{
    const char *fabric = "";
    cf_status status;

    *vote = (struct vote){.wish = (uint8_t)job->settings->transport, .finding = NOT_PROBED};
    /* A rank without links needs no adapter, but it does need the code: opening is collective. */
    if (vote->wish == CF_TRANSPORT_TCP || (ib && plan->count == 0))
        return CF_OK;
    status = ib ? ib->probe(job, plan, &fabric)
                : cf_fail(CF_ERROR_UNSUPPORTED, "this Collforge package has no InfiniBand; "
                                                "install the -ib variant there");
    if (status == CF_ERROR_UNSUPPORTED) {
        vote->finding = LACKS_IB;
        cf_error_copy(reason, CF_MESSAGE_MAX);
        return CF_OK;
    }
    if (status == CF_OK) {
        vote->finding = HAS_IB;
        snprintf(vote->fabric, sizeof vote->fabric, "%s", fabric);
    }
    return status;
}

static struct tally count_votes(struct vote *votes, int ranks)
{
    struct tally tally = {NOBODY, NOBODY, NOBODY, NOBODY, NOBODY};

    for (int rank = ranks - 1; rank >= 0; rank--) {
        votes[rank].fabric[CF_FABRIC_MAX - 1] = '\0';
        if (votes[rank].wish == CF_TRANSPORT_IB)
            tally.wants_ib = rank;
        if (votes[rank].wish == CF_TRANSPORT_TCP)
            tally.wants_tcp = rank;
        if (votes[rank].finding == HAS_IB)
            tally.has = rank;
        if (votes[rank].finding == LACKS_IB)
            tally.lacks = rank;
    }
    for (int rank = ranks - 1; tally.has != NOBODY && rank > tally.has; rank--)
        if (votes[rank].finding == HAS_IB &&
            strcmp(votes[rank].fabric, votes[tally.has].fabric) != 0)
            tally.differs = rank;
    return tally;
}

static cf_status report_fabrics(const struct cf_job *job, const struct vote *votes,
                                const struct tally *tally)
{
    struct name one = name_of(job, tally->has);
    struct name other = name_of(job, tally->differs);
    char fact[CF_MESSAGE_MAX] = "";

    cf_text_append(fact, sizeof fact, "the fabrics differ: %s is on %s, and %s on %s", one.text,
                   votes[tally->has].fabric, other.text, votes[tally->differs].fabric);
    if (tally->wants_ib != NOBODY)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "COLLFORGE_TRANSPORT is ib, but %s; choose adapters of one kind with "
                       "COLLFORGE_IB_DEVICE, or unset COLLFORGE_TRANSPORT to use TCP",
                       fact);
    cf_log(CF_LOG_WARN, "%s; " SLOWER, fact);
    return CF_OK;
}

static cf_status judge(const struct cf_job *job, struct vote *votes, struct verdict *verdict)
{
    struct tally tally = count_votes(votes, job->layout->ranks);

    verdict->wants_ib = tally.wants_ib;
    if (tally.wants_ib != NOBODY && tally.wants_tcp != NOBODY) {
        struct name one = name_of(job, tally.wants_ib);
        struct name other = name_of(job, tally.wants_tcp);

        return cf_fail(CF_ERROR_MISMATCH,
                       "COLLFORGE_TRANSPORT is ib on %s but tcp on %s; set it alike on all ranks",
                       one.text, other.text);
    }
    if (tally.wants_tcp != NOBODY)
        return CF_OK;
    if (tally.lacks != NOBODY) {
        if (tally.wants_ib != NOBODY || tally.has != NOBODY)
            verdict->complainant = tally.lacks;
        return CF_OK;
    }
    if (tally.differs != NOBODY)
        return report_fabrics(job, votes, &tally);
    verdict->use_ib = tally.has != NOBODY;
    return CF_OK;
}

/* Two steps by way of rank 0, so that the traffic grows with the ranks and not their square. */
static cf_status hold_vote(const struct cf_job *job, cf_status own, const struct vote *vote,
                           struct verdict *verdict)
{
    static const int root = 0;
    struct verdict mine = {.complainant = NOBODY, .wants_ib = NOBODY};
    struct cf_exchange gather = {.mine = vote, .size = sizeof *vote, .from = &root};
    struct cf_exchange spread = {
        .mine = &mine, .all = verdict, .size = sizeof mine, .from = &root, .from_count = 1};
    struct vote *votes = NULL;
    cf_status status;

    if (job->layout->rank == root && own == CF_OK) {
        votes = calloc((size_t)job->layout->ranks, sizeof *votes);
        if (votes)
            gather = (struct cf_exchange){.mine = vote, .all = votes, .size = sizeof *vote};
        else
            own = cf_fail_memory();
    }
    status = cf_bootstrap_exchange(job->world, own, &gather);
    if (status == CF_OK)
        status =
            cf_bootstrap_exchange(job->world, votes ? judge(job, votes, &mine) : CF_OK, &spread);
    free(votes);
    return status;
}

static cf_status complain(const struct cf_job *job, const struct verdict *verdict,
                          const char *reason)
{
    struct name me = name_of(job, job->layout->rank);

    if (verdict->wants_ib != NOBODY)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "COLLFORGE_TRANSPORT is ib, but the node of %s cannot use InfiniBand: %s. "
                       "To use TCP instead, unset COLLFORGE_TRANSPORT",
                       me.text, reason);
    cf_log(CF_LOG_WARN, "the node of %s cannot use InfiniBand: %s; " SLOWER, me.text, reason);
    return CF_OK;
}

cf_status cf_transport_choose(const struct cf_job *job, const struct cf_network_plan *plan,
                              const struct cf_transport *ib, const struct cf_transport **chosen)
{
    char reason[CF_MESSAGE_MAX] = "";
    struct verdict verdict = {0};
    struct vote vote;
    cf_status status = make_vote(job, plan, ib, &vote, reason);

    status = hold_vote(job, status, &vote, &verdict);
    if (status != CF_OK)
        return status;
    if (verdict.complainant == job->layout->rank)
        status = complain(job, &verdict, reason);
    if (verdict.complainant != NOBODY)
        status = cf_bootstrap_agree(job->world, status);
    if (status != CF_OK)
        return status;
    *chosen = ib && verdict.use_ib ? ib : &cf_tcp_transport;
    if (job->layout->rank == 0)
        cf_log(CF_LOG_INFO, "transport between the %d nodes: %s%s%s", job->layout->nodes,
               (*chosen)->name, *reason ? "; no InfiniBand here: " : "", reason);
    return CF_OK;
}
