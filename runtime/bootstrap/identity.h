/* Where a rank runs. */
#ifndef CF_RUNTIME_BOOTSTRAP_IDENTITY_H
#define CF_RUNTIME_BOOTSTRAP_IDENTITY_H

#include <stdint.h>

#define CF_HOST_NAME_MAX 72

struct cf_identity {
    uint64_t node; /* ranks with the same value count as one node */
    /* Of the kernel and network namespace, within which loopback and Unix sockets work. Never 0. */
    uint64_t network;
    char host[CF_HOST_NAME_MAX]; /* for messages */
};

/* `host_id` may be NULL. All wire versions hash alike, since the node is in a socket's name. */
void cf_identity_find(const char *host_id, struct cf_identity *identity);

#endif
