#include <collforge/channel.h>
#include <collforge/relay.h>
#include <stdlib.h>

#include "tests/stress/exchange.h"
#include "tests/stress/stress.h"

enum {
    KIB = 1024,
    /* What a message between nodes carries, unless the job is very large. */
    LINK_PAYLOAD = 256 * KIB - 16,
    DEPOSIT_LEGS = CF_DEPOSIT_WORDS * sizeof(uint64_t) / sizeof(cf_leg),
    /* Bytes that a rank may send, or receive. */
    BUDGET = 1280 * KIB,
    LARGE_BUDGET = 16 * KIB * KIB,
    GAP = 16
};

enum scale {
    TINY,
    SHORT,
    MEDIUM,
    LONG
};

/* Its sender, and its receiver. */
struct pair {
    int ranks[2];
};

/* What all ranks know of one. */
struct party {
    cf_memory memory;
    size_t cut_odds; /* 0 for never */
    size_t used[2];

    /* The group that it has open. */
    size_t posts;
    enum group_flaw flaw;
    statuses fails;
};

struct draft {
    struct exchange *exchange;
    struct circle *circle;
    uint64_t *dice;
    struct pair pairs[CF_MAX_LEGS];
    size_t count;
    enum scale scale;
    statuses faults;
    struct party parties[RANKS_MAX];
};

static int draw_rank(const struct draft *draft)
{
    return (int)draw(draft->dice, (size_t)draft->circle->rig->ranks);
}

/* At a random place among those so far. */
static void add_pair(struct draft *draft, int from, int to)
{
    size_t place = draw(draft->dice, draft->count + 1);

    draft->pairs[draft->count++] = draft->pairs[place];
    draft->pairs[place] = (struct pair){{from, to}};
}

/* As many transfers as fit a kernel's parameter, a deposit or a group, or one more or less. */
static void draw_crowd(struct draft *draft, int one, int other)
{
    size_t limit = draft->scale == LONG     ? CF_MAX_LEGS - 1
                   : one_in(draft->dice, 4) ? DEPOSIT_LEGS
                                            : CF_NEAR_LEGS;
    size_t transfers = limit - 1 + draw(draft->dice, 3);

    draft->scale = TINY;
    for (size_t i = 0; i < transfers / (one == other ? 2 : 1); i++) {
        bool back = one_in(draft->dice, 3);

        add_pair(draft, back ? other : one, back ? one : other);
    }
}

static void draw_pairs(struct draft *draft)
{
    int ranks = draft->circle->rig->ranks;
    int one = draw_rank(draft);
    int other = draw_rank(draft);
    size_t shape = draw(draft->dice, 12);

    if (shape < 2) { /* a ring */
        for (int rank = 0; rank < ranks; rank++)
            add_pair(draft, rank, (rank + 1 + one) % ranks);
    } else if (shape < 4) { /* all to all */
        for (int i = 0; i < ranks * ranks; i++)
            add_pair(draft, i / ranks, i % ranks);
    } else if (shape < 5) { /* one to all, or all to one, and twice over */
        for (int i = 0; i < 2 * ranks; i++)
            add_pair(draft, other % 2 ? one : i / 2, other % 2 ? i / 2 : one);
    } else if (shape < 8) { /* one message, or several to one peer */
        for (size_t left = shape == 5 ? 1 : 2 + draw(draft->dice, 6); left > 0; left--)
            add_pair(draft, one, other);
    } else if (shape < 11) { /* any to any */
        for (size_t left = 1 + draw(draft->dice, 3 * (size_t)ranks); left > 0; left--) {
            one = draw_rank(draft);
            add_pair(draft, one, draw_rank(draft));
        }
    } else {
        draw_crowd(draft, one, other);
    }
}

