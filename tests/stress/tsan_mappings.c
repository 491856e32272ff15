/*
 * ThreadSanitizer knows memory by its address, and each rank maps its node's at one of its own. So
 * that it sees their races, and their orderings, ranks that map the same file share one mapping.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping {
    void *address;
    ino_t file;
    int users;
} mappings[64];

/* The file's entry, or else a free one. */
static struct mapping *find(ino_t file)
{
    struct mapping *unused = NULL;

    for (size_t i = 0; i < CF_COUNT_OF(mappings); i++) {
        if (mappings[i].users == 0)
            unused = &mappings[i];
        else if (mappings[i].file == file)
            return &mappings[i];
    }
    if (!unused)
        abort();
    return unused;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void *__real_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *at, size_t size);

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct mapping *mapping;
    struct stat facts;
    void *address;

    if (!(flags & MAP_SHARED) || fd < 0 || fstat(fd, &facts) != 0)
        return __real_mmap(at, size, protection, flags, fd, offset);
    pthread_mutex_lock(&lock);
    mapping = find(facts.st_ino);
    address =
        mapping->users ? mapping->address : __real_mmap(at, size, protection, flags, fd, offset);
    if (address != MAP_FAILED)
        *mapping = (struct mapping){address, facts.st_ino, mapping->users + 1};
    pthread_mutex_unlock(&lock);
    return address;
}

int __wrap_munmap(void *at, size_t size)
{
    int users = 0;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < CF_COUNT_OF(mappings); i++)
        if (mappings[i].users > 0 && mappings[i].address == at)
            users = --mappings[i].users;
    pthread_mutex_unlock(&lock);
    return users > 0 ? 0 : __real_munmap(at, size);
}

const char *__tsan_default_options(void)
{
    return "halt_on_error=1:atexit_sleep_ms=0";
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
