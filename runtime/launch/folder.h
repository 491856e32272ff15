/*
 * Passing rank 0's notice in a file that only its user can read.
 *
 * A killed job may have left a file of the same name, and no clock or lock is to be trusted across
 * nodes. So a reader knocks: it makes an empty file named after a random token in the notice, and
 * believes the notice once its writer has removed that.
 */
#ifndef CF_RUNTIME_LAUNCH_FOLDER_H
#define CF_RUNTIME_LAUNCH_FOLDER_H

#include <limits.h>
#include <pthread.h>

#include "runtime/launch/detect.h"
#include "runtime/launch/notice.h"

#define CF_FOLDER_NAME_BYTES 16

struct cf_folder {
    const struct cf_launch *launch;
    char path[PATH_MAX];
    char name[2 * CF_FOLDER_NAME_BYTES + 1];  /* of the file: a hash of the job's key */
    char token[2 * CF_FOLDER_NAME_BYTES + 1]; /* of the notice in hand; "" if none */

    /* Rank 0's: */
    int unanswered;
    bool has_thread;
    pthread_t thread;
    uint64_t stop;
};

/* Chooses the folder, and makes it if need be. */
cf_status cf_folder_find(const struct cf_launch *launch, const struct cf_settings *settings,
                         struct cf_folder *folder);

/*
 * Rank 0. A notice of failure is held out until all have read it or time is up. An id is held out
 * in the background, until cf_folder_withdraw.
 */
cf_status cf_folder_post(struct cf_folder *folder, const struct cf_notice *notice,
                         const struct cf_patience *patience);

/* Takes a folder with nothing posted too. */
void cf_folder_withdraw(struct cf_folder *folder);

/* The other ranks. */
cf_status cf_folder_fetch(struct cf_folder *folder, const struct cf_patience *patience,
                          struct cf_notice *notice);

#endif
