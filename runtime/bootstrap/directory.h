/* Where every rank listens. As a node's ranks mostly share an address, it takes 4 bytes a rank. */
#ifndef CF_RUNTIME_BOOTSTRAP_DIRECTORY_H
#define CF_RUNTIME_BOOTSTRAP_DIRECTORY_H

#include "runtime/bootstrap/dial.h"

struct cf_directory {
    const struct cf_layout *layout;
    struct cf_place own;
    struct cf_listing *listings; /* by rank */
    int *owners; /* ascending: the nodes' first ranks, and those whose address is another */
    int owner_count;
    struct cf_place *places; /* theirs */
};

/* Collective over the world, and fails on all ranks or none. To be freed whatever it returns. */
cf_status cf_directory_make(struct cf_directory *directory, const struct cf_job *job,
                            const struct cf_place *own);

/* Takes a zeroed one too. */
void cf_directory_free(struct cf_directory *directory);

struct cf_place cf_directory_find(const struct cf_directory *directory, int rank);

#endif
