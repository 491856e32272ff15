/* What a rank tells the others before they can connect: rank 0's id, or why it cannot join. */
#ifndef CF_RUNTIME_LAUNCH_NOTICE_H
#define CF_RUNTIME_LAUNCH_NOTICE_H

#include <stddef.h>

#include "runtime/join.h"

/* Any two releases must be able to tell that they differ: the layout never changes. */
struct cf_notice {
    char magic[4];
    uint32_t wire_version;
    int32_t rank;
    int32_t ranks;
    char host[64];
    int32_t status;
    cf_unique_id id;   /* rank 0's, if the status is CF_OK */
    char message[556]; /* if it is not */
};
_Static_assert(sizeof(struct cf_notice) == 768 && offsetof(struct cf_notice, id) == 84,
               "other releases rely on these");

/* `own` comes with the thread's last message. Rank 0 makes the id here. */
void cf_notice_write(int rank, int ranks, const struct cf_settings *settings, cf_status own,
                     struct cf_notice *notice);

/* Fails with the sender's error, or if it is not `rank` of `ranks` or of this wire version. */
cf_status cf_notice_check(const struct cf_notice *notice, int rank, int ranks);

/* Writes 2 * size digits and a terminator. */
void cf_hex_write(const void *bytes, size_t size, char *text);

/* False unless `text` is exactly that. */
bool cf_hex_read(const char *text, void *bytes, size_t size);

#endif
