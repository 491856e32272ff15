#include "tests/stress/ledger.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/runtime/fake_cuda.h"

const char *ledger_stand_in;

static atomic_long blocks, mapped, threads, countdown;
static const char *_Atomic failed;

void ledger_fail_in(long requests)
{
    failed = NULL;
    countdown = requests;
}

const char *ledger_failed(void)
{
    return failed;
}

static bool fails(const char *function, int error)
{
    if (countdown <= 0 || atomic_fetch_sub(&countdown, 1) != 1)
        return false;
    failed = function;
    errno = error;
    return true;
}

static void *count_block(void *block)
{
    blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-*) */
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP_BLOCK(name, parameters, ...)                                                          \
    WRAP(void *, name, parameters)                                                                 \
    {                                                                                              \
        return fails(#name, ENOMEM) ? NULL : count_block(__real_##name(__VA_ARGS__));              \
    }

#define WRAP_DESCRIPTOR(name, parameters, ...)                                                     \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        return fails(#name, EMFILE) ? -1 : __real_##name(__VA_ARGS__);                             \
    }

WRAP_BLOCK(malloc, (size_t size), size)
WRAP_BLOCK(calloc, (size_t count, size_t size), count, size)
WRAP_BLOCK(strdup, (const char *text), text)
WRAP_DESCRIPTOR(accept4, (int fd, void *address, socklen_t *size, int flags), fd, address, size,
                flags)
WRAP_DESCRIPTOR(eventfd, (unsigned value, int flags), value, flags)
WRAP_DESCRIPTOR(memfd_create, (const char *name, unsigned flags), name, flags)

/* Without its Unix socket a rank has nobody to tell, and the others can only wait for it. */
WRAP(int, socket, (int domain, int type, int protocol))
{
    return domain != AF_UNIX && fails("socket", EMFILE) ? -1
                                                        : __real_socket(domain, type, protocol);
}

WRAP(void *, realloc, (void *block, size_t size))
{
    if (fails("realloc", ENOMEM))
        return NULL;
    return block ? __real_realloc(block, size) : count_block(__real_realloc(NULL, size));
}

WRAP(int, posix_memalign, (void **block, size_t alignment, size_t size))
{
    int error =
        fails("posix_memalign", ENOMEM) ? ENOMEM : __real_posix_memalign(block, alignment, size);

    blocks += error == 0;
    return error;
}

WRAP(void, free, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, (void *at, size_t size, int protection, int flags, int fd, off_t offset))
{
    void *memory =
        fails("mmap", ENOMEM) ? MAP_FAILED : __real_mmap(at, size, protection, flags, fd, offset);

    mapped += memory == MAP_FAILED ? 0 : (long)size;
    return memory;
}

WRAP(int, munmap, (void *at, size_t size))
{
    mapped -= (long)size;
    return __real_munmap(at, size);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument))
{
    int error = fails("pthread_create", EAGAIN)
                    ? EAGAIN
                    : __real_pthread_create(thread, attributes, body, argument);

    threads += error == 0;
    return error;
}

WRAP(int, pthread_join, (pthread_t thread, void **result))
{
    threads--;
    return __real_pthread_join(thread, result);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-*) */

static long count_entries(const char *path)
{
    DIR *folder = opendir(path);
    long count = 0;

    CHECK(folder, "cannot read %s", path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static long count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    long count = 0;

    CHECK(maps, "cannot read the mappings");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "/memfd:") != NULL;
    fclose(maps);
    return count;
}

static long count_driver_objects(void)
{
    void *driver = ledger_stand_in ? dlopen(ledger_stand_in, RTLD_NOW | RTLD_NOLOAD) : NULL;
    struct fake_cuda *state = driver ? dlsym(driver, "fake_cuda") : NULL;

    CHECK(state || !ledger_stand_in, "the stand-in driver is not loaded");
    return state ? state->live : 0;
}

struct census ledger_census(void)
{
    return (struct census){{blocks, mapped, threads, count_entries("/proc/self/task"),
                            count_entries("/proc/self/fd"), count_shared_mappings(),
                            count_driver_objects()}};
}

void ledger_expect(const struct census *before, const char *occasion)
{
    static const char *const names[HOLDINGS] = {"heap blocks",   "mapped bytes", "unjoined threads",
                                                "live threads",  "descriptors",  "shared mappings",
                                                "driver objects"};
    struct census now = ledger_census();

    /* The kernel lists a thread for a moment after it has been joined. */
    for (int i = 0; i < 1000 && now.held[LIVE_THREADS] > before->held[LIVE_THREADS]; i++) {
        cf_sleep(0.005);
        now = ledger_census();
    }
    for (enum holding i = 0; i < HOLDINGS; i++)
        CHECK(i == LIVE_THREADS ? now.held[i] <= before->held[i] : now.held[i] == before->held[i],
              "%s: %ld %s became %ld", occasion, before->held[i], names[i], now.held[i]);
}
