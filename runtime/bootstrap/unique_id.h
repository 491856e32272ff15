/* What a cf_unique_id holds. */
#ifndef CF_RUNTIME_UNIQUE_ID_H
#define CF_RUNTIME_UNIQUE_ID_H

#include <stdint.h>

#include <collforge/comm.h>

#include "base/settings.h"
#include "runtime/bootstrap/address.h"

/* Raised whenever ranks of two releases could not work together. Tests build a rank with another.
 */
#ifndef CF_WIRE_VERSION
#define CF_WIRE_VERSION 1
#endif

#define CF_ID_KEY_SIZE 48

/* The layout never changes, so that a rank of any version can call in and be told of a mismatch. */
struct cf_id {
    char magic[4];
    uint32_t wire_version;
    uint64_t name[2];   /* of the world's and the nodes' sockets, which other users can list */
    uint64_t secret[2]; /* which a caller shows */
    uint64_t answer[2]; /* which a listener shows in return */
    struct cf_address address; /* of rank 0; none if the id was made without a network */
    uint64_t network;          /* where it was made, as in cf_identity; 0 if it was agreed */
    uint32_t by_name;          /* the address is a host name's, so it may differ between nodes */
    char host[36];             /* where it was made, or the agreed host; cut short, for messages */
};

/* A new random id, for a rank 0 on this node. Holds no descriptor. */
cf_status cf_id_create(const struct cf_settings *settings, struct cf_id *id);

/* The same, with a hint for cf_interface_choose. */
cf_status cf_id_create_at(const struct cf_settings *settings, const struct cf_address *hint,
                          struct cf_id *id);

/*
 * An id that every rank makes from the same inputs: rank 0 will listen on `port` of `host`, a name
 * or a number. Only the job may know `key`, from which the name and the secrets are cut.
 */
cf_status cf_id_agree(const char *host, unsigned port, const unsigned char key[CF_ID_KEY_SIZE],
                      struct cf_id *id);

void cf_id_write(const struct cf_id *id, cf_unique_id *bytes);

/* Takes an id of any wire version. Joining with one of another version fails on every rank. */
cf_status cf_id_read(const cf_unique_id *bytes, struct cf_id *id);

cf_status cf_random_fill(void *bytes, size_t size);

#endif
