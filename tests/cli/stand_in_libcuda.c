/* A driver with two unlike GPUs. It records being loaded, and fails as CF_TEST_DRIVER says. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char *mode)
{
    const char *wanted = getenv("CF_TEST_DRIVER");

    return wanted && strcmp(wanted, mode) == 0;
}

__attribute__((constructor)) static void record_load(void)
{
    const char *path = getenv("CF_TEST_DRIVER_LOG");
    int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;

    if (file >= 0) {
        dprintf(file, "loaded\n");
        close(file);
    }
}

int cuInit(unsigned flags)
{
    dprintf(STDOUT_FILENO, "chatter\n");
    if (is("crash"))
        raise(SIGKILL);
    while (is("hang"))
        pause();
    if (is("stub"))
        return 34;
    return is("mismatch") ? 803 : flags != 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = is("empty") ? 0 : 3;
    return 0;
}

int cuDeviceGetName(char *name, int capacity, int device)
{
    snprintf(name, (size_t)capacity, "Stand-in %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    const int second = is("future") ? 150 : 86;
    const int cc = device == 1 ? second : 90;

    if (!is("silent") || device == 0)
        *value = attribute == 75 ? cc / 10 : cc % 10;
    return attribute != 75 && attribute != 76;
}
