#include "builder/archs/detect.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/driver_error.h"
#include "base/text.h"

/* From cuda.h, which the builder does without. */
enum {
    ATTRIBUTE_CC_MAJOR = 75,
    ATTRIBUTE_CC_MINOR = 76
};

struct driver {
    int (*init)(unsigned flags);
    int (*get_version)(int *version);
    int (*get_count)(int *count);
    int (*get_device)(int *device, int ordinal);
    int (*get_name)(char *name, int capacity, int device);
    int (*get_attribute)(int *value, int attribute, int device);
};

#define FOUND_NONE(gpus, ...)                                                                      \
    ((gpus)->count = 0, cf_text_append((gpus)->why_none, sizeof(gpus)->why_none, __VA_ARGS__))

static bool load_driver(const char *name, struct driver *driver, struct cf_gpus *gpus)
{
    const struct {
        const char *symbol;
        void *field;
        bool needed;
    } functions[] = {
        {"cuInit", &driver->init, true},
        {"cuDeviceGetCount", &driver->get_count, true},
        {"cuDeviceGetAttribute", &driver->get_attribute, true},
        {"cuDriverGetVersion", &driver->get_version, false},
        {"cuDeviceGet", &driver->get_device, false},
        {"cuDeviceGetName", &driver->get_name, false},
    };
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

    if (!library) {
        FOUND_NONE(gpus, "no CUDA driver can be loaded (%s)", dlerror());
        return false;
    }
    for (size_t i = 0; i < CF_COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].symbol);

        if (!address && functions[i].needed) {
            FOUND_NONE(gpus, "%s is no CUDA driver: it lacks %s", name, functions[i].symbol);
            return false;
        }
        memcpy(functions[i].field, &address, sizeof address);
    }
    return true;
}

static bool describe_gpu(const struct driver *driver, int ordinal, struct cf_gpu *gpu)
{
    int device = ordinal;
    int major = 0;
    int minor = -1;

    if ((driver->get_device && driver->get_device(&device, ordinal) != 0) ||
        driver->get_attribute(&major, ATTRIBUTE_CC_MAJOR, device) != 0 ||
        driver->get_attribute(&minor, ATTRIBUTE_CC_MINOR, device) != 0 || major < 1 || major > 99 ||
        minor < 0 || minor > 9)
        return false;
    gpu->cc = (unsigned)(major * 10 + minor);
    if (!driver->get_name || driver->get_name(gpu->name, sizeof gpu->name - 1, device) != 0)
        strcpy(gpu->name, "unnamed GPU");
    return true;
}

static void ask_driver(const char *name, struct cf_gpus *gpus)
{
    struct driver driver;
    int version = 0;
    int count = 0;

    if (!load_driver(name, &driver, gpus))
        return;

    int error = driver.init(0);

    if (error == 0)
        error = driver.get_count(&count);
    if (error == 0 && count <= 0)
        error = CF_DRIVER_NO_GPU;
    if (error != 0) {
        const struct cf_driver_error *known = cf_driver_error_find(error);

        FOUND_NONE(gpus, "%s gives error %d: it %s", name, error,
                   known ? known->cause : "does not start");
        return;
    }
    if (driver.get_version && driver.get_version(&version) == 0 && version > 0)
        gpus->driver_cuda = (unsigned)version;
    for (int i = 0; i < count && i < CF_GPUS_MAX; i++) {
        if (!describe_gpu(&driver, i, &gpus->items[gpus->count++])) {
            FOUND_NONE(gpus, "%s gives no compute capability for GPU %d", name, i);
            return;
        }
    }
}

static _Noreturn void answer(const char *name, int fd)
{
    int nothing = open("/dev/null", O_WRONLY);
    struct cf_gpus gpus = {.looked = true};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A driver that never returns must not hold the caller's pipes open, or write into them. */
    if (nothing >= 0) {
        dup2(nothing, STDOUT_FILENO);
        dup2(nothing, STDERR_FILENO);
    }
    ask_driver(name, &gpus);
    _exit(write(fd, &gpus, sizeof gpus) == sizeof gpus ? EXIT_SUCCESS : EXIT_FAILURE);
}

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void await_answer(const char *name, int fd, uint64_t timeout_ms, struct cf_gpus *gpus)
{
    uint64_t start = now_ms();
    struct cf_gpus received;
    size_t size = 0;

    while (size < sizeof received) {
        struct pollfd readable = {.fd = fd, .events = POLLIN};

        if (now_ms() - start > timeout_ms) {
            FOUND_NONE(gpus, "%s gave no answer in %g seconds (COLLFORGE_DETECTION_TIMEOUT)", name,
                       (double)timeout_ms / 1000);
            return;
        }
        if (poll(&readable, 1, 100) <= 0)
            continue;

        ssize_t length = read(fd, (char *)&received + size, sizeof received - size);

        if (length <= 0) {
            FOUND_NONE(gpus, "%s crashed when asked for the GPUs", name);
            return;
        }
        size += (size_t)length;
    }
    *gpus = received;
}

/* A process stuck inside the kernel driver outlives SIGKILL, so this wait is bounded too. */
static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    for (int tries = 0; tries < 1000 && waitpid(child, NULL, WNOHANG) == 0; tries++)
        usleep(1000);
}

static const char *forbidding_variable(const struct cf_context *context)
{
    static const char *const others[] = {"IGNORE_CUDA_DETECTION", "DS_IGNORE_CUDA_DETECTION"};

    if (context->settings.ignore_detection)
        return "COLLFORGE_IGNORE_CUDA_DETECTION";
    for (size_t i = 0; i < CF_COUNT_OF(others); i++)
        if (cf_switch_is_on(getenv(others[i])))
            return others[i];
    return NULL;
}

void cf_gpus_detect(const struct cf_context *context, struct cf_gpus *gpus)
{
    const char *name = context->settings.libcuda ? context->settings.libcuda : "libcuda.so.1";
    const char *variable = forbidding_variable(context);
    int ends[2];

    if (gpus->looked)
        return;
    gpus->looked = true;
    if (variable) {
        FOUND_NONE(gpus, "%s is set", variable);
        return;
    }
    if (pipe2(ends, O_CLOEXEC) != 0) {
        FOUND_NONE(gpus, "the driver cannot be asked: %s", strerror(errno));
        return;
    }

    pid_t child = fork();

    if (child == 0)
        answer(name, ends[1]);
    if (child < 0)
        FOUND_NONE(gpus, "the driver cannot be asked: %s", strerror(errno));
    close(ends[1]);
    if (child > 0) {
        await_answer(name, ends[0], context->settings.detection_timeout_ns / 1000000, gpus);
        end_child(child);
    }
    close(ends[0]);
}
