#include "tests/stress/circle.h"

#include <limits.h>
#include <string.h>

#include "tests/stress/stress.h"

struct choice {
    int color;
    int key;
};

void circle_of_job(struct circle *circle, struct rig *rig)
{
    *circle = (struct circle){true, (1U << rig->ranks) - 1, rig, .memory = rig_memory};
    for (int rank = 0; rank < rig->ranks; rank++)
        circle->job_ranks[rank] = rank;
}

uint64_t circle_dice(const struct circle *circle, uint64_t *common)
{
    return draw(common, SIZE_MAX) + circle->members;
}

statuses circle_enter(struct circle *circle, int rank, cf_memory memory, statuses fails,
                      bool is_flawed)
{
    statuses behind = circle->latched[rank];

    if (memory == CF_MEMORY_HOST)
        return behind ? behind : fails ? fails : ONLY(CF_OK);
    if (!behind)
        circle->latched[rank] = fails;
    /* A stream-ordered call may return before anything is known. */
    return behind | ONLY(is_flawed ? CF_ERROR_REFUSED : CF_OK);
}

void circle_expect(const struct circle *circle, long step, cf_status got, statuses wanted)
{
    char names[CF_MESSAGE_MAX] = "";

    if (wanted & ONLY(got))
        return;
    for (statuses rest = wanted; rest; rest &= rest - 1)
        cf_text_append(names, sizeof names, "%s%s", *names ? " or " : "",
                       cf_status_string((cf_status)__builtin_ctz(rest)));
    CHECK(wanted & ONLY(got), "rank %d of the ranks %#x, step %ld: wanted %s and got %s: %s",
          circle->rig->rank, circle->members, step, names, cf_status_string(got),
          got == CF_OK ? "" : cf_last_error());
}

void circle_sync(const struct circle *circle, long step)
{
    statuses latched = circle->latched[circle->rig->rank];

    circle_expect(circle, step, cf_comm_sync(circle->rig->comm), latched ? latched : ONLY(CF_OK));
}

static void draw_choices(struct choice *choices, int ranks, uint64_t *dice)
{
    static const int colors[] = {7, 0, INT_MAX, 1, 2, 3};
    static const int keys[] = {0, -1, 1, INT_MAX, INT_MIN, 2, 3, 4};
    size_t color_count = 1 + draw(dice, one_in(dice, 4) ? CF_COUNT_OF(colors) : 2);
    size_t key_count = 1 + draw(dice, CF_COUNT_OF(keys));

    for (int rank = 0; rank < ranks; rank++) {
        choices[rank].color = one_in(dice, 8) ? CF_NO_COLOR : colors[draw(dice, color_count)];
        choices[rank].key = keys[draw(dice, key_count)];
    }
}

/* Works out the part's ranks, in their order, and returns how many there are. */
static int seat_members(const struct circle *parent, const struct choice *choices,
                        struct circle *part)
{
    const struct rig *rig = parent->rig;
    int color = choices[rig->rank].color;
    int count = 0;

    for (int rank = 0; rank < rig->ranks && color != CF_NO_COLOR; rank++) {
        int place = 0;

        if (choices[rank].color != color)
            continue;
        for (int other = 0; other < rig->ranks; other++)
            place += choices[other].color == color &&
                     (choices[other].key < choices[rank].key ||
                      (choices[other].key == choices[rank].key && other < rank));
        part->job_ranks[place] = parent->job_ranks[rank];
        part->members |= 1U << parent->job_ranks[rank];
        if (rank == rig->rank)
            part->member.rank = place;
        count++;
    }
    return count;
}

/* Nodes are numbered in the order of their first ranks, which decides the order of a reduction. */
static void check_nodes(const struct circle *job, struct circle *part)
{
    const int *job_nodes = job->rig->seat.member->nodes;

    for (int rank = 0, seen = 0; rank < part->rig->ranks; rank++) {
        int found = cf_comm_node(part->rig->comm, rank);
        int first = 0;

        while (job_nodes[part->job_ranks[first]] != job_nodes[part->job_ranks[rank]])
            first++;
        part->nodes[rank] = first == rank ? seen++ : part->nodes[first];
        CHECK(found == part->nodes[rank], "rank %d of the ranks %#x is on node %d, not %d", rank,
              part->members, found, part->nodes[rank]);
    }
}

