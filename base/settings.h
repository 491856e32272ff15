/* The COLLFORGE_* variables. Each is declared once, in the table in settings.c. */
#ifndef CF_BASE_SETTINGS_H
#define CF_BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/log.h"

enum cf_settings_user {
    CF_SETTINGS_BUILDER = 1,
    CF_SETTINGS_RUNTIME = 2
};

enum cf_transport_choice {
    CF_TRANSPORT_AUTO,
    CF_TRANSPORT_IB,
    CF_TRANSPORT_TCP
};

/* Strings point into the environment, and are NULL where a variable is unset or empty. */
struct cf_settings {
    enum cf_log_level log_level;

    const char *arch_list;
    bool ignore_detection;
    uint64_t detection_timeout_ns;
    const char *cache;
    bool offline;
    const char *sysroot;

    const char *libcuda;
    uint64_t timeout_ns;
    unsigned max_blocks; /* 0: the runtime chooses */
    const char *switch_points;
    bool peer_access;
    bool overlap;

    const char *host_id;
    const char *ifname;
    enum cf_transport_choice transport;
    const char *ib_device;
    const char *ib_gid_index;
    bool gpudirect;

    const char *secret;
    const char *join_dir;
    unsigned port; /* 0: it follows from the job */
    const char *libpmix;
    unsigned mpi_comms;  /* read by the MPI adapter */
    const char *variant; /* read by collforge-run and the Python binding */
};

struct cf_setting {
    const char *name;
    unsigned users;       /* cf_settings_user bits */
    const char *fallback; /* the default as a user would type it, or NULL */
    /* Returns NULL, or what a valid value looks like. */
    const char *(*parse)(const char *text, void *field);
    size_t offset;
    const char *help;
};

extern const struct cf_setting cf_setting_table[];
extern const size_t cf_setting_count;

/*
 * Reads the variables of one user, leaving the other fields zero, and applies the log level. Warns
 * once per process of each COLLFORGE_* variable that nothing reads. A bad value fails the call, but
 * the good ones are still read: a rank needs them to find the others and tell them.
 */
cf_status cf_settings_read(enum cf_settings_user user, struct cf_settings *settings);

/* False for NULL, "", "0", "false", "no" and "off" in any letter case; true for all else. */
bool cf_switch_is_on(const char *text);

/* Nanoseconds for a positive number of seconds; UINT64_MAX, "never", for a huge one. */
uint64_t cf_seconds_to_ns(double seconds);

#endif