/* Many are next to a multiple of a block's share, a piece, a stage's slot or a link's. */
static size_t draw_count(const struct draft *draft, cf_dtype dtype)
{
    static const size_t units[] = {16 << 10, 32 << 10, 128 << 10, 256 << 10, LINK_PAYLOAD};
    uint64_t *dice = draft->dice;
    size_t size = cf_dtype_size(dtype);
    size_t most = draft->scale == LONG ? 17 * 256 * KIB : 9 * 32 * KIB;
    size_t unit = units[draw(dice, CF_COUNT_OF(units))];

    if (one_in(dice, 8))
        return 0;
    if (draft->scale < MEDIUM || one_in(dice, 4))
        return 1 + draw(dice, (size_t)8 << draw(dice, draft->scale == TINY ? 4 : 11)) / size;
    if (one_in(dice, 4))
        return draw(dice, most) / size;
    unit *= 1 + draw(dice, cf_smaller(17, most / unit));
    return unit / size - 1 + draw(dice, 3);
}

static bool refuses(const struct draft *draft, int rank)
{
    return draft->parties[rank].flaw || draft->circle->latched[rank];
}

static void close_group(struct draft *draft, int rank)
{
    struct exchange *exchange = draft->exchange;
    struct party *party = &draft->parties[rank];
    statuses wanted;

    if (party->posts == 0)
        return;
    wanted = circle_enter(draft->circle, rank, party->memory,
                          party->flaw ? ONLY(CF_ERROR_REFUSED) : party->fails, party->flaw);
    if (rank == draft->circle->rig->rank)
        exchange->groups[exchange->group_count++] =
            (struct group){exchange->post_count, party->flaw, wanted};
    party->posts = 0;
}

/* Finds the group for a rank's next post. */
static void join_group(struct draft *draft, int rank)
{
    struct party *party = &draft->parties[rank];

    if (party->cut_odds && one_in(draft->dice, party->cut_odds))
        close_group(draft, rank);
    if (party->posts > 0)
        return;
    party->fails = 0;
    party->flaw = draft->faults & ONLY(CF_ERROR_REFUSED) && one_in(draft->dice, 3)
                      ? (enum group_flaw)(1 + draw(draft->dice, GROUP_FLAWS - 1))
                      : SOUND;
}

/* One that is beyond the rank's budget is cut short. */
static cf_transfer draw_terms(const struct draft *draft, struct pair pair)
{
    size_t budget = draft->scale == LONG ? LARGE_BUDGET : BUDGET;
    cf_transfer terms = {sizeof terms, CF_SEND,
                         .dtype = (cf_dtype)draw(draft->dice, CF_F8_E5M2 + 1)};

    terms.count = draw_count(draft, terms.dtype);
    for (int end = 0; end < 2; end++)
        if (draft->parties[pair.ranks[end]].used[end] + terms.count * cf_dtype_size(terms.dtype) >
            budget)
            terms.count %= 100;
    return terms;
}

/* In the type alone, to one that is no wider; by one element; or in anything. */
static void alter_terms(const struct draft *draft, struct pair pair, cf_transfer *terms)
{
    cf_transfer other = draw_terms(draft, pair);

    if (one_in(draft->dice, 3))
        terms->dtype = terms->dtype == CF_I8 ? CF_U8 : CF_I8;
    else if (one_in(draft->dice, 2) || (other.count == terms->count && other.dtype == terms->dtype))
        terms->count++;
    else
        *terms = other;
}

static void add_post(struct draft *draft, struct pair pair, int end, struct post post)
{
    struct exchange *exchange = draft->exchange;
    struct party *party = &draft->parties[pair.ranks[end]];
    size_t size = cf_dtype_size(post.transfer.dtype);
    size_t skew = one_in(draft->dice, 2) ? 0 : draw(draft->dice, GAP / size) * size;
    size_t at = cf_round_up(party->used[end], GAP) + GAP + skew;

    party->used[end] = at + post.transfer.count * size;
    party->posts++;
    if (pair.ranks[end] != draft->circle->rig->rank)
        return;
    post.transfer.direction = end ? CF_RECV : CF_SEND;
    post.transfer.peer = pair.ranks[!end];
    post.transfer.buffer = exchange->buffers[end] + at;
    exchange->posts[exchange->post_count++] = post;
}

