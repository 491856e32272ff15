/* A rank's transfers, with buffers cut from the arenas and contents that both ends can work out. */
#ifndef CF_TESTS_PAIRWISE_SCRIPT_H
#define CF_TESTS_PAIRWISE_SCRIPT_H

#include <collforge/channel.h>

#include "tests/gpu/rig.h"

#define SCRIPT_MAX 4097

struct script {
    struct rig *rig;
    size_t count;
    size_t used[2]; /* bytes of the arenas: sends in the first, receives in the second */
    cf_transfer transfers[SCRIPT_MAX];
    uint64_t tags[SCRIPT_MAX]; /* equal tags give equal bytes */
};

struct script *script_new(struct rig *rig);

/* Empties it, for reuse. */
void script_clear(struct script *script);

/* Adds this rank's part, if it has one, in a message. The buffers' alignment varies by the tag. */
void script_add(struct script *script, int from, int to, size_t count, cf_dtype dtype,
                uint64_t tag);

/* Loads the sends, and poisons the receives and the bytes between them. */
void script_load(const struct script *script);

/* Calls the transfers from `first` to below `end` as one group. */
cf_status script_call(const struct script *script, size_t first, size_t end);

/* The outcome of the calls so far, given what the last one returned. One that is latched clears. */
cf_status script_finish(const struct script *script, cf_status returned);

/* Checks the receives and the bytes between them. Those from `silent` must not have been written.
 */
void script_verify(const struct script *script, int silent);

#define NOBODY (-1)
#define EVERYBODY (-2)

/* Loads it, calls it as one group, verifies and empties it. */
void script_run(struct script *script);

#endif
