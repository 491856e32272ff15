#include "builder/inspect/inspect.h"

#include "builder/inspect/links.h"
#include "builder/inspect/walk.h"

struct inspector {
    struct cf_reader reader;
    struct cf_inspection *inspection;
};

static void add_once(struct cf_arena *arena, struct cf_strings *list, const char *text)
{
    if (!cf_strings_contain(list, text))
        cf_strings_add(arena, list, text);
}

static cf_status sum_code(struct cf_arena *arena, const struct cf_binary *binary,
                          const struct cf_code *code, struct cf_inspection *sum)
{
    const struct cf_target_set *targets = &code->targets;

    for (size_t i = 0; i < targets->count; i++)
        if (!cf_target_set_add(&sum->targets, targets->items[i]))
            return cf_damaged("it names over %d targets", CF_TARGET_SET_MAX);
    if (targets->count == 0)
        return CF_OK;
    cf_driver_need_raise(arena, binary, code, targets->items[0].kind, &sum->driver);
    if (targets->items[targets->count - 1].kind == CF_TARGET_PTX)
        cf_driver_need_raise(arena, binary, code, CF_TARGET_PTX, &sum->ptx_driver);
    return CF_OK;
}

static cf_status add_binary(struct cf_arena *arena, const struct cf_binary *binary,
                            struct cf_inspection *sum)
{
    cf_status status = CF_OK;

    sum->binaries = cf_arena_grow(arena, sum->binaries, sum->binary_count, sizeof *binary);
    sum->binaries[sum->binary_count++] = *binary;
    sum->glibc = cf_version_newer(sum->glibc, binary->glibc);
    if (binary->cpu)
        add_once(arena, &sum->cpus, binary->cpu);
    for (size_t i = 0; i < binary->needed.count; i++)
        if (cf_library_is_driver(binary->needed.items[i]))
            add_once(arena, &sum->driver_links, binary->needed.items[i]);
    for (size_t i = 0; status == CF_OK && i < binary->code_count; i++)
        status = sum_code(arena, binary, &binary->codes[i], sum);
    return status;
}

static cf_status read_member(const struct cf_member *member, void *context)
{
    struct inspector *inspector = context;
    struct cf_binary binary;

    if (!*member->path)
        inspector->inspection->kind = member->kind;
    if (!*member->path && member->kind == CF_FILE_OTHER)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "it is %s: expected a fatbin, cubin, 64-bit ELF file, static library, "
                       "wheel, RPM, DEB, tarball or folder",
                       member->bytes.size ? "damaged, or of another kind" : "empty");
    if (member->kind == CF_FILE_OTHER || member->kind == CF_FILE_FOLDER ||
        cf_file_kind_is_package(member->kind))
        return CF_OK;

    cf_status status = cf_binary_read(&inspector->reader, member->bytes, member->kind, &binary);

    binary.path = member->path;
    return status == CF_OK ? add_binary(inspector->reader.arena, &binary, inspector->inspection)
                           : status;
}

cf_status cf_inspect(const struct cf_context *context, const char *path, unsigned gpu_cc,
                     struct cf_inspection *inspection)
{
    struct inspector inspector = {cf_reader_start(context->arena, gpu_cc), inspection};

    *inspection = (struct cf_inspection){.path = path};

    cf_status status = cf_walk(context, path, read_member, &inspector);

    cf_reader_close(&inspector.reader);
    if (status != CF_OK)
        *inspection = (struct cf_inspection){.path = path};
    cf_strings_sort(&inspection->cpus);
    cf_strings_sort(&inspection->driver_links);
    return status;
}
