/*
 * The host side of an op. Its public function describes a call in a cf_call and submits it. The
 * runtime checks the call, asks the op for a plan, and launches one kernel, whose side is
 * <collforge/device/op.cuh>. For host memory, and for GPUs that cannot all map each other, it runs
 * the op's host algorithm instead: see <collforge/flow.h>.
 */
#ifndef COLLFORGE_OP_H
#define COLLFORGE_OP_H

#include <stdint.h>

#include <collforge/channel.h>
#include <collforge/comm.h>
#include <collforge/image.h>
#include <collforge/transfer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cf_op cf_op;
typedef struct cf_flow cf_flow;

typedef struct cf_buffer {
    const void *address;
    size_t bytes; /* 0 where this rank has no such buffer */
    int shared;   /* peers would touch it directly, were it registered */
} cf_buffer;

typedef struct cf_call {
    size_t size; /* sizeof(cf_call) */
    const cf_op *op;
    cf_memory memory;
    cf_stream stream;

    /* The ranks must agree on these. */
    size_t count;
    cf_dtype dtype;
    cf_redop redop;
    int root;
    uint64_t detail; /* the op's further arguments, packed or hashed */

    /* The two must not overlap, unless the shorter starts `in_place_offset` into the longer. */
    cf_buffer send;
    cf_buffer recv;
    size_t in_place_offset;

    const void *arguments; /* the kernel's second parameter, if it has one */
    const char *refusal;   /* if set, why this rank cannot take the call; all ranks then fail */

    /* cf_rooted_submit sets the rest. A buffer's `bytes` include the gaps of its spread. */
    cf_spread send_spread;
    cf_spread recv_spread;
    int uneven;           /* see CF_CALL_UNEVEN; a count of 0 then still plans and runs */
    const cf_part *parts; /* at the root of an uneven call, one for each rank */

    /* cf_call_set_factor sets these. */
    int factor_memory; /* a cf_memory, or 0 with no factor */
    uint64_t factor;   /* its bits, or its address in GPU memory */

    /* Set by cf_pairwise_submit, in the order of peers and directions. `count` is their bytes. */
    const cf_leg *legs;
    size_t leg_count;
} cf_call;

/* A call that moves one part per rank, from or to a root's buffer, which is the whole. */
typedef struct cf_rooted {
    size_t size; /* sizeof(cf_rooted) */
    const cf_op *op;
    cf_memory memory;
    cf_stream stream;
    int to_root;
    int root;
    cf_dtype dtype;
    int uneven;
    size_t count; /* of this rank's part */
    const void *part;
    const cf_strides *part_strides;
    /* These are read at the root only, and the arrays only if the call is uneven. */
    const void *whole;
    const cf_strides *whole_strides;
    const size_t *counts;
    const size_t *displacements;
} cf_rooted;

#define CF_SWITCH_POINTS 4

/* What a communicator allows. All but `rank` are equal on every rank. */
typedef struct cf_limits {
    int rank;
    int ranks;
    unsigned max_blocks;
    size_t piece_max;     /* bytes in one piece of the staging area */
    size_t mailbox_bytes; /* of flagged data from one sender; a multiple of 64 */
    /* The op's own sizes at which to change algorithm, unless COLLFORGE_SWITCH_POINTS has others.
     */
    size_t switch_points[CF_SWITCH_POINTS];
} cf_limits;

/* How to run a call; it starts as all zero. Every rank must come to the same plan. */
typedef struct cf_plan {
    unsigned kernel;     /* an index into the op's kernels */
    unsigned blocks;     /* 1 to max_blocks */
    unsigned threads;    /* a multiple of 32, from CF_LISTENERS(ranks) to CF_MAX_THREADS */
    size_t piece;        /* bytes per rank, block and step; up to piece_max */
    const char *refusal; /* if set, why the call is beyond these limits; all ranks then fail */
    unsigned variant;    /* added to `kernel`, for one that talks alike; may differ between ranks */
    int staged;          /* it is never zero-copy, which spares registered buffers their handover */
} cf_plan;

/*
 * Later releases add fields at the end of cf_call, cf_limits, cf_plan and cf_image, with 0 as the
 * default, and then make this struct larger too. So its size tells which fields an op knows, and a
 * library turns down an op that is newer than itself.
 */
