#include "builder/inspect/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

cf_status cf_file_map(const char *path, struct cf_span *file)
{
    struct stat about;

    *file = (struct cf_span){(const unsigned char *)"", 0};
    if (stat(path, &about) != 0)
        return cf_fail(CF_ERROR_ARGUMENT, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return cf_fail(CF_ERROR_ARGUMENT, "it is a pipe or a device: copy it into a file first");
    if (about.st_size == 0)
        return CF_OK;

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return cf_fail_errno("cannot open it");

    void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    cf_status status = data == MAP_FAILED ? cf_fail_errno("cannot map it into memory") : CF_OK;

    close(fd);
    if (status == CF_OK)
        *file = (struct cf_span){data, (size_t)about.st_size};
    return status;
}

void cf_file_unmap(struct cf_span file)
{
    if (file.size > 0)
        munmap((void *)file.data, file.size);
}
