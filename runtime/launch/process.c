#include "runtime/launch/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

/* "" if it cannot be read. */
static const char *read_text(const char *path, char *text, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, capacity - 1);

    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

/* The daemon that started the task calls itself "slurmstepd: [JOB.STEP]". */
static bool is_in_batch_script(void)
{
    const char *task = getenv("SLURM_TASK_PID");
    const char *parent;
    char path[64];
    char text[512];

    if (!task)
        return false;
    snprintf(path, sizeof path, "/proc/%ld/status", strtol(task, NULL, 10));
    parent = strstr(read_text(path, text, sizeof text), "\nPPid:");
    if (!parent)
        return false;
    snprintf(path, sizeof path, "/proc/%ld/cmdline", strtol(parent + strlen("\nPPid:"), NULL, 10));
    return strstr(read_text(path, text, sizeof text), "slurmstepd") && strstr(text, ".batch]");
}

/* An interactive shell gives each command a process group; a script leaves it in the session's
 * first. */
static bool is_at_prompt(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (terminal < 0)
        return false;
    close(terminal);
    return getpgrp() != getsid(0);
}

struct cf_scene cf_process_scene(void)
{
    return (struct cf_scene){(const char *const *)environ, is_at_prompt(), is_in_batch_script()};
}

bool cf_process_has_finalized_mpi(void)
{
    void *symbol = dlsym(RTLD_DEFAULT, "PMPI_Finalized");
    int (*finalized)(int *flag);
    int flag = 0;

    memcpy((void *)&finalized, (void *)&symbol, sizeof symbol);
    return symbol && finalized(&flag) == 0 && flag;
}

void cf_process_name_loopback(char *text, size_t capacity)
{
    char node[37] = "";
    struct stat network;

    if (!*read_text("/proc/sys/kernel/random/boot_id", node, sizeof node))
        gethostname(node, sizeof node - 1);
    cf_text_append(text, capacity, ", node %s", node);
    if (stat("/proc/self/ns/net", &network) == 0)
        cf_text_append(text, capacity, "/%llu", (unsigned long long)network.st_ino);
}

void cf_process_on_exit(void (*handler)(int status, void *unused))
{
    static const char here = 0;
    Dl_info library;

    if (dladdr(&here, &library))
        (void)dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    on_exit(handler, NULL);
}
