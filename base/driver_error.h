/* The CUDA driver's errors that are worth a sentence of their own. */
#ifndef CF_BASE_DRIVER_ERROR_H
#define CF_BASE_DRIVER_ERROR_H

/* As in cuda.h, which the builder does without. */
enum {
    CF_DRIVER_NOT_STARTED = 3,
    CF_DRIVER_STUB = 34,
    CF_DRIVER_NO_GPU = 100,
    CF_DRIVER_NO_IMAGE = 209,
    CF_DRIVER_PTX_TOO_NEW = 222,
    CF_DRIVER_MISMATCH = 803,
    CF_DRIVER_NO_COMPAT = 804
};

struct cf_driver_error {
    int number;
    const char *cause; /* follows the library's name */
    const char *remedy;
};

/* NULL for any other error. */
const struct cf_driver_error *cf_driver_error_find(int number);

#endif
