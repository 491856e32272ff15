/* Results, and the messages that ncclGetLastError gives for them. */
#ifndef CF_NCCL_ERROR_H
#define CF_NCCL_ERROR_H

#include <collforge/status.h>

#include "adapters/nccl/api.h"

#define CF_NCCL_MESSAGE_MAX 2048

/* Sets the message of the thread and of the process. An argument may be cf_nccl_message(). */
void cf_nccl_message_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The thread's last message; if it has had none, that of any thread. */
const char *cf_nccl_message(void);

/* Most programs show only ncclGetErrorString, so each new error also goes to stderr. */
void cf_nccl_message_print(void);

#define cf_nccl_fail(result, ...)                                                                  \
    (cf_nccl_message_set(__VA_ARGS__), cf_nccl_message_print(), (result))
#define cf_nccl_fail_memory() cf_nccl_fail(ncclSystemError, "out of host memory")
#define cf_nccl_fail_null(function, what)                                                          \
    cf_nccl_fail(ncclInvalidArgument, "%s: %s is NULL", function, what)

ncclResult_t cf_nccl_result_of(cf_status status);

/* The same, failing with the runtime's message. */
ncclResult_t cf_nccl_check(cf_status status);

/* A line on stderr if COLLFORGE_LOG is info or debug. */
void cf_nccl_inform(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline ncclResult_t cf_nccl_first_error(ncclResult_t earlier, ncclResult_t later)
{
    return earlier == ncclSuccess || (earlier == ncclInProgress && later != ncclSuccess) ? later
                                                                                         : earlier;
}

#endif
