/* PMI-1, as MPICH's Hydra serves it: lines of name=value words. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/launch/pmi_socket.h"
#include "runtime/launch/process.h"
#include "runtime/launch/servers.h"

#define FINALIZE_NS (5 * CF_SECOND)

static struct {
    struct cf_pmi_socket link;
    char store[257]; /* the name of the job's key-value store */
    pid_t owner;     /* 0 until connected */
    bool unanswered; /* a request's answer may still come */
    bool exits_well;
} pmi = {.link = {-1, 0, -1}};

/* "" if the line has no such word. */
static const char *word(const char *line, const char *name, char *value, size_t capacity)
{
    size_t length = strlen(name);

    *value = '\0';
    while (*line) {
        size_t size = strcspn(line, " ");

        if (strncmp(line, name, length) == 0 && line[length] == '=')
            snprintf(value, capacity, "%.*s", (int)(size - length - 1), line + length + 1);
        line += size + strspn(line + size, " ");
    }
    return value;
}

static cf_status expect(const char *command, const struct cf_wait *wait, char *line)
{
    cf_status status = cf_pmi_socket_receive(&pmi.link, wait, line);
    char value[32];

    if (status != CF_OK)
        return status;
    pmi.unanswered = false;
    if (strcmp(word(line, "cmd", value, sizeof value), command) == 0 &&
        (!*word(line, "rc", value, sizeof value) || strcmp(value, "0") == 0))
        return CF_OK;
    return cf_fail(CF_ERROR_SYSTEM,
                   "the launcher answered \"%.60s\" where PMI-1 has a successful %s: if the "
                   "program's MPI speaks PMI-2, use cf_comm_init_allgather",
                   line, command);
}

static cf_status ask(const char *request, const char *command, const struct cf_wait *wait,
                     char *answer)
{
    cf_status status = cf_pmi_socket_send(&pmi.link, request, wait);

    pmi.unanswered = true;
    return status == CF_OK ? expect(command, wait, answer) : status;
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    pmi.exits_well = status == 0 && getpid() == pmi.owner;
}

/* A destructor runs after the program's exit handlers, one of which may call MPI_Finalize. */
__attribute__((destructor)) static void finalize(void)
{
    const struct cf_patience patience = {.timeout_ns = FINALIZE_NS};
    struct cf_wait wait;
    char answer[CF_PMI_LINE_MAX];

    if (!pmi.exits_well || pmi.unanswered || !cf_pmi_socket_is_open(&pmi.link) ||
        cf_process_has_finalized_mpi())
        return;
    wait = cf_wait_begin(&patience);
    ask("cmd=finalize\n", "finalize_ack", &wait, answer);
}

/* On PMI_PORT a rank says who it is, and is told the size, its rank and a debug flag. */
static cf_status introduce(struct cf_launch *launch, const struct cf_wait *wait)
{
    char request[64];
    char answer[CF_PMI_LINE_MAX];
    char value[32];
    uint64_t size;
    cf_status status;

    snprintf(request, sizeof request, "cmd=initack pmiid=%d\n", launch->rank);
    status = ask(request, "initack", wait, answer);
    for (int i = 0; status == CF_OK && i < 3; i++) {
        status = expect("set", wait, answer);
        if (status == CF_OK && cf_text_to_number(word(answer, "size", value, sizeof value), &size))
            launch->ranks = size <= INT_MAX ? (int)size : 0;
    }
    if (status == CF_OK && launch->rank >= launch->ranks)
        return cf_fail(CF_ERROR_SYSTEM, "PMI gives no job size that fits rank %d", launch->rank);
    return status;
}

static cf_status greet(const struct cf_wait *wait)
{
    char answer[CF_PMI_LINE_MAX];
    cf_status status =
        ask("cmd=init pmi_version=1 pmi_subversion=1\n", "response_to_init", wait, answer);

    if (status == CF_OK)
        status = ask("cmd=get_my_kvsname\n", "my_kvsname", wait, answer);
    if (status != CF_OK)
        return status;
    word(answer, "kvsname", pmi.store, sizeof pmi.store);
    pmi.owner = getpid();
    cf_process_on_exit(note_exit);
    return CF_OK;
}

static cf_status open_server(const struct cf_wishes *wishes, struct cf_launch *launch)
{
    struct cf_wait wait = cf_wait_begin(&wishes->patience);
    cf_status status = cf_pmi_socket_open(launch, &wait, &pmi.link);

    if (status == CF_OK && launch->pmi_port)
        status = introduce(launch, &wait);
    if (status == CF_OK && !pmi.owner)
        status = greet(&wait);
    return status;
}

static cf_status put(const char *key, const char *value, const struct cf_wait *wait)
{
    char request[CF_PMI_LINE_MAX];
    char answer[CF_PMI_LINE_MAX];

    snprintf(request, sizeof request, "cmd=put kvsname=%s key=%s value=%s\n", pmi.store, key,
             value);
    return ask(request, "put_result", wait, answer);
}

static cf_status fence(const struct cf_wait *wait)
{
    char answer[CF_PMI_LINE_MAX];

    return ask("cmd=barrier_in\n", "barrier_out", wait, answer);
}

static cf_status get(const char *key, const struct cf_wait *wait, char *value, size_t capacity)
{
    char request[CF_PMI_LINE_MAX];
    char answer[CF_PMI_LINE_MAX];
    cf_status status;

    snprintf(request, sizeof request, "cmd=get kvsname=%s key=%s\n", pmi.store, key);
    status = ask(request, "get_result", wait, answer);
    if (status == CF_OK)
        word(answer, "value", value, capacity);
    return status;
}

const struct cf_server cf_pmi_server = {"PMI", open_server, put, fence, get};
