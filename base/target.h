/* Targets (a cubin or PTX for one compute capability), sets of them, and which GPUs they serve. */
#ifndef CF_BASE_TARGET_H
#define CF_BASE_TARGET_H

#include <stdbool.h>
#include <stddef.h>

enum cf_target_kind {
    CF_TARGET_CUBIN,
    CF_TARGET_PTX
};

struct cf_target {
    enum cf_target_kind kind;
    unsigned cc; /* major * 10 + minor: 90, 120 */
    char suffix; /* '\0', 'a' or 'f' */
};

#define CF_TARGET_NAME_MAX 24
#define CF_TARGET_SET_MAX 128

/* No repeats; cubins then PTX, each ascending. All zero is the empty set. */
struct cf_target_set {
    size_t count;
    struct cf_target items[CF_TARGET_SET_MAX];
};

/* Writes "sm_90a" or "compute_90" into `name`, and returns it. */
const char *cf_target_name(struct cf_target target, char name[CF_TARGET_NAME_MAX]);

int cf_target_compare(struct cf_target a, struct cf_target b);

/* One number for each chip: CUDA 12 calls 10.1 what CUDA 13 calls 11.0. */
unsigned cf_cc_chip(unsigned cc);

/* Whether a CC lies within an op's limits. A `max_cc` of 0 is no limit. */
bool cf_cc_is_within(unsigned cc, unsigned min_cc, unsigned max_cc);

bool cf_cc_is_tegra(unsigned cc);

/* Whether a GPU can run the target. PTX also needs a driver that knows its version. */
bool cf_target_runs_on(struct cf_target target, unsigned gpu_cc);

/* Returns false if the set is full. */
bool cf_target_set_add(struct cf_target_set *set, struct cf_target target);

bool cf_target_set_has(const struct cf_target_set *set, struct cf_target target);

/* The member that a GPU would run: a cubin before PTX, the newest first. NULL if none. */
const struct cf_target *cf_target_set_best(const struct cf_target_set *set, unsigned gpu_cc);

/* Writes the names with spaces between them. */
void cf_target_set_format(const struct cf_target_set *set, char *text, size_t capacity);

#endif
