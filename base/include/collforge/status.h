/* The status that every Collforge function returns, and the message that goes with it. */
#ifndef COLLFORGE_STATUS_H
#define COLLFORGE_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

/* Values are fixed for good. Later releases may add more. */
typedef enum cf_status {
    CF_OK = 0,
    CF_ERROR_ARGUMENT = 1,    /* an argument, setting or input file is not understood */
    CF_ERROR_UNSUPPORTED = 2, /* understood, but it cannot be done here */
    CF_ERROR_NO_MEMORY = 3,
    CF_ERROR_SYSTEM = 4,    /* the operating system or a child process failed */
    CF_ERROR_DRIVER = 5,    /* the CUDA driver is missing or failed */
    CF_ERROR_NO_CODE = 6,   /* the package holds no code for this GPU */
    CF_ERROR_NOT_BUILT = 7, /* the op was left out of this package */
    CF_ERROR_MISMATCH = 8,  /* the ranks disagree */
    CF_ERROR_REFUSED = 9,   /* a rank cannot take the call */
    CF_ERROR_TIMEOUT = 10,
    CF_ERROR_ABORTED = 11,
    CF_ERROR_PEER = 12 /* another rank has gone */
} cf_status;

/* A few static words for a status. Never NULL. */
const char *cf_status_string(cf_status status);

/* The full message for the calling thread's last error, valid until its next Collforge call. */
const char *cf_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
