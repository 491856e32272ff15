#include "base/settings.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define PREFIX "COLLFORGE_"
#define FIELD(name) offsetof(struct cf_settings, name)

enum {
    BUILDER = CF_SETTINGS_BUILDER,
    RUNTIME = CF_SETTINGS_RUNTIME
};

bool cf_switch_is_on(const char *text)
{
    static const char *const off[] = {"", "0", "false", "no", "off"};

    for (size_t i = 0; text && i < CF_COUNT_OF(off); i++)
        if (strcasecmp(text, off[i]) == 0)
            return false;
    return text != NULL;
}

uint64_t cf_seconds_to_ns(double seconds)
{
    return seconds < 1e9 ? (uint64_t)(seconds * 1e9) : UINT64_MAX;
}

static const char *parse_string(const char *text, void *field)
{
    *(const char **)field = text;
    return NULL;
}

static const char *parse_switch(const char *text, void *field)
{
    *(bool *)field = cf_switch_is_on(text);
    return NULL;
}

/* Not strtod: the program's locale may want a decimal comma. */
static const char *parse_seconds(const char *text, void *field)
{
    double seconds = 0;
    double place = 1;

    for (; *text >= '0' && *text <= '9'; text++)
        seconds = seconds * 10 + (*text - '0');
    for (text += *text == '.'; *text >= '0' && *text <= '9'; text++) {
        place /= 10;
        seconds += place * (*text - '0');
    }
    if (*text || seconds <= 0)
        return "a number of seconds above zero, such as 600 or 0.5";
    *(uint64_t *)field = cf_seconds_to_ns(seconds);
    return NULL;
}

static const char *parse_positive(const char *text, void *field)
{
    uint64_t number;

    if (!cf_text_to_number(text, &number) || number == 0 || number > UINT32_MAX)
        return "a whole number above zero";
    *(unsigned *)field = (unsigned)number;
    return NULL;
}

static const char *parse_log_level(const char *text, void *field)
{
    for (enum cf_log_level level = CF_LOG_ERROR; level <= CF_LOG_DEBUG; level++) {
        if (strcasecmp(text, cf_log_level_name(level)) == 0) {
            *(enum cf_log_level *)field = level;
            return NULL;
        }
    }
    return "error, warn, info or debug";
}

static const char *parse_transport(const char *text, void *field)
{
    static const char *const names[] = {
        [CF_TRANSPORT_AUTO] = "auto", [CF_TRANSPORT_IB] = "ib", [CF_TRANSPORT_TCP] = "tcp"};

    for (size_t i = 0; i < CF_COUNT_OF(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(enum cf_transport_choice *)field = (enum cf_transport_choice)i;
            return NULL;
        }
    }
    return "auto, ib or tcp";
}

