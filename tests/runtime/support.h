/* What the runtime's unit tests share. */
#ifndef CF_TESTS_RUNTIME_SUPPORT_H
#define CF_TESTS_RUNTIME_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/target.h"
#include "base/text.h"
#include "runtime/communicator.h"
#include "tests/runtime/fake_cuda.h"

/* How one rank's part ended. cmocka can assert on the main thread only. */
struct outcome {
    cf_status status;
    char message[CF_MESSAGE_MAX];
};

/* Runs body(0) to body(count - 1) on threads of their own. */
void run_threads(int count, cf_status (*body)(int index, void *context), void *context,
                 struct outcome *outcomes);

/* For the next two: a letter for each rank, or NULL. */
extern const char *pretend_nodes;

/* Joins `ranks` threads, and leaves their communicators or NULL. */
void join_all(int ranks, cf_comm **comms, struct outcome *outcomes);
void join_all_well(int ranks, cf_comm **comms);
void destroy_all(int ranks, cf_comm **comms);

void expect_text(const char *message, const char *text);
void expect_all(const struct outcome *outcomes, int count, cf_status status, const char *text);

int open_descriptors(void);

/* A cmocka set-up: the stand-in driver and the settings as they start, and sm_80 and sm_90 code. */
int reset_world(void **state);

extern cf_image cf_image_allreduce;

/* Gives the built-in ops an image with one entry per target, and no real code. */
void set_image(const struct cf_target *targets, size_t count);

#endif