/* The stand-in imitates no kernel but the relay, and the part of one node may run the ops' own. */
static cf_memory memory_of(const cf_comm *comm)
{
    return stress_plan.real_gpu || strcmp(cf_comm_transport(comm, rig_memory), "gpu") != 0
               ? rig_memory
               : CF_MEMORY_HOST;
}

/* A part has the rank's one stream, so the ranks of a shared GPU have one kernel each at a time. */
static void furnish(const struct circle *job, struct circle *part, cf_comm *comm)
{
    part->member.nodes = part->nodes;
    part->own_rig =
        (struct rig){job->rig->seat, part->member.rank, part->member.ranks, .comm = comm};
    part->own_rig.seat.member = &part->member;
    part->rig = &part->own_rig;
    part->memory = memory_of(comm);
    check_nodes(job, part);
}

/* One rank gives a bad color, or makes another call. */
static void fail_to_split(const struct circle *parent, struct choice own, uint64_t *dice, long step)
{
    const struct rig *rig = parent->rig;
    bool guilty = (int)draw(dice, (size_t)rig->ranks) == rig->rank;
    bool refuses = rig->ranks == 1 || one_in(dice, 2);
    cf_comm *comm = NULL;
    uint64_t word = 0;
    cf_status status =
        guilty && !refuses
            ? cf_allreduce(rig->comm, &word, &word, 1, CF_U64, CF_SUM, CF_MEMORY_HOST, NULL)
            : cf_comm_split(rig->comm, guilty ? INT_MIN : own.color, own.key, NULL, &comm);

    circle_expect(parent, step, status, ONLY(refuses ? CF_ERROR_REFUSED : CF_ERROR_MISMATCH));
    CHECK(!comm, "step %ld: a split that failed has made a part", step);
}

static void split(const struct circle *job, const struct circle *parent, struct circle *part,
                  uint64_t *dice, long step)
{
    const struct rig *rig = parent->rig;
    struct choice choices[RANKS_MAX] = {{0}};
    const struct choice *own = &choices[rig->rank];
    cf_comm *comm;

    draw_choices(choices, rig->ranks, dice);
    if (one_in(dice, 4))
        fail_to_split(parent, *own, dice, step);
    circle_expect(parent, step, cf_comm_split(rig->comm, own->color, own->key, NULL, &comm),
                  ONLY(CF_OK));
    part->member.ranks = seat_members(parent, choices, part);
    CHECK(comm ? cf_comm_size(comm) == part->member.ranks && cf_comm_rank(comm) == part->member.rank
               : part->member.ranks == 0,
          "step %ld: rank %d has become rank %d of %d, not %d of %d", step, rig->rank,
          cf_comm_rank(comm), cf_comm_size(comm), part->member.rank, part->member.ranks);
    if (comm)
        furnish(job, part, comm);
}

/* Making or freeing a communicator waits for the whole context, so no other may be in a kernel. */
static void spare_context(const struct circle *job)
{
    if (stress_plan.real_gpu)
        rig_barrier(job->rig);
}

void circle_split(const struct circle *job, const struct circle *parent, struct circle *part,
                  uint64_t *common, long step)
{
    uint64_t dice = circle_dice(parent, common);

    *part = (struct circle){true, .memory = rig_memory};
    /* A split ends with a kernel, so on a GPU the parents take turns. */
    for (int first = 0; first < job->rig->ranks; first++) {
        spare_context(job);
        if (parent->members && parent->job_ranks[0] == first)
            split(job, parent, part, &dice, step);
    }
    spare_context(job);
}

void circle_destroy(const struct circle *job, struct circle *part)
{
    spare_context(job);
    if (part->members)
        CHECK(cf_comm_destroy(part->rig->comm) == CF_OK, "%s", cf_last_error());
    spare_context(job);
    *part = (struct circle){false, .memory = rig_memory};
}