static void draw_message(struct draft *draft, struct pair pair)
{
    struct party *parties[] = {&draft->parties[pair.ranks[0]], &draft->parties[pair.ranks[1]]};
    bool is_to_self = parties[0] == parties[1];
    bool differs = !is_to_self && draft->faults & ONLY(CF_ERROR_MISMATCH) &&
                   one_in(draft->dice, 1 + draft->count / 2);
    uint64_t seed = draw(draft->dice, SIZE_MAX);
    cf_transfer terms[2];
    statuses fails;

    terms[0] = terms[1] = draw_terms(draft, pair);
    if (differs)
        alter_terms(draft, pair, &terms[draw(draft->dice, 2)]);
    for (int end = 0; end < 2 - is_to_self; end++)
        join_group(draft, pair.ranks[end]);
    fails = refuses(draft, pair.ranks[0]) || refuses(draft, pair.ranks[1]) ? ONLY(CF_ERROR_REFUSED)
            : differs || parties[0]->memory != parties[1]->memory          ? ONLY(CF_ERROR_MISMATCH)
                                                                           : 0;
    for (int end = 0; end < 2; end++) {
        parties[end]->fails |= fails;
        add_post(draft, pair, end, (struct post){terms[end], seed, !fails});
    }
}

/* A rank has few groups even in a crowd, as a launch waits when too many are queued. */
static void draw_parties(struct draft *draft, const struct wishes *wishes)
{
    int odd = draft->pairs[0].ranks[draw(draft->dice, 2)];
    size_t least = 1 + draft->count / 32;

    for (int rank = 0; rank < draft->circle->rig->ranks; rank++) {
        bool on_host = (wishes->memory == CF_MEMORY_HOST) != (wishes->by_memory && rank == odd);

        draft->parties[rank].memory = on_host ? CF_MEMORY_HOST : CF_MEMORY_GPU;
        draft->parties[rank].cut_odds = one_in(draft->dice, 2) ? 0 : least << draw(draft->dice, 3);
    }
}

void exchange_draw(struct exchange *exchange, struct circle *circle, uint64_t *common,
                   const struct wishes *wishes)
{
    struct draft *draft = cf_allocate(sizeof *draft);
    const struct party *own = &draft->parties[circle->rig->rank];
    char **room;

    *draft = (struct draft){exchange, circle, .dice = common};
    draft->scale = wishes->large ? LONG : one_in(common, 6) ? MEDIUM : SHORT;
    draft->faults = wishes->by_memory ? 0 : wishes->fault;
    if (draft->faults && one_in(common, 4))
        draft->faults = ONLY(CF_ERROR_MISMATCH) | ONLY(CF_ERROR_REFUSED);
    draw_pairs(draft);
    /* The ops' own kernels refuse all but the first of several that face host memory. */
    if (wishes->by_memory && stress_plan.real_gpu)
        draft->count = 1;
    draw_parties(draft, wishes);

    room = wishes->room[own->memory == CF_MEMORY_HOST];
    *exchange = (struct exchange){circle,
                                  wishes->number,
                                  own->memory,
                                  .buffers = {room[0], room[1]},
                                  .posts = cf_allocate(2 * draft->count * sizeof(struct post)),
                                  .groups = cf_allocate(draft->count * sizeof(struct group))};
    for (size_t i = 0; i < draft->count; i++)
        draw_message(draft, draft->pairs[i]);
    for (int rank = 0; rank < circle->rig->ranks; rank++)
        close_group(draft, rank);
    for (int end = 0; end < 2; end++) {
        exchange->bytes[end] = cf_round_up(own->used[end] + GAP, RIG_GUARD);
        room[end] += exchange->bytes[end];
    }
    free(draft);
}
