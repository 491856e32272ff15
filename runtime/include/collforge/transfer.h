/* One send or receive of a group. */
#ifndef COLLFORGE_TRANSFER_H
#define COLLFORGE_TRANSFER_H

#include <collforge/types.h>

typedef enum cf_direction {
    CF_SEND = 1,
    CF_RECV = 2
} cf_direction;

/* Later releases add fields at the end, with 0 as the default. */
typedef struct cf_transfer {
    size_t size; /* sizeof(cf_transfer) */
    cf_direction direction;
    int peer;
    void *buffer; /* a send only reads it */
    size_t count;
    cf_dtype dtype;
    const char *refusal; /* if set, the caller's own reason to refuse the group */
} cf_transfer;

#endif
