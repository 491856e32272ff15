#include "runtime/bootstrap/identity.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

static uint64_t hash(uint64_t value, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        value = (value ^ ((const unsigned char *)bytes)[i]) * FNV_PRIME;
    return value;
}

/* Without /proc this is a constant, and only the host name tells nodes apart. */
static uint64_t hash_network(void)
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    char boot[64];
    ssize_t size = fd < 0 ? 0 : read(fd, boot, sizeof boot);
    uint64_t value = hash(FNV_BASIS, boot, size > 0 ? (size_t)size : 0);
    struct stat space;

    if (fd >= 0)
        close(fd);
    if (stat("/proc/thread-self/ns/net", &space) == 0 || stat("/proc/self/ns/net", &space) == 0)
        value = hash(value, &space.st_ino, sizeof space.st_ino);
    return value ? value : 1;
}

void cf_identity_find(const char *host_id, struct cf_identity *identity)
{
    memset(identity, 0, sizeof *identity);
    identity->network = hash_network();
    if (host_id) {
        snprintf(identity->host, sizeof identity->host, "%s", host_id);
        identity->node = hash(FNV_BASIS, host_id, strlen(host_id));
    } else {
        gethostname(identity->host, sizeof identity->host - 1);
        identity->node = hash(identity->network, identity->host, strlen(identity->host));
    }
}
