/*
 * The memory that the runtime and the kernels share. Ops do not use it directly, but their device
 * code has it compiled in: any change here raises CF_OP_ABI.
 */
#ifndef COLLFORGE_CHANNEL_H
#define COLLFORGE_CHANNEL_H

#include <stdint.h>

#define CF_OP_ABI 3

#define CF_MAX_RANKS 16
#define CF_MAX_BLOCKS 128
#define CF_MAX_THREADS 1024
#define CF_MAX_REGIONS 256

/*
 * A flagged word is 32 bits of payload under a 32-bit flag, and arrives whole or not at all. The
 * flag is the low 31 bits of the epoch with the top bit set, so zeroed memory matches no call.
 * Flags repeat after 2^31 calls; a sweep every CF_SWEEP_PERIOD calls zeroes old words before then.
 */
#define CF_FLAG_PERIOD (UINT64_C(1) << 31)
#define CF_SWEEP_PERIOD (UINT64_C(1) << 29)
#define CF_FLAGGED_DATA_WORDS (1 << 19)

/* A signature is these 64-bit fields. Those before CF_FIELD_SEND must be equal on all ranks. */
enum cf_field {
    CF_FIELD_CALL,    /* op, type, reduction and root */
    CF_FIELD_COUNT,   /* elements */
    CF_FIELD_DETAIL,  /* the op's own */
    CF_FIELD_PLAN,    /* kernel, grid and piece size */
    CF_FIELD_REFUSAL, /* why the rank cannot take the call; must also be 0 */
    CF_FIELD_SEND,    /* a place: CF_PLACE_*, or region slot << CF_PLACE_SLOT_SHIFT | offset */
    CF_FIELD_RECV,
    CF_FIELD_REGISTRY, /* a hash of the registrations that the rank has mapped */
    CF_FIELDS
};

/*
 * In CF_FIELD_CALL: each rank has a count of its own. The counts and details are then not compared.
 * The hashes of the former must add up to the latter, of which only the root's is not 0.
 */
#define CF_CALL_UNEVEN (UINT64_C(1) << 63)
#define CF_MIX(x) (((x) ^ (x) >> 31) * UINT64_C(0xbf58476d1ce4e5b9))
#define CF_COUNT_HASH(rank, count) CF_MIX(CF_MIX(CF_MIX((count) + CF_MIX((uint64_t)(rank) + 1))))

/*
 * What only a verdict of no needs: why a rank refuses, as text, or else the bytes that the root of
 * an uneven call has for each rank.
 */
#define CF_ASIDE_WORDS CF_MAX_RANKS

/* The one refusal that kernels make themselves: an earlier error is still latched. */
#define CF_REFUSAL_LATCHED 1

#define CF_PLACE_SLOT_SHIFT 52
#define CF_PLACE_UNUSED UINT64_MAX        /* no peer touches this buffer */
#define CF_PLACE_PRIVATE (UINT64_MAX - 1) /* it is not registered */

/* Threads of each block that take in the peers' signatures. */
#define CF_LISTENERS(ranks) (((unsigned)(ranks)*CF_FIELDS + 31) / 32 * 32)

/* Flagged words only, never raw data: a flag in here is always a real one. */
typedef struct cf_mailbox {
    uint64_t signature[CF_MAX_RANKS][2 * CF_FIELDS];
    uint64_t aside[CF_MAX_RANKS][2 * CF_ASIDE_WORDS];
    uint64_t step[CF_MAX_BLOCKS][CF_MAX_RANKS];
    uint64_t data[CF_FLAGGED_DATA_WORDS]; /* split evenly between the senders */
} cf_mailbox;

typedef struct cf_region_entry {
    uint64_t serial;             /* of the registration in this slot; 0 if free */
    uint64_t base[CF_MAX_RANKS]; /* each rank's buffer, as this rank has mapped it */
} cf_region_entry;

/* A pairwise call is a group of legs: sends and receives, each agreed on by its two ranks alone. */
#define CF_MAX_LEGS 4096
#define CF_NEAR_LEGS 32

/* Set in the number of such a call, as a latch holds it. They are not counted with collectives. */
#define CF_PAIRWISE (UINT64_C(1) << 63)

/* The blocks that move a leg, on both of its ranks. */
#define CF_LEG_BLOCKS(bytes, most) ((bytes) / 16384 < (most) ? (bytes) / 16384 + 1 : (most))

typedef struct cf_leg {
    char *buffer;
    uint64_t bytes;
    int32_t peer;
    uint16_t receives;
    uint16_t dtype;
} cf_leg;

/* The signature of a leg. */
typedef struct cf_terms {
    uint64_t bytes;
    uint16_t dtype;
    uint16_t memory;
    uint32_t refusal;
} cf_terms;

#define CF_TERMS_AGREE(a, b)                                                                       \
    ((a).bytes == (b).bytes && (a).dtype == (b).dtype && (a).memory == (b).memory &&               \
     (a).refusal == 0 && (b).refusal == 0)

typedef struct cf_offer {
    cf_terms terms;
    uint64_t reason[CF_ASIDE_WORDS]; /* of a refusal */
} cf_offer;

/*
 * One rank's offers for one directed pair, numbered from 1. It can be one ahead of its peer but not
 * two, as it needs the peer's offer to finish a leg.
 */
typedef struct cf_offers {
    uint64_t count; /* written last */
    cf_offer latest[2];
} cf_offers;

/* A leg that did not go through. If this rank refuses its whole call, only `own` is set. */
typedef struct cf_dispute {
    int32_t peer;
    int32_t receives;
    cf_terms own;
    cf_terms theirs;
} cf_dispute;

