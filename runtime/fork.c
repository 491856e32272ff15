#include "runtime/fork.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct withheld {
    struct withheld *next;
    int fd;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct withheld *withheld;

unsigned cf_forks;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* The entries stay, as not every allocator is ready for use yet. */
static void in_child(void)
{
    cf_forks++;
    for (struct withheld *entry = withheld; entry; entry = entry->next) {
        if (entry->fd >= 0)
            close(entry->fd);
        entry->fd = -1;
    }
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

unsigned cf_fork_watch(void)
{
    pthread_once(&once, watch_forks);
    return cf_forks;
}

void cf_fork_withhold(int fd)
{
    struct withheld *entry = malloc(sizeof *entry);

    if (!entry)
        return;
    cf_fork_watch();
    pthread_mutex_lock(&lock);
    *entry = (struct withheld){withheld, fd};
    withheld = entry;
    pthread_mutex_unlock(&lock);
}

void cf_fork_close(int fd)
{
    struct withheld **link = &withheld;
    struct withheld *entry;

    /* Or a child might inherit the lock while it is held. */
    cf_fork_watch();
    pthread_mutex_lock(&lock);
    while (*link && (*link)->fd != fd)
        link = &(*link)->next;
    entry = *link;
    if (entry)
        *link = entry->next;
    close(fd);
    pthread_mutex_unlock(&lock);
    free(entry);
}
