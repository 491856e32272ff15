#include "runtime/launch/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

/* Such a shell gives each command a process group; a script leaves it in the session's first. */
bool cf_process_is_at_prompt(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (terminal < 0)
        return false;
    close(terminal);
    return getpgrp() != getsid(0);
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
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    char node[37] = "";
    struct stat network;

    if (fd < 0 || read(fd, node, sizeof node - 1) <= 0)
        gethostname(node, sizeof node - 1);
    if (fd >= 0)
        close(fd);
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