/* A rank's end of a directed pair. The counts have 64 bits, and so never wrap. */
typedef struct cf_pair_end {
    cf_offers heard; /* from the peer */
    uint64_t
        their_pieces[CF_MAX_BLOCKS]; /* from the peer: what its blocks have filled or emptied */
    uint64_t pieces[CF_MAX_BLOCKS];
    uint64_t made; /* offers */
    uint64_t padding[26];
} cf_pair_end;

typedef struct cf_pairs {
    cf_pair_end end[CF_MAX_RANKS][2]; /* by peer, and by whether this rank receives */
    uint64_t groups[CF_MAX_BLOCKS];   /* pairwise calls so far, kept as the epoch is */
    uint64_t verdict[CF_MAX_LEGS];    /* from block 0: twice the group's number, plus 1 for yes */
    cf_leg leg[CF_MAX_LEGS];          /* of a group with more than CF_NEAR_LEGS */
} cf_pairs;

/* Why a communicator is beyond use: its status, who said so, whom they awaited, in which call. */
#define CF_BROKEN(status, origin, awaited, call)                                                   \
    ((uint64_t)(status) | (uint64_t)(origin) << 8 | (uint64_t)(awaited) << 16 |                    \
     (uint64_t)(call) << 24)

/* The start of each rank's scratch, which every rank maps. The staging area follows. */
typedef struct cf_scratch {
    /*
     * Calls alternate between two mailboxes. A peer can be one call ahead but not two, since it
     * needs this rank's signature to finish a call.
     */
    cf_mailbox mailbox[2];
    uint64_t latched;     /* the call whose verdict was no; 0 again once the host has cleared it */
    uint64_t broken;      /* CF_BROKEN, from any rank */
    uint64_t registry;    /* for CF_FIELD_REGISTRY */
    uint64_t padding[61]; /* to a multiple of CF_PIECE_ALIGN */
    /*
     * The number of the next call; call 0 is the test at init. A block reads its own copy, and also
     * advances those of the blocks that this grid lacks. So all stay equal for any grid.
     */
    uint64_t epoch[CF_MAX_BLOCKS];
    cf_region_entry region[CF_MAX_REGIONS];
    cf_pairs pairs;
} cf_scratch;

/* The staging area holds, per block, CF_STAGES pieces from each rank and CF_RESULTS of its own. */
#define CF_STAGES 3
#define CF_RESULTS 3
#define CF_STAGING_PIECES(ranks) (CF_STAGES * (unsigned)(ranks) + CF_RESULTS)
#define CF_PIECE_ALIGN 512

/* Pinned host memory, through which a rank's kernels and its host talk when something is wrong. */
typedef struct cf_report {
    uint64_t abort;   /* CF_BROKEN, from the host */
    uint64_t broken;  /* CF_BROKEN, from a kernel */
    uint64_t latched; /* as in cf_scratch; written after `signature` */
    uint64_t cleared; /* the last such call that the host has reported */
    uint64_t signature[CF_MAX_RANKS][CF_FIELDS];
    uint64_t aside[CF_ASIDE_WORDS]; /* of the first rank to refuse, or of the root */
    uint64_t gone[CF_MAX_RANKS];    /* from the host: 1 for each rank that has left or died */
    uint32_t awaited[CF_MAX_RANKS]; /* 1 for each rank that a kernel gave up on */
    /* From the host: 1 + the first rank to go, once all that it had heard has come here too. */
    uint64_t long_gone;
    cf_dispute dispute; /* in place of `signature`, for a pairwise call */
} cf_report;

/* The first parameter of every kernel. A graph freezes it, so nothing in it counts calls. */
typedef struct cf_launch {
    uint64_t signature[CF_FIELDS];
    uint64_t serial[2]; /* of the regions that the send and recv places name */
    const char *send;
    char *recv;
    uint64_t bytes; /* count times the element size */
    char *scratch;  /* rank 0's; each next rank's is `scratch_stride` further */
    cf_report *report;
    uint64_t timeout_ns;
    uint32_t scratch_stride;
    uint32_t piece;         /* from the plan */
    uint32_t piece_max;     /* the distance between pieces in the staging area */
    uint32_t mailbox_words; /* 8-byte words that one sender may put in a mailbox */
    uint32_t agree_only;    /* there is no data to move */
    int32_t rank;
    int32_t ranks;
    int32_t root;
    int32_t redop;
    uint32_t has_aside;
    uint16_t dtype;
    uint16_t factor_memory;
    uint64_t aside[CF_ASIDE_WORDS];
    uint64_t factor; /* as in cf_call; cf::factor_of reads it */
} cf_launch;

/* cf_strides in bytes. A block of 0 means a contiguous buffer. */
typedef struct cf_spread {
    uint64_t block;
    uint64_t stride;
} cf_spread;

/* Where a rank's part lies in the root's buffer, in bytes and not counting the gaps of a spread. */
typedef struct cf_part {
    uint64_t start;
    uint64_t bytes;
} cf_part;

/* The second parameter of the general kernels of <collforge/device/rooted.cuh>. */
typedef struct cf_parts {
    cf_spread send;
    cf_spread recv;
    uint64_t longest;           /* of the parts that this rank has to do with */
    cf_part part[CF_MAX_RANKS]; /* at the root of an uneven call */
} cf_parts;

/* The second parameter of the kernel of <collforge/device/pairwise.cuh>. */
typedef struct cf_legs {
    uint32_t memory;
    uint32_t max_blocks;
    uint32_t ends;                        /* runs of legs with one peer and direction */
    uint32_t first[2 * CF_MAX_RANKS + 1]; /* where each starts, and last the number of legs */
    cf_leg leg[CF_NEAR_LEGS];
} cf_legs;

#endif
