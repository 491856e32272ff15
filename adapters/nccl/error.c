#include "adapters/nccl/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char process_message[CF_NCCL_MESSAGE_MAX];
static _Thread_local char thread_message[CF_NCCL_MESSAGE_MAX];
static _Thread_local int has_own_message;

void cf_nccl_message_set(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    vsnprintf(process_message, sizeof process_message, format, arguments);
    memcpy(thread_message, process_message, strlen(process_message) + 1);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
    has_own_message = 1;
}

const char *cf_nccl_message(void)
{
    if (has_own_message)
        return thread_message;
    pthread_mutex_lock(&lock);
    memcpy(thread_message, process_message, strlen(process_message) + 1);
    pthread_mutex_unlock(&lock);
    return thread_message;
}

void cf_nccl_message_print(void)
{
    fprintf(stderr, "collforge-nccl: error: %s\n", thread_message);
}

void cf_nccl_inform(const char *format, ...)
{
    const char *level = getenv("COLLFORGE_LOG");
    char line[256];
    va_list arguments;

    if (!level || (strcasecmp(level, "info") != 0 && strcasecmp(level, "debug") != 0))
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "collforge-nccl: %s\n", line);
}

ncclResult_t cf_nccl_result_of(cf_status status)
{
    switch (status) {
    case CF_OK:
        return ncclSuccess;
    case CF_ERROR_ARGUMENT:
    case CF_ERROR_REFUSED:
        return ncclInvalidArgument;
    case CF_ERROR_UNSUPPORTED:
    case CF_ERROR_NOT_BUILT:
    case CF_ERROR_MISMATCH:
        return ncclInvalidUsage;
    case CF_ERROR_NO_MEMORY:
    case CF_ERROR_SYSTEM:
        return ncclSystemError;
    case CF_ERROR_DRIVER:
    case CF_ERROR_NO_CODE:
        return ncclUnhandledCudaError;
    case CF_ERROR_TIMEOUT: /* programs built for NCCL 2.28 do not know ncclTimeout */
    case CF_ERROR_ABORTED:
    case CF_ERROR_PEER:
        return ncclRemoteError;
    }
    return ncclInternalError;
}

ncclResult_t cf_nccl_check(cf_status status)
{
    if (status == CF_OK)
        return ncclSuccess;
    return cf_nccl_fail(cf_nccl_result_of(status), "%s", cf_last_error());
}

#define CAUSE " (ncclGetLastError has the cause)"

const char *pncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "the CUDA driver failed" CAUSE,
        [ncclSystemError] = "the operating system failed" CAUSE,
        [ncclInternalError] = "internal error" CAUSE,
        [ncclInvalidArgument] = "invalid argument" CAUSE,
        [ncclInvalidUsage] = "invalid usage, or not supported by Collforge" CAUSE,
        [ncclRemoteError] = "a rank has gone, aborted or timed out" CAUSE,
        [ncclInProgress] = "in progress",
    };

    return (unsigned)result <= ncclInProgress ? texts[result] : "unknown result";
}
CF_NCCL_EXPORT(ncclGetErrorString);
