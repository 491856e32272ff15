#include "builder/util/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/util/file.h"

enum {
    EXIT_NOT_STARTED = 127
};

static volatile sig_atomic_t caught_signal;
static volatile sig_atomic_t running_child;

static void on_signal(int number)
{
    int saved = errno;

    caught_signal = number;
    if (running_child > 0)
        kill(running_child, number);
    errno = saved;
}

void cf_signals_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = on_signal};

    for (size_t i = 0; i < CF_COUNT_OF(numbers); i++) {
        struct sigaction old;

        /* An ignored one stays ignored, as nohup wants. */
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void cf_signals_resend(void)
{
    if (caught_signal) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
}

const char *cf_environment_get(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

const char *cf_program_find(struct cf_arena *arena, const char *name)
{
    const char *search = cf_environment_get("PATH");
    struct cf_strings folders = cf_strings_split(arena, search ? search : "/usr/bin:/bin", ":");

    if (strchr(name, '/')) {
        folders = cf_strings_split(arena, cf_path_parent(arena, name), "");
        name = cf_path_name(name);
    }
    /* The last part is not resolved: many programs act on the name that they were called by. */
    for (size_t i = 0; i < folders.count; i++)
        if (cf_path_is_program(cf_path_join(arena, folders.items[i], name)))
            return cf_path_join(arena, cf_path_resolve(arena, folders.items[i]), name);
    return NULL;
}

static _Noreturn void become(const char *program, const struct cf_process *process, int output_fd)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    /* A killed builder must not leave Ninja at work in a folder that is no longer locked. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    for (const char *const *entry = process->environment; entry && *entry; entry++)
        putenv((char *)*entry);
    if (!process->folder || chdir(process->folder) == 0) {
        size_t count = 0;

        while (process->argv[count])
            count++;

        const char **argv = calloc(count + 1, sizeof *argv);

        if (argv) {
            memcpy(argv, process->argv, count * sizeof *argv);
            argv[0] = program;
            execv(program, (char *const *)argv);
        }
    }
    dprintf(STDERR_FILENO, "cannot start %s: %s\n", program, strerror(errno));
    _exit(EXIT_NOT_STARTED);
}

static const char *read_to_end(struct cf_arena *arena, int fd)
{
    struct cf_buffer buffer = {.arena = arena};
    char chunk[4096];

    for (;;) {
        ssize_t length = read(fd, chunk, sizeof chunk);

        if (length > 0)
            cf_buffer_add(&buffer, chunk, (size_t)length);
        else if (length == 0 || errno != EINTR)
            return cf_buffer_text(&buffer);
    }
}

static cf_status interrupted(void)
{
    return cf_fail(CF_ERROR_ABORTED, "interrupted; run the same command again to go on");
}

cf_status cf_signals_check(void)
{
    return caught_signal ? interrupted() : CF_OK;
}

static cf_status verdict(int result, const char *name)
{
    if (caught_signal)
        return interrupted();
    if (WIFSIGNALED(result))
        return cf_fail(CF_ERROR_SYSTEM, "%s was ended by signal %d", name, WTERMSIG(result));
    if (WEXITSTATUS(result) != 0)
        return cf_fail(CF_ERROR_SYSTEM, "%s failed with status %d", name, WEXITSTATUS(result));
    return CF_OK;
}

static cf_status wait_for(pid_t child, const char *name)
{
    int result = 0;
    pid_t ended;

    do
        ended = waitpid(child, &result, 0);
    while (ended < 0 && errno == EINTR);
    running_child = 0;
    return ended < 0 ? cf_fail_errno("cannot wait for %s", name) : verdict(result, name);
}

cf_status cf_process_run(struct cf_arena *arena, const struct cf_process *process,
                         const char **output)
{
    const char *name = process->argv[0];
    const char *program = cf_program_find(arena, name);
    int ends[2] = {-1, STDERR_FILENO};

    if (output)
        *output = "";
    if (caught_signal)
        return interrupted();
    if (!program)
        return cf_fail(CF_ERROR_SYSTEM, "cannot find the program %s", name);
    if (output && pipe2(ends, O_CLOEXEC) != 0)
        return cf_fail_errno("cannot start %s", name);

    pid_t child = fork();

    if (child == 0)
        become(program, process, ends[1]);

    cf_status status = child < 0 ? cf_fail_errno("cannot start %s", name) : CF_OK;

    running_child = child;
    if (output) {
        close(ends[1]);
        *output = read_to_end(arena, ends[0]);
        close(ends[0]);
    }
    return status == CF_OK ? wait_for(child, name) : status;
}

cf_status cf_process_run_quietly(struct cf_arena *arena, const struct cf_process *process)
{
    const char *output;
    cf_status status = cf_process_run(arena, process, &output);

    if (status == CF_ERROR_SYSTEM)
        fputs(output, stderr);
    return status;
}

struct child {
    pid_t pid;  /* 0 if it is not running */
    int output; /* a file in memory */
};

static cf_status start(struct cf_arena *arena, const struct cf_process *process,
                       struct child *child)
{
    const char *name = process->argv[0];
    const char *program = cf_program_find(arena, name);

    if (caught_signal)
        return interrupted();
    if (!program)
        return cf_fail(CF_ERROR_SYSTEM, "cannot find the program %s", name);
    child->output = memfd_create("output", MFD_CLOEXEC);
    if (child->output < 0)
        return cf_fail_errno("cannot start %s", name);

    pid_t pid = fork();

    if (pid == 0)
        become(program, process, child->output);
    if (pid > 0) {
        child->pid = pid;
        return CF_OK;
    }

    cf_status status = cf_fail_errno("cannot start %s", name);

    close(child->output);
    return status;
}

/* Waits until one of the children has ended, and gives its index; `count` if none is left. */
static size_t wait_for_any(const struct child *children, size_t count, int *result)
{
    for (;;) {
        for (size_t i = 0; caught_signal && i < count; i++)
            if (children[i].pid)
                kill(children[i].pid, caught_signal);

        pid_t ended = wait(result);

        if (ended < 0 && errno != EINTR)
            return count;
        for (size_t i = 0; i < count; i++)
            if (children[i].pid == ended)
                return i;
    }
}

cf_status cf_processes_run_quietly(struct cf_arena *arena, const struct cf_process *processes,
                                   size_t count, unsigned jobs)
{
    struct child *children = cf_arena_alloc(arena, count * sizeof *children);
    cf_status status = CF_OK;
    size_t running = 0;

    for (size_t next = 0; running > 0 || (status == CF_OK && next < count);) {
        if (status == CF_OK && next < count && running < jobs) {
            status = start(arena, &processes[next], &children[next]);
            running += status == CF_OK;
            next++;
            continue;
        }

        int result = 0;
        size_t i = wait_for_any(children, next, &result);

        if (i == next)
            return cf_fail_errno("cannot wait for %s", processes[0].argv[0]);
        if (status == CF_OK) {
            status = verdict(result, processes[i].argv[0]);
            if (status == CF_ERROR_SYSTEM && lseek(children[i].output, 0, SEEK_SET) == 0)
                fputs(read_to_end(arena, children[i].output), stderr);
        }
        close(children[i].output);
        children[i].pid = 0;
        running--;
    }
    return status;
}
