#include "tools/doctor/apart.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"

void *cf_apart_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        fprintf(stderr, "error: no memory for %zu bytes\n", bytes);
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* A child that never ends must not hold the caller's pipes open, or write into the report. */
static void detach(bool silent)
{
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (nothing < 0)
        return;
    dup2(nothing, STDOUT_FILENO);
    if (silent)
        dup2(nothing, STDERR_FILENO);
    close(nothing);
}

struct cf_apart cf_apart_start(void (*work)(void *context), void *context, bool silent)
{
    struct cf_apart apart = {.returned = cf_apart_memory(sizeof(bool)),
                             .start = cf_wait_begin(&(struct cf_patience){0}).start};

    /* If the caller's parent ignores it, children leave no status. */
    signal(SIGCHLD, SIG_DFL);
    apart.child = fork();
    apart.error = errno;
    if (apart.child != 0)
        return apart;
    detach(silent);
    work(context);
    *apart.returned = true;
    _exit(EXIT_SUCCESS);
}

static bool ends(pid_t child, const struct cf_wait *wait, int *state)
{
    while (waitpid(child, state, WNOHANG) == 0) {
        if (cf_wait_left(wait) == 0)
            return false;
        usleep(2000);
    }
    return true;
}

static cf_status await(struct cf_apart apart, uint64_t timeout_ns)
{
    struct cf_patience patience = {.timeout_ns = timeout_ns};
    struct cf_wait wait = cf_wait_begin(&patience);
    int state = 0;

    wait.start = apart.start;
    if (!ends(apart.child, &wait, &state)) {
        /* A process stuck inside the kernel driver outlives SIGKILL. */
        kill(apart.child, SIGKILL);
        patience.timeout_ns = CF_SECOND;
        wait = cf_wait_begin(&patience);
        ends(apart.child, &wait, &state);
        if (!*apart.returned)
            return cf_fail(CF_ERROR_TIMEOUT, "hung for %g s", cf_seconds(timeout_ns));
    }
    if (*apart.returned)
        return CF_OK;
    if (WIFSIGNALED(state))
        return cf_fail(CF_ERROR_SYSTEM, "crashed (%s)", strsignal(WTERMSIG(state)));
    return cf_fail(CF_ERROR_SYSTEM, "crashed (exit status %d)", WEXITSTATUS(state));
}

cf_status cf_apart_finish(struct cf_apart apart, uint64_t timeout_ns)
{
    cf_status status = apart.child > 0 ? await(apart, timeout_ns)
                                       : cf_fail(CF_ERROR_SYSTEM, "got no process to run in (%s)",
                                                 strerror(apart.error));

    munmap(apart.returned, sizeof *apart.returned);
    return status;
}