const struct cf_setting cf_setting_table[] = {
    {PREFIX "LOG", BUILDER | RUNTIME, "warn", parse_log_level, FIELD(log_level),
     "What to write to stderr: error, warn, info or debug"},
    {PREFIX "CUDA_ARCH_LIST", BUILDER, NULL, parse_string, FIELD(arch_list),
     "The compute capabilities to build for"},
    {PREFIX "IGNORE_CUDA_DETECTION", BUILDER, "off", parse_switch, FIELD(ignore_detection),
     "Never look at local GPUs"},
    {PREFIX "DETECTION_TIMEOUT", BUILDER, "15", parse_seconds, FIELD(detection_timeout_ns),
     "Seconds that the driver gets to name the local GPUs"},
    {PREFIX "CACHE", BUILDER, NULL, parse_string, FIELD(cache), "The folder for fetched tools"},
    {PREFIX "OFFLINE", BUILDER, "off", parse_switch, FIELD(offline), "Never fetch anything"},
    {PREFIX "SYSROOT", BUILDER, NULL, parse_string, FIELD(sysroot),
     "The C libraries to build against, or none for the local glibc"},
    {PREFIX "LIBCUDA", BUILDER | RUNTIME, NULL, parse_string, FIELD(libcuda),
     "The driver library to use, and no other"},
    {PREFIX "TIMEOUT", RUNTIME, "600", parse_seconds, FIELD(timeout_ns),
     "Seconds to wait for a live but absent peer, at init or in a call"},
    {PREFIX "MAX_BLOCKS", RUNTIME, NULL, parse_positive, FIELD(max_blocks),
     "The most thread blocks that one rank launches for a call"},
    {PREFIX "SWITCH_POINTS", RUNTIME, NULL, parse_string, FIELD(switch_points),
     "Per op, the sizes at which it changes algorithm, as allreduce=64K:1M,gather=8K"},
    {PREFIX "PEER_ACCESS", RUNTIME, "on", parse_switch, FIELD(peer_access),
     "Off makes the GPUs of a node go through host memory, even if they can map each other"},
    {PREFIX "OVERLAP", RUNTIME, "on", parse_switch, FIELD(overlap),
     "Off keeps a call's kernel from starting while the last one in its stream ends"},
    {PREFIX "HOST_ID", RUNTIME, NULL, parse_string, FIELD(host_id),
     "Ranks with the same value count as one node"},
    {PREFIX "IFNAME", RUNTIME, NULL, parse_string, FIELD(ifname),
     "The network interface for joining and for TCP"},
    {PREFIX "TRANSPORT", RUNTIME, "auto", parse_transport, FIELD(transport),
     "What carries data between nodes: auto, ib or tcp"},
    {PREFIX "IB_DEVICE", RUNTIME, NULL, parse_string, FIELD(ib_device),
     "The adapters to choose from, as mlx5_0,mlx5_1:2"},
    {PREFIX "IB_GID_INDEX", RUNTIME, NULL, parse_string, FIELD(ib_gid_index),
     "The entry of a port's GID table to use, in place of the one found"},
    {PREFIX "GPUDIRECT", RUNTIME, "off", parse_switch, FIELD(gpudirect),
     "Let adapters read and write GPU memory, where they can"},
    {PREFIX "SECRET", RUNTIME, NULL, parse_string, FIELD(secret),
     "The job's secret, under a launcher that cannot pass one round"},
    {PREFIX "JOIN_DIR", RUNTIME, NULL, parse_string, FIELD(join_dir),
     "A folder that all nodes share, for joining under such a launcher"},
    {PREFIX "PORT", RUNTIME, NULL, parse_positive, FIELD(port),
     "With COLLFORGE_SECRET, the TCP port that rank 0 listens on"},
    {PREFIX "LIBPMIX", RUNTIME, NULL, parse_string, FIELD(libpmix),
     "The PMIx library to use, and no other"},
    {PREFIX "MPI_COMMS", RUNTIME, "16", parse_positive, FIELD(mpi_comms),
     "The most Collforge communicators that the MPI adapter keeps in one process"},
    {PREFIX "VARIANT", RUNTIME, NULL, parse_string, FIELD(variant),
     "The variant that collforge-run and Python take, as cu13-ib"},
};
const size_t cf_setting_count = CF_COUNT_OF(cf_setting_table);

static void warn_if_unknown(const char *entry)
{
    const char *nearest = cf_setting_table[0].name;
    char name[128];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    for (size_t i = 0; i < cf_setting_count; i++) {
        const char *known = cf_setting_table[i].name;

        if (strcmp(name, known) == 0)
            return;
        if (cf_text_distance(name, known) < cf_text_distance(name, nearest))
            nearest = known;
    }
    cf_log(CF_LOG_WARN, "%s is not a setting and is ignored; the nearest is %s", name, nearest);
}

cf_status cf_settings_read(enum cf_settings_user user, struct cf_settings *settings)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    cf_status status = CF_OK;

    *settings = (struct cf_settings){0};
    for (size_t i = 0; i < cf_setting_count; i++) {
        const struct cf_setting *setting = &cf_setting_table[i];
        const char *text = getenv(setting->name);
        const char *expected;

        if (!text || !*text)
            text = setting->fallback;
        if (!text || !(setting->users & user))
            continue;
        expected = setting->parse(text, (char *)settings + setting->offset);
        if (expected && status == CF_OK)
            status = cf_fail(CF_ERROR_ARGUMENT, "%s is \"%s\": expected %s", setting->name, text,
                             expected);
    }
    if (status != CF_OK)
        return status;
    cf_log_set_level(settings->log_level);
    if (atomic_flag_test_and_set(&warned))
        return CF_OK;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) == 0)
            warn_if_unknown(*entry);
    return CF_OK;
}
