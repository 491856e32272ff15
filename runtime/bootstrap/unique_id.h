/* What a cf_unique_id holds. */
#ifndef CF_RUNTIME_UNIQUE_ID_H
#define CF_RUNTIME_UNIQUE_ID_H

#include <stdint.h>

#include <collforge/comm.h>

/* Raised whenever ranks of two releases could not work together. */
#define CF_WIRE_VERSION 1

struct cf_id {
    char magic[4];
    uint32_t wire_version;
    uint64_t name[2];   /* of rank 0's socket, which other users can list */
    uint64_t secret[2]; /* which they cannot learn */
};

cf_status cf_id_read(const cf_unique_id *bytes, struct cf_id *id);

cf_status cf_random_fill(void *bytes, size_t size);

#endif
