/*
 * A stand-in libcuda, for the host side of the runtime on machines with no GPU. Its memory is the
 * host's and really is shared through descriptors, but of the kernels it imitates only the
 * relay.
 */
#ifndef CF_TESTS_FAKE_CUDA_H
#define CF_TESTS_FAKE_CUDA_H

#include <stdatomic.h>
#include <stdbool.h>

#include <collforge/channel.h>

struct fake_cuda {
    int cc;      /* at first CF_TEST_CC, or 90 */
    int code_cc; /* what the loaded code was compiled for; 0 for the same */
    int version;
    int gpus;
    int multiprocessors; /* at first CF_TEST_MULTIPROCESSORS, or 8 */
    int isolated;        /* no GPU maps another; at first, whether CF_TEST_ISOLATED is set */
    unsigned copy_us;    /* how long a copy to the GPU takes */
    int stuck;           /* no event ever completes */

    atomic_int fail_in; /* if above 0, that many calls from now one fails */
    atomic_int live;    /* things created and not yet destroyed */
    atomic_int created; /* those, and the ones destroyed since */
    atomic_int waits;   /* looks at a stream or event from the host */
    atomic_int stream_waits;
    atomic_int launches;
    atomic_int loads; /* of modules */
    int resets;       /* raise it, and each context is a new one behind its old handle */
};

extern struct fake_cuda fake_cuda;

/* The calling thread's last launch. */
struct fake_launch {
    cf_launch launch;
    unsigned blocks;
    unsigned threads;
    bool overlaps;
};

const struct fake_launch *fake_last_launch(void);

#endif
