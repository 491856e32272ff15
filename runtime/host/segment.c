#include "runtime/host/segment.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/bootstrap/socket.h"

static cf_status create(size_t bytes, int *fd)
{
    struct rlimit limit;

    /* Beyond it, ftruncate would end the process. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return cf_fail(
            CF_ERROR_SYSTEM,
            "the node's shared memory takes %zu bytes, and ulimit -f allows %zu: raise it", bytes,
            (size_t)limit.rlim_cur);
    *fd = memfd_create("collforge", MFD_CLOEXEC);
    if (*fd < 0 || fchmod(*fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(*fd, (off_t)bytes) != 0)
        return cf_fail_errno("cannot make %zu MiB of shared memory; see ulimit -n", bytes >> 20);
    return CF_OK;
}

static cf_status map(struct cf_segment *segment, int fd, size_t bytes)
{
    void *memory;

    if (fd < 0)
        return cf_fail(CF_ERROR_SYSTEM, "cannot receive the node's shared memory: raise ulimit -n");
    memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return cf_fail_errno("cannot map %zu MiB of shared memory; see ulimit -v", bytes >> 20);
    *segment = (struct cf_segment){memory, bytes};
    return CF_OK;
}

cf_status cf_segment_open(struct cf_segment *segment, struct cf_bootstrap *node, cf_status own,
                          size_t bytes)
{
    static const int first = 0;
    int made = -1;
    int received = -1;
    struct cf_exchange handover = {.fd = &made, .fds = &received, .from = &first, .from_count = 1};
    cf_status status = own == CF_OK && node->rank == first ? create(bytes, &made) : own;

    status = cf_bootstrap_exchange(node, status, &handover);
    if (status == CF_OK)
        status = map(segment, node->rank == first ? made : received, bytes);
    cf_fd_close(&made);
    cf_fd_close(&received);
    return status;
}

void cf_segment_close(struct cf_segment *segment)
{
    if (segment->hall)
        munmap(segment->hall, segment->bytes);
    segment->hall = NULL;
}

void *cf_map_pinnable(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return NULL;
    /* Copying on write after a fork would part this process from the pages that are pinned. */
    if (madvise(pages, bytes, MADV_DONTFORK) == 0)
        return pages;
    munmap(pages, bytes);
    return NULL;
}
