/*
 * A split is one blocking call of the parent, within which the parts are made. So it fails on all
 * ranks or none, and no rank goes on to other calls while some are still setting up their GPUs.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/communicator.h"
#include "runtime/host/steps.h"

struct choice {
    int32_t color;
    int32_t key;
    int64_t rank;
};

/* This rank's part. The parts are numbered in the order of their colors. */
struct place {
    size_t parts;
    size_t part;
    int rank;
    int ranks;
};

struct split {
    cf_comm *comm;
    struct choice own;
    struct cf_wishes wishes;
    struct cf_descent descent;
    struct cf_patience patience; /* for the parent's waits */
    uint64_t gives_up;           /* ends the part's */

    /* Each has room for all ranks. */
    struct choice *choices;
    struct cf_id *ids;
    uint64_t *statuses;

    bool has_lined_up;
    cf_status status; /* the same on all ranks */
    char message[CF_MESSAGE_MAX];
    cf_comm *part;
};

/* Collective. Each byte is 0 on all ranks but one, so a sum gives all ranks all of them. */
static bool merge(struct cf_flow *flow, void *table, size_t bytes)
{
    size_t share = flow->shape.stage_bytes / (size_t)flow->shape.lanes / 8 * 8;

    for (size_t done = 0; done < bytes; done += share) {
        char *own = (char *)table + done;
        size_t length = cf_smaller(bytes - done, share);

        cf_flow_copy(flow, cf_flow_outgoing(flow), own, length);
        if (!cf_flow_meet(flow) ||
            (flow->shape.lane == 0 &&
             !cf_flow_reduce(flow, cf_flow_outgoing(flow), 0, own, length / 8)) ||
            !cf_flow_meet(flow))
            return false;
        cf_flow_copy(flow, own, cf_flow_incoming(flow, 0), length);
    }
    /* Nothing polls the links while the parts are made. */
    return cf_flow_flush(flow);
}

/* The engine keeps why it has failed, and that is what the caller hears. */
static bool share(struct split *split, void *table, size_t bytes)
{
    if (split->status == CF_OK && !merge(&split->comm->flow, table, bytes))
        split->status = CF_ERROR_PEER;
    return split->status == CF_OK;
}

/* Collective, until it has been false once. All ranks come to hold the first rank's error. */
static bool agree(struct split *split, cf_status own)
{
    const struct cf_layout *layout = &split->comm->layout;
    size_t bytes = (size_t)layout->ranks * sizeof *split->statuses;
    _Alignas(uint64_t) char message[CF_MESSAGE_MAX] = "";
    int failed = 0;

    if (own != CF_OK)
        cf_text_append(
            message, sizeof message,
            "cannot make the part of color %d, in which ranks have their new numbers: %s",
            split->own.color, cf_last_error());
    memset(split->statuses, 0, bytes);
    split->statuses[layout->rank] = own;
    if (!share(split, split->statuses, bytes))
        return false;
    while (failed < layout->ranks && split->statuses[failed] == CF_OK)
        failed++;
    if (failed == layout->ranks)
        return true;
    if (failed != layout->rank)
        memset(message, 0, sizeof message);
    if (share(split, message, sizeof message)) {
        split->status = (cf_status)split->statuses[failed];
        snprintf(split->message, sizeof split->message, "%.*s", CF_MESSAGE_MAX - 1, message);
    }
    return false;
}

