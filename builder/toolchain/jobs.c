#include "builder/toolchain/jobs.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builder/util/file.h"

#define NO_LIMIT UINT64_MAX

#include "base/text.h"

/* The number after `label` in a file; `otherwise` where there is none, as for "max" or "-1". */
static uint64_t number_in(struct cf_arena *arena, const char *folder, const char *file,
                          const char *label, uint64_t otherwise)
{
    const char *text;
    const char *at = NULL;

    if (cf_file_read(arena, cf_path_join(arena, folder, file), &text, NULL) == CF_OK)
        at = strstr(text, label);
    if (!at)
        return otherwise;
    at += strlen(label);
    at += strspn(at, " ");
    return isdigit((unsigned char)*at) ? strtoull(at, NULL, 10) : otherwise;
}

static uint64_t jobs_by_quota(uint64_t quota, uint64_t period)
{
    return quota == NO_LIMIT || period == 0 ? NO_LIMIT : (quota + period - 1) / period;
}

/* File pages are given back on demand, so only anonymous memory counts as used. */
static uint64_t jobs_by_memory(uint64_t limit, uint64_t used)
{
    return (limit - cf_smaller(limit, used)) / CF_JOB_BYTES;
}

/* Reads the files of both versions of control groups; a folder has those of one. */
static uint64_t jobs_in_group(struct cf_arena *arena, const char *group)
{
    uint64_t memory_2 = jobs_by_memory(number_in(arena, group, "memory.max", "", NO_LIMIT),
                                       number_in(arena, group, "memory.stat", "anon ", 0));
    uint64_t memory_1 =
        jobs_by_memory(number_in(arena, group, "memory.limit_in_bytes", "", NO_LIMIT),
                       number_in(arena, group, "memory.stat", "total_rss ", 0));
    uint64_t cpu_2 = jobs_by_quota(number_in(arena, group, "cpu.max", "", NO_LIMIT),
                                   number_in(arena, group, "cpu.max", " ", 0));
    uint64_t cpu_1 = jobs_by_quota(number_in(arena, group, "cpu.cfs_quota_us", "", NO_LIMIT),
                                   number_in(arena, group, "cpu.cfs_period_us", "", 0));

    return cf_smaller(cf_smaller(memory_1, memory_2), cf_smaller(cpu_1, cpu_2));
}

/* `line` is "ID:CONTROLLERS:PATH". A limit may be set on any group from the top down. */
static uint64_t jobs_in_hierarchy(struct cf_arena *arena, const char *root, const char *line)
{
    const char *controllers = strchr(line, ':');
    const char *path = controllers ? strchr(++controllers, ':') : NULL;

    if (!path)
        return NO_LIMIT;

    struct cf_strings names = cf_strings_split(arena, path + 1, "/");
    const char *group =
        cf_format(arena, "%s/sys/fs/cgroup/%.*s", root, (int)(path - controllers), controllers);
    uint64_t jobs = jobs_in_group(arena, group);

    for (size_t i = 0; i < names.count; i++) {
        group = cf_path_join(arena, group, names.items[i]);
        jobs = cf_smaller(jobs, jobs_in_group(arena, group));
    }
    return jobs;
}

unsigned cf_jobs_within(struct cf_arena *arena, const char *root, unsigned cores)
{
    uint64_t free_kib = number_in(arena, root, "proc/meminfo", "MemAvailable:", NO_LIMIT);
    uint64_t jobs = cf_smaller(cores, free_kib / (CF_JOB_BYTES / 1024));
    const char *groups;

    if (cf_file_read(arena, cf_path_join(arena, root, "proc/self/cgroup"), &groups, NULL) ==
        CF_OK) {
        struct cf_strings lines = cf_strings_split(arena, groups, "\n");

        for (size_t i = 0; i < lines.count; i++)
            jobs = cf_smaller(jobs, jobs_in_hierarchy(arena, root, lines.items[i]));
    }
    return jobs ? (unsigned)jobs : 1;
}

unsigned cf_jobs_default(struct cf_arena *arena)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);

    return cf_jobs_within(arena, "/", cores > 0 ? (unsigned)cores : 1);
}
