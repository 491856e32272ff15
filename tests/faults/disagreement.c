/* Calls that the victim makes differently or refuses. The communicator works again after each. */
#include <string.h>

#include "tests/faults/table.h"

enum twist {
    OP,
    COUNT_UP,
    COUNT_DOWN,
    TYPE,
    REDUCTION,
    ROOT,
    MEMORY,
    PART,
    NO_BUFFER,
    NO_ROOT,
    OWN_REASON
};

struct quarrel {
    enum twist twist;
    enum cf_collective collective;
    size_t count;
    const char *text;
    const char *other_text;
};

static void twist(const struct player *player, enum twist how, struct order *order)
{
    static int32_t on_host[2][SMALL];
    struct cf_workload *load = &order->load;

    switch (how) {
    case OP:
        load->collective = CF_GATHER;
        break;
    case COUNT_UP:
        load->count = LARGE;
        break;
    case COUNT_DOWN:
    case PART:
        load->count = SMALL;
        break;
    case TYPE:
        load->data.dtype = CF_U32;
        break;
    case REDUCTION:
        load->redop = CF_MAX;
        break;
    case ROOT:
        load->root = player->rank;
        break;
    case MEMORY:
        load->memory = load->memory == CF_MEMORY_HOST ? CF_MEMORY_GPU : CF_MEMORY_HOST;
        load->send = (char *)on_host[0];
        load->recv = (char *)on_host[1];
        break;
    case NO_BUFFER:
        load->send = NULL;
        break;
    case NO_ROOT:
        load->root = -1;
        break;
    case OWN_REASON:
        order->refusal = "my tensor is sparse";
        break;
    }
}

static void quarrel(struct player *player, const struct quarrel *row, cf_status wanted)
{
    static const size_t counts[MAX_PLAYERS] = {MEDIUM, MEDIUM, MEDIUM, MEDIUM, MEDIUM, MEDIUM};
    struct order order = player_order(player, row->collective, row->count);

    order.counts = row->twist == PART ? counts : NULL;
    if (player->is_victim)
        twist(player, row->twist, &order);
    player_prepare(player, &order);
    player_barrier(player);
    player_mark(player, cf_now());
    player_expect(player, player_call(player, &order), wanted, row->text);
    CHECK(player, strstr(cf_comm_error(player->comm), row->other_text), "\"%s\" is not in: %s",
          row->other_text, cf_comm_error(player->comm));
    player_verify_untouched(player, &order);
    player_call_well(player, row->collective, SMALL);
}

void mismatch(struct player *player)
{
    static const struct quarrel rows[] = {
        {OP, CF_ALLREDUCE, MEDIUM, "called allreduce", "called gather"},
        {COUNT_UP, CF_ALLREDUCE, SMALL, "count 301", "count 700001"},
        {COUNT_DOWN, CF_ALLREDUCE, LARGE, "count 700001", "count 301"},
        {TYPE, CF_GATHER, SMALL, "type i32", "type u32"},
        {REDUCTION, CF_ALLREDUCE, SMALL, "reduction sum", "reduction max"},
        {ROOT, CF_SCATTER, MEDIUM, "root 0, but", "every rank must make the same call"},
        {PART, CF_SCATTER, MEDIUM, "scatterv with count 301", "has count 20011"},
        {MEMORY, CF_ALLREDUCE, SMALL, "GPU memory", "host memory"},
    };

    player_join(player);
    for (size_t i = 0; i < CF_COUNT_OF(rows); i++) {
        bool has_no_gpu = rows[i].twist == MEMORY && player->test->mode == HOST;

        if (has_no_gpu)
            quarrel(player, &(struct quarrel){MEMORY, CF_ALLREDUCE, SMALL, "host memory only", ""},
                    CF_ERROR_REFUSED);
        else
            quarrel(player, &rows[i], CF_ERROR_MISMATCH);
    }
}

void refusal(struct player *player)
{
    static const struct quarrel rows[] = {
        {NO_BUFFER, CF_ALLREDUCE, LARGE, "send is NULL", "refuse"},
        {NO_ROOT, CF_GATHER, SMALL, "the root is -1", "refuse"},
        {OWN_REASON, CF_SCATTER, MEDIUM, "my tensor is sparse", "refuse"},
    };

    player_join(player);
    for (size_t i = 0; i < CF_COUNT_OF(rows); i++)
        quarrel(player, &rows[i], CF_ERROR_REFUSED);
}
