/*
 * One rank on the public API and host memory, which a test steers line by line.
 *
 *     cluster_rank id                prints a new unique id in hexadecimal
 *     cluster_rank ID RANK RANKS     joins that job
 *     cluster_rank                   joins the job that the environment describes
 *
 * Joining and each command get one line: "ok ..." or "STATUS: message". The commands are "abort"
 * and "check COUNT SALT", which calls every op. The end of input destroys the communicator.
 */
#include <collforge.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCHED_FDS 64

struct check {
    cf_comm *comm;
    int rank;
    int ranks;
    size_t count;
    uint32_t salt;
    uint32_t *own;
    uint32_t *all; /* on the root, which is the last rank */
};

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static void expect(uint32_t value, uint32_t expected, const char *op)
{
    if (value == expected)
        return;
    printf("%s gave %u in place of %u\n", op, value, expected);
    exit(1);
}

static uint32_t value_of(const struct check *check, int rank, size_t at)
{
    return (uint32_t)(rank + 1) * (check->salt + (uint32_t)at);
}

static void fill(const struct check *check)
{
    for (size_t at = 0; at < check->count; at++)
        check->own[at] = value_of(check, check->rank, at);
}

static cf_status check_allreduce(const struct check *check)
{
    int weights = check->ranks * (check->ranks + 1) / 2;
    cf_status status;

    fill(check);
    status = cf_allreduce(check->comm, check->own, check->own, check->count, CF_U32, CF_SUM,
                          CF_MEMORY_HOST, NULL);
    for (size_t at = 0; at < check->count && status == CF_OK; at++)
        expect(check->own[at], (uint32_t)weights * value_of(check, 0, at), "allreduce");
    return status;
}

static cf_status check_gather_and_scatter(const struct check *check)
{
    int root = check->ranks - 1;
    size_t count = check->count;
    cf_status status;

    fill(check);
    status =
        cf_gather(check->comm, check->own, check->all, count, CF_U32, root, CF_MEMORY_HOST, NULL);
    if (status != CF_OK)
        return status;
    for (size_t at = 0; check->all && at < count * (size_t)check->ranks; at++) {
        expect(check->all[at], value_of(check, (int)(at / count), at % count), "gather");
        check->all[at] = ~check->all[at];
    }
    status =
        cf_scatter(check->comm, check->all, check->own, count, CF_U32, root, CF_MEMORY_HOST, NULL);
    for (size_t at = 0; at < count && status == CF_OK; at++)
        expect(check->own[at], ~value_of(check, check->rank, at), "scatter");
    return status;
}

static cf_status check_ops(cf_comm *comm, const char *arguments)
{
    char *salt;
    struct check check = {comm, cf_comm_rank(comm), cf_comm_size(comm),
                          .count = strtoul(arguments, &salt, 10)};
    bool is_root = check.rank == check.ranks - 1;
    cf_status status;

    check.salt = (uint32_t)number(salt);
    check.own = calloc(check.count, sizeof *check.own);
    check.all = is_root ? calloc(check.count * (size_t)check.ranks, sizeof *check.all) : NULL;
    if (!check.own || (is_root && !check.all))
        abort();
    status = check_allreduce(&check);
    if (status == CF_OK)
        status = check_gather_and_scatter(&check);
    free(check.own);
    free(check.all);
    return status;
}

/* Init's listeners are short-lived, so the rank says when it has a new one, and waits for a line.
 */
static void pause_at_listeners(void *context)
{
    ino_t *seen = context;
    char line[16];

    for (int fd = 0; fd < WATCHED_FDS; fd++) {
        struct stat file;
        int listens = 0;

        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) !=
                0 ||
            !listens || fstat(fd, &file) != 0 || file.st_ino == seen[fd])
            continue;
        seen[fd] = file.st_ino;
        printf("listening %ju\n", (uintmax_t)file.st_ino);
        if (!fgets(line, sizeof line, stdin))
            _exit(1);
    }
}

static cf_status join(char **arguments, cf_comm **comm)
{
    static ino_t seen[WATCHED_FDS];
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    const char *user = getenv("CF_TEST_UID");
    cf_unique_id id;

    config.device = getenv("CF_TEST_SEEK_GPU") ? CF_DEVICE_AUTO : CF_DEVICE_NONE;
    config.progress = getenv("CF_TEST_PAUSE") ? pause_at_listeners : NULL;
    config.progress_context = seen;
    if (user && setuid((uid_t)number(user)) != 0)
        abort();
    if (!arguments[0])
        return cf_comm_init_env(&config, comm);
    for (size_t i = 0; i < sizeof id.bytes; i++)
        id.bytes[i] = (unsigned char)strtoul(
            (char[]){arguments[0][2 * i], arguments[0][2 * i + 1], '\0'}, NULL, 16);
    return cf_comm_init(&id, (int)number(arguments[1]), (int)number(arguments[2]), &config, comm);
}

static int complain(cf_status status, const char *message)
{
    printf("%s: %s\n", cf_status_string(status), message);
    return 1;
}

static int print_id(void)
{
    cf_unique_id id;
    cf_status status = cf_unique_id_create(&id);

    if (status != CF_OK)
        return complain(status, cf_last_error());
    for (size_t i = 0; i < sizeof id.bytes; i++)
        printf("%02x", id.bytes[i]);
    printf("\n");
    return 0;
}

int main(int argc, char **argv)
{
    char line[64];
    cf_comm *comm;
    cf_status status;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2)
        return print_id();
    status = join(argv + 1, &comm);
    if (status != CF_OK)
        return complain(status, cf_last_error());
    printf("ok %s", cf_comm_transport(comm, CF_MEMORY_HOST));
    for (int rank = 0; rank < cf_comm_size(comm); rank++)
        printf(" %d", cf_comm_node(comm, rank));
    printf("\n");
    while (fgets(line, sizeof line, stdin)) {
        status = strcmp(line, "abort\n") == 0 ? cf_comm_abort(comm)
                                              : check_ops(comm, line + strlen("check"));
        if (status == CF_OK)
            printf("ok\n");
        else
            complain(status, cf_comm_error(comm));
    }
    return cf_comm_destroy(comm) != CF_OK;
}