struct cf_op {
    size_t size;
    unsigned abi;
    const char *name;
    const cf_image *image;
    const char *const *kernels; /* the names of its kernels, then NULL */
    /* Called for each valid call with a count above 0. */
    void (*plan)(const cf_call *call, const cf_limits *limits, cf_plan *plan);
    /* Sets the default switch points that the op uses. May be NULL. */
    void (*switch_points)(int ranks, size_t points[CF_SWITCH_POINTS]);
    /*
     * The host algorithm, called for each valid call with a count above 0. For GPU memory it gets
     * no `arguments`. If NULL, the op refuses all that its own kernels cannot do.
     */
    void (*run)(const cf_call *call, cf_flow *flow);
    const char *relay; /* the name of its CF_RELAY_KERNEL, without which `run` is for host memory */
    /*
     * Its kernels touch no memory before they have made their cf::Call. From Hopper on they may
     * then start while the last kernel in the stream ends.
     */
    int overlaps;
};

/* Defines cf_op_NAME. Give the fields from `kernels` on, as designated initialisers. */
#define CF_OP_DEFINE(NAME, ...)                                                                    \
    extern const cf_image cf_image_##NAME;                                                         \
    const cf_op cf_op_##NAME = {.size = sizeof(cf_op),                                             \
                                .abi = CF_OP_ABI,                                                  \
                                .name = #NAME,                                                     \
                                .image = &cf_image_##NAME,                                         \
                                __VA_ARGS__}

/*
 * Adds an outside op to the communicators made from now on. The library that the builder makes of
 * an op calls this when it is loaded. `op` must outlive them all.
 */
cf_status cf_op_register(const cf_op *op);

/*
 * Queues a call on GPU memory on its stream, and runs one on host memory to its end. A call that
 * this rank cannot take is still announced to the others, so that it is CF_ERROR_REFUSED on every
 * rank.
 */
cf_status cf_call_submit(cf_comm *comm, const cf_call *call);

/*
 * Makes the call, which has its dtype already, a CF_PREMUL_SUM; or a refusal, if the factor is bad.
 * It is then never zero-copy, unless there is only one rank. The op's input must enter the sum
 * through cf_flow_contribute, cf::contribute or the `own` of a reduction.
 */
void cf_call_set_factor(cf_call *call, const cf_factor *factor);

/* Checks and submits a cf_rooted, for an op that uses cf_plan_rooted and a rooted algorithm. */
cf_status cf_rooted_submit(cf_comm *comm, const cf_rooted *rooted);

/*
 * Checks and submits a group of sends and receives, in which only their peers take part. It is for
 * an op that has cf_plan_pairwise, cf_flow_pairwise and a relay kernel.
 */
cf_status cf_pairwise_submit(cf_comm *comm, const cf_op *op, const cf_transfer *transfers,
                             size_t count, cf_memory memory, cf_stream stream);

/* `parts` times `count` elements, in bytes. SIZE_MAX on overflow, which cf_call_submit refuses. */
size_t cf_bytes(size_t parts, size_t count, cf_dtype dtype);

/* Sets the grid for a flagged exchange in which a rank handles `bytes`, and `staged`. */
void cf_plan_flagged(const cf_limits *limits, size_t bytes, cf_plan *plan);

/* Sets the grid and piece size for a pipeline that moves `bytes` to or from each rank. */
void cf_plan_pipeline(const cf_limits *limits, size_t bytes, cf_plan *plan);

/* An op's `switch_points` for the plans below: the first is where they leave the one-shot. The
 * second function is for cf_plan_rooted. */
void cf_plan_switch_points(int ranks, size_t points[CF_SWITCH_POINTS]);
void cf_plan_rooted_switch_points(int ranks, size_t points[CF_SWITCH_POINTS]);

/* The plan for the kernels of <collforge/device/rooted.cuh>: 0, one-shot, for parts up to the first
 * switch point, and else 1, the pipeline. 2 and 3 are their general forms. */
void cf_plan_rooted(const cf_call *call, const cf_limits *limits, cf_plan *plan);

/* In the place of a root: every rank owns a part. */
#define CF_EACH_RANK (-1)

/*
 * The plans for <collforge/device/to_all.cuh> and <collforge/device/from_all.cuh>: kernel 0,
 * one-shot, for parts up to the first switch point, and else 1, the pipeline. `owner` is the call's
 * root for their rooted forms, and else CF_EACH_RANK.
 */
void cf_plan_to_all(const cf_call *call, const cf_limits *limits, int owner, cf_plan *plan);
void cf_plan_from_all(const cf_call *call, const cf_limits *limits, int owner, cf_plan *plan);

/* The plan for the kernel of <collforge/device/pairwise.cuh>, which is the op's kernel 1. */
void cf_plan_pairwise(const cf_call *call, const cf_limits *limits, cf_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