static int by_color_key_and_rank(const void *left, const void *right)
{
    const struct choice *a = left;
    const struct choice *b = right;

    if (a->color != b->color)
        return a->color < b->color ? -1 : 1;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* A rank with no color is in a part of 0 ranks. */
static struct place find_place(struct choice *choices, size_t count, const struct choice *own)
{
    struct place place = {0};

    qsort(choices, count, sizeof *choices, by_color_key_and_rank);
    for (size_t i = 0; i < count; i++) {
        if (choices[i].color == CF_NO_COLOR)
            continue;
        place.parts += i == 0 || choices[i].color != choices[i - 1].color;
        if (choices[i].rank == own->rank) {
            place.part = place.parts - 1;
            place.rank = place.ranks;
        }
        place.ranks += choices[i].color == own->color;
    }
    return place;
}

/* A part cannot tell that a rank which has yet to join it has died, but the parent can. */
static void watch_parent(void *context)
{
    struct split *split = context;
    const cf_comm_config *config = &split->wishes.config;
    const struct cf_patience *parents = &split->comm->patience;
    const struct cf_alarm *alarm = cf_flow_alarm(&split->comm->flow);

    if (parents->progress)
        parents->progress(parents->context);
    if (config->progress &&
        (config->progress != parents->progress || config->progress_context != parents->context))
        config->progress(config->progress_context);
    if (__atomic_load_n(&alarm->broken, __ATOMIC_RELAXED) ||
        __atomic_load_n(&alarm->departed, __ATOMIC_RELAXED) ||
        (config->cancel && __atomic_load_n(config->cancel, __ATOMIC_RELAXED)))
        split->gives_up = 1;
}

static cf_status line_up(void *context)
{
    struct split *split = context;

    split->has_lined_up = true;
    return agree(split, CF_OK) ? CF_OK : cf_fail(split->status, "another part has failed");
}

static void make_part(struct split *split, const struct place *place)
{
    struct cf_wishes *wishes = &split->wishes;
    uint64_t *timeout_ns = &split->patience.timeout_ns;
    cf_status status = CF_OK;

    /* A part that times out should get to say for whom it has waited. */
    *timeout_ns += cf_smaller(wishes->patience.timeout_ns, UINT64_MAX - *timeout_ns);
    split->descent = (struct cf_descent){split->comm, line_up, split};
    wishes->descent = &split->descent;
    wishes->patience =
        (struct cf_patience){wishes->patience.timeout_ns, watch_parent, split, &split->gives_up};
    if (place->ranks > 0)
        status = cf_comm_join(&split->ids[place->part], place->rank, place->ranks, wishes, CF_OK,
                              &split->part);
    if (split->has_lined_up || agree(split, status))
        agree(split, status);
    if (split->status == CF_OK)
        return;
    /* Freeing waits for a whole context, so it must be over before any thread's next kernel. */
    cf_comm_destroy(split->part);
    split->part = NULL;
    merge(&split->comm->flow, &(uint64_t){0}, sizeof(uint64_t));
}

static void run(const cf_call *call, cf_flow *flow)
{
    struct split *split = (struct split *)call->arguments;
    size_t ranks = (size_t)flow->shape.ranks;
    struct place place;
    cf_status status = CF_OK;

    split->patience = *flow->patience;
    split->patience.cancel = split->wishes.config.cancel;
    flow->patience = &split->patience;
    split->choices[split->own.rank] = split->own;
    if (!share(split, split->choices, ranks * sizeof *split->choices))
        return;
    place = find_place(split->choices, ranks, &split->own);
    if (place.ranks > 0 && place.rank == 0)
        status = cf_id_create_at(&split->wishes.settings, &split->comm->proven_address,
                                 &split->ids[place.part]);
    if (agree(split, status) && share(split, split->ids, place.parts * sizeof *split->ids))
        make_part(split, &place);
}

static void inherit(const cf_comm *comm, bool has_config, struct cf_wishes *wishes)
{
    cf_comm_config *config = &wishes->config;

    if (!has_config) {
        config->progress = comm->patience.progress;
        config->progress_context = comm->patience.context;
    }
    if (!(config->timeout > 0))
        wishes->patience.timeout_ns = comm->patience.timeout_ns;
    if (!config->host_id || !*config->host_id)
        wishes->settings.host_id = comm->host_id;
}

static cf_status prepare(struct split *split, const cf_comm_config *config, cf_comm *const *part)
{
    size_t ranks = (size_t)split->comm->layout.ranks;
    cf_status status;

    if (!part)
        return cf_fail(CF_ERROR_ARGUMENT, "part is NULL");
    if (split->own.color < 0 && split->own.color != CF_NO_COLOR)
        return cf_fail(CF_ERROR_ARGUMENT, "the color is %d: give 0 or more, or CF_NO_COLOR",
                       split->own.color);
    status = cf_wishes_read(config, &split->wishes);
    if (status != CF_OK)
        return status;
    inherit(split->comm, config != NULL, &split->wishes);
    split->choices = calloc(ranks, sizeof *split->choices);
    split->ids = calloc(ranks, sizeof *split->ids);
    split->statuses = calloc(ranks, sizeof *split->statuses);
    return split->choices && split->ids && split->statuses ? CF_OK : cf_fail_memory();
}

static cf_status call_split(struct split *split, cf_status own)
{
    static const cf_op op = {.name = "cf_comm_split"};
    struct cf_module *module = &split->comm->modules.items[CF_SPLIT_INDEX];
    char refusal[CF_MESSAGE_MAX] = "";
    cf_call call = {.size = sizeof call,
                    .op = &op,
                    .memory = CF_MEMORY_HOST,
                    .count = 1,
                    .dtype = CF_U64,
                    .redop = CF_SUM,
                    .arguments = split,
                    .refusal = own == CF_OK ? NULL : refusal};
    cf_status status;

    if (own != CF_OK)
        cf_error_copy(refusal, sizeof refusal);
    *module = (struct cf_module){&op, .run = run};
    status = cf_comm_block(split->comm, module, &call);
    if (status != CF_OK || split->status == CF_OK)
        return status;
    /* A part that gave up because of the parent knows no better than a timeout. */
    status = cf_comm_check(split->comm);
    return status != CF_OK ? status : cf_fail(split->status, "%s", split->message);
}

cf_status cf_comm_split(cf_comm *comm, int color, int key, const cf_comm_config *config,
                        cf_comm **part)
{
    struct split split = {.comm = comm, .own = {color, key, cf_comm_rank(comm)}};
    cf_status status;

    if (part)
        *part = NULL;
    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    status = cf_comm_result(comm, call_split(&split, prepare(&split, config, part)));
    free(split.statuses);
    free(split.ids);
    free(split.choices);
    if (status == CF_OK && part) {
        *part = split.part;
        return CF_OK;
    }
    cf_comm_destroy(split.part);
    return cf_fail(status, "%s", cf_comm_error(comm));
}
