/* Joining from the launcher's environment. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <collforge/launch.h>

#include "base/text.h"
#include "runtime/launch/folder.h"
#include "runtime/launch/process.h"
#include "runtime/launch/secret.h"
#include "runtime/launch/servers.h"

/* A notice goes through a server in pieces that fit a PMI line. */
enum {
    PIECE = 256,
    PIECES = sizeof(struct cf_notice) / PIECE
};

struct attempt {
    struct cf_launch launch;
    struct cf_wishes wishes;
    unsigned number;              /* how many this process has made before */
    cf_status own;                /* what the other ranks must be told, */
    char message[CF_MESSAGE_MAX]; /* and why */
    cf_comm **comm;
};

/* The lock also covers the connections to the servers. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned attempts;
static pid_t server_user;  /* the process that has talked to a server */
static bool server_failed; /* which leaves its fences out of step */

static cf_status own_status(const struct attempt *attempt)
{
    return attempt->own == CF_OK ? CF_OK : cf_fail(attempt->own, "%s", attempt->message);
}

static cf_status join(const struct attempt *attempt, const struct cf_id *id)
{
    return cf_comm_join(id, attempt->launch.rank, attempt->launch.ranks, &attempt->wishes,
                        own_status(attempt), attempt->comm);
}

static void write_notice(const struct attempt *attempt, struct cf_notice *notice)
{
    cf_notice_write(0, attempt->launch.ranks, &attempt->wishes.settings, own_status(attempt),
                    notice);
}

/* If the ranks differ in their number or wire version, joining tells all of them so. */
static cf_status join_by_notice(const struct attempt *attempt, const struct cf_notice *notice)
{
    struct cf_id id;
    cf_status status = notice->status == CF_OK ? cf_id_read(&notice->id, &id)
                                               : cf_notice_check(notice, 0, notice->ranks);

    return status == CF_OK ? join(attempt, &id) : status;
}

static cf_status join_alone(const struct attempt *attempt)
{
    cf_status status = own_status(attempt);
    struct cf_id id;

    if (status == CF_OK)
        status = cf_id_create(&attempt->wishes.settings, &id);
    return status == CF_OK ? join(attempt, &id) : status;
}

static cf_status join_by_secret(const struct attempt *attempt)
{
    struct cf_id id;
    cf_status status = cf_secret_id(&attempt->launch, &attempt->wishes.settings, &id);

    if (status == CF_OK)
        status = join(attempt, &id);
    /* To each other, ranks with different secrets are strangers, and so look absent. */
    if (status == CF_ERROR_TIMEOUT)
        return cf_fail(status,
                       "%s. COLLFORGE_SECRET must be the same on all ranks, and rank 0 must be on "
                       "MASTER_ADDR or, without that, on the step's first node",
                       cf_last_error());
    return status;
}

static cf_status join_by_folder(const struct attempt *attempt)
{
    struct cf_folder folder;
    struct cf_notice notice;
    cf_status status = cf_folder_find(&attempt->launch, &attempt->wishes.settings, &folder);

    if (status != CF_OK)
        return status;
    if (attempt->launch.rank == 0) {
        write_notice(attempt, &notice);
        status = cf_folder_post(&folder, &notice, &attempt->wishes.patience);
    } else {
        status = cf_folder_fetch(&folder, &attempt->wishes.patience, &notice);
    }
    if (status == CF_OK)
        status = join_by_notice(attempt, &notice);
    cf_folder_withdraw(&folder);
    return status;
}

static cf_status join_by_key(struct attempt *attempt)
{
    struct cf_launch *launch = &attempt->launch;

    if (launch->key_is_local)
        cf_process_name_loopback(launch->key, sizeof launch->key);
    cf_text_append(launch->key, sizeof launch->key, ", communicator %u", attempt->number);
    cf_log(CF_LOG_DEBUG, "rank %d of %d joins %s", launch->rank, launch->ranks, launch->key);
    return attempt->wishes.settings.secret ? join_by_secret(attempt) : join_by_folder(attempt);
}

