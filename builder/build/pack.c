#include "builder/build/pack.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builder/util/file.h"
#include "builder/util/process.h"

struct cf_pack_order {
    const char *config;
    const struct cf_package_format *format;
    const char *folder;
};

/* rpmbuild takes only plain paths, so a build folder with a space has CPack work elsewhere. */
static cf_status create_staging(struct cf_packer *packer)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    struct cf_arena *arena = packer->request->context->arena;
    const char *own = cf_path_join(arena, packer->request->build_dir, CF_STAGING_NAME);
    const char *temporary = cf_environment_get("TMPDIR");
    cf_status status;

    if (own[strspn(own, plain)]) {
        bool usable = temporary && temporary[0] == '/' && !temporary[strspn(temporary, plain)];

        return cf_folder_create_temporary(arena, usable ? temporary : "/tmp", &packer->staging);
    }
    packer->staging = own;
    status = cf_path_remove(own);
    return status == CF_OK ? cf_folder_create(arena, own) : status;
}

/* A fetched rpm remembers where it was installed, and the cache may have moved since. */
static cf_status introduce_fetched_rpm(struct cf_packer *packer)
{
    struct cf_arena *arena = packer->request->context->arena;
    struct cf_strings *variables = &packer->environment;
    const char *rpm = cf_path_join(arena, packer->staging, "rpm");
    const char *search = cf_environment_get("PATH");

    if (!packer->tools->fetched_rpm)
        return CF_OK;
    if (symlink(packer->tools->fetched_rpm, rpm) != 0)
        return cf_fail_errno("cannot create %s", rpm);
    cf_strings_add(arena, variables,
                   cf_format(arena, "PATH=%s/bin:%s", rpm, search ? search : "/usr/bin:/bin"));
    cf_strings_add(arena, variables, cf_format(arena, "RPM_CONFIGDIR=%s/lib/rpm", rpm));
    cf_strings_add(arena, variables, cf_format(arena, "MAGIC=%s/share/misc/magic.mgc", rpm));
    return CF_OK;
}

cf_status cf_packer_open(const struct cf_request *request, const struct cf_tools *tools,
                         struct cf_packer *packer)
{
    *packer = (struct cf_packer){.request = request, .tools = tools};

    cf_status status = create_staging(packer);

    if (status != CF_OK)
        return status;
    status = introduce_fetched_rpm(packer);
    if (status != CF_OK)
        cf_packer_close(packer);
    return status;
}

void cf_packer_close(const struct cf_packer *packer)
{
    const char *message = cf_format(packer->request->context->arena, "%s", cf_last_error());

    cf_path_remove(packer->staging);
    cf_error_set("%s", message);
}

void cf_packer_order(struct cf_packer *packer, const char *config, const char *only)
{
    struct cf_arena *arena = packer->request->context->arena;

    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++) {
        const struct cf_package_format *format = &cf_package_formats[i];
        size_t at = packer->order_count;

        if (!(packer->request->formats >> i & 1) || (only && strcmp(only, format->name) != 0))
            continue;
        packer->orders = cf_arena_grow(arena, packer->orders, at, sizeof *packer->orders);
        packer->orders[packer->order_count++] =
            (struct cf_pack_order){config, format, cf_format(arena, "%s/%zu", packer->staging, at)};
    }
}

static struct cf_process cpack_process(const struct cf_packer *packer,
                                       const struct cf_pack_order *order)
{
    struct cf_arena *arena = packer->request->context->arena;
    const char *beside = cf_path_join(arena, cf_path_parent(arena, packer->tools->cmake), "cpack");
    const char *const *words =
        CF_ARGV(cf_path_is_program(beside) ? beside : "cpack", "--config", order->config, "-G",
                order->format->generator, "-B", order->folder);
    struct cf_strings argv = {0};

    for (; *words; words++)
        cf_strings_add(arena, &argv, *words);
    return (struct cf_process){argv.items, packer->staging, packer->environment.items};
}

static cf_status collect(struct cf_arena *arena, const struct cf_pack_order *order,
                         struct cf_results *results)
{
    const char *extension = order->format->extension;
    struct cf_strings files =
        cf_path_glob(arena, order->folder, cf_format(arena, "*%s", extension));

    if (files.count == 0)
        return cf_fail(CF_ERROR_SYSTEM, "cpack made no %s file of %s", extension, order->config);
    cf_strings_sort(&files);
    for (size_t i = 0; i < files.count; i++)
        cf_results_add(arena, results, cf_path_name(files.items[i]), files.items[i]);
    return CF_OK;
}

cf_status cf_packer_run(const struct cf_packer *packer, struct cf_results *results)
{
    struct cf_arena *arena = packer->request->context->arena;
    struct cf_process *processes = cf_arena_alloc(arena, packer->order_count * sizeof *processes);

    for (size_t i = 0; i < packer->order_count; i++)
        processes[i] = cpack_process(packer, &packer->orders[i]);

    mode_t users_mask = umask(022); /* a DEB records the modes of CPack's own files */
    cf_status status =
        cf_processes_run_quietly(arena, processes, packer->order_count, packer->request->jobs);

    umask(users_mask);
    for (size_t i = 0; status == CF_OK && i < packer->order_count; i++)
        status = collect(arena, &packer->orders[i], results);
    return status;
}
