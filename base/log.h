/* Lines on stderr, filtered by COLLFORGE_LOG. */
#ifndef CF_BASE_LOG_H
#define CF_BASE_LOG_H

#include "base/error.h"

enum cf_log_level {
    CF_LOG_ERROR,
    CF_LOG_WARN,
    CF_LOG_INFO,
    CF_LOG_DEBUG
};

/* The level is CF_LOG_WARN until this is called. */
void cf_log_set_level(enum cf_log_level level);

const char *cf_log_level_name(enum cf_log_level level);

/* Writes "collforge: LEVEL: message" in one piece, so that ranks' lines do not mix. */
void cf_log(enum cf_log_level level, const char *format, ...) CF_PRINTF(2, 3);

#endif