static cf_status pass_notice(const struct cf_server *server, const struct attempt *attempt,
                             struct cf_notice *notice)
{
    struct cf_wait wait = cf_wait_begin(&attempt->wishes.patience);
    bool is_first = attempt->launch.rank == 0;
    cf_status status = CF_OK;
    char keys[PIECES][32];
    char text[2 * PIECE + 2];

    for (size_t i = 0; i < PIECES; i++)
        snprintf(keys[i], sizeof keys[i], "collforge-%u-%zu", attempt->number, i);
    for (size_t i = 0; is_first && status == CF_OK && i < PIECES; i++) {
        cf_hex_write((char *)notice + i * PIECE, PIECE, text);
        status = server->put(keys[i], text, &wait);
    }
    if (status == CF_OK)
        status = server->fence(&wait);
    for (size_t i = 0; !is_first && status == CF_OK && i < PIECES; i++) {
        status = server->get(keys[i], &wait, text, sizeof text);
        if (status == CF_OK && !cf_hex_read(text, (char *)notice + i * PIECE, PIECE))
            status =
                cf_fail(CF_ERROR_SYSTEM, "the launcher's %s server has garbled the value of %s",
                        server->name, keys[i]);
    }
    return status;
}

static cf_status join_by_server(const struct cf_server *server, struct attempt *attempt)
{
    struct cf_launch *launch = &attempt->launch;
    struct cf_notice notice = {0};
    cf_status status;

    if (server_user && server_user != getpid())
        return cf_fail(CF_ERROR_UNSUPPORTED, "a forked process cannot join through its parent's "
                                             "launcher: use cf_comm_init");
    if (server_failed)
        return cf_fail(CF_ERROR_PEER, "an earlier exchange through the launcher broke off, so "
                                      "there can be no other: start the job again");
    status = server->open(&attempt->wishes, launch);
    if (status == CF_OK) {
        server_user = getpid();
        cf_log(CF_LOG_DEBUG, "rank %d of %d joins through %s", launch->rank, launch->ranks,
               server->name);
        if (launch->rank == 0)
            write_notice(attempt, &notice);
        status = pass_notice(server, attempt, &notice);
        server_failed = status != CF_OK;
    }
    if (status != CF_ERROR_TIMEOUT)
        return status == CF_OK ? join_by_notice(attempt, &notice) : status;
    server_failed = true;
    return cf_fail(
        status,
        "rank %d waited %.1f s for the other ranks, through %s: every process of the job "
        "must call cf_comm_init_env; if one is only slow, raise COLLFORGE_TIMEOUT",
        launch->rank, cf_seconds(attempt->wishes.patience.timeout_ns), server->name);
}

static cf_status join_by_launcher(struct attempt *attempt)
{
    switch (attempt->launch.launcher) {
    case CF_LAUNCHER_PMIX:
        return join_by_server(&cf_pmix_server, attempt);
    case CF_LAUNCHER_PMI:
        return join_by_server(&cf_pmi_server, attempt);
    case CF_LAUNCHER_SLURM:
    case CF_LAUNCHER_TORCH:
        return join_by_key(attempt);
    case CF_LAUNCHER_NONE:
        break;
    }
    return join_alone(attempt);
}

cf_status cf_comm_init_env(const cf_comm_config *config, cf_comm **comm)
{
    const struct cf_scene scene = cf_process_scene();
    cf_comm *unwanted;
    struct attempt attempt = {.comm = comm ? comm : &unwanted};
    cf_status status;

    *attempt.comm = NULL;
    attempt.own = cf_wishes_read(config, &attempt.wishes);
    if (!comm)
        attempt.own = cf_fail(CF_ERROR_ARGUMENT, "cf_comm_init_env: comm is NULL");
    cf_error_copy(attempt.message, sizeof attempt.message);
    status = cf_launch_detect(&scene, &attempt.launch);
    if (status != CF_OK)
        return status;
    pthread_mutex_lock(&lock);
    attempt.number = attempts++;
    status = join_by_launcher(&attempt);
    pthread_mutex_unlock(&lock);
    return status;
}
