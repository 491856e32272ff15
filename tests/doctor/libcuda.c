/* Makes the stand-in driver, which it is linked with, look like a libcuda.so.1 of NVIDIA's. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/runtime/fake_cuda.h"

#ifndef CUDA
#define CUDA 13000
#endif

#ifdef BRANCHES
#define JSON "{\"format\":1,\"CUDA version\":\"13.0\",\"driver\":[" BRANCHES "],\"device\":[1,2]}"

__attribute__((section(".note.cuda.fwd_compatibility"), used, aligned(4))) static const struct {
    unsigned owner_size, size, type;
    char owner[20];
    char json[sizeof JSON];
} note = {19, sizeof JSON, 0, "NVIDIA Corporation", JSON};
#endif

/* CF_TEST_FAULT is "STEP hang", "STEP crash", "STEP exit" or "STEP ERROR_NUMBER". */
static int fault(const char *step)
{
    const char *text = getenv("CF_TEST_FAULT");

    if (!text || strncmp(text, step, strlen(step)) != 0)
        return 0;
    text += strlen(step) + 1;
    while (strcmp(text, "hang") == 0)
        pause();
    if (strcmp(text, "crash") == 0)
        raise(SIGKILL);
    if (strcmp(text, "exit") == 0)
        _exit(0);
    return (int)strtol(text, NULL, 10);
}

__attribute__((constructor)) static void describe(void)
{
    const char *gpus = getenv("CF_TEST_GPUS");

    fake_cuda.version = CUDA;
    fake_cuda.gpus = gpus ? (int)strtol(gpus, NULL, 10) : 1;
}

int cuInit(unsigned flags)
{
    (void)flags;
    dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW);
    dlopen("libnvidia-nvvm.so.4", RTLD_NOW);
    return fault("init");
}

int cuModuleLoadData(void **module, const void *image)
{
    *module = (void *)image;
    return fault("load");
}
