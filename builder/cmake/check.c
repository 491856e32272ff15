#include "builder/cmake/check.h"

#include <elf.h>
#include <string.h>

#include "base/fatbin.h"
#include "builder/archs/dialect.h"
#include "builder/util/file.h"

static cf_status cut_short(const char *path)
{
    return cf_fail(CF_ERROR_SYSTEM, "%s is cut short or damaged: is the disk full?", path);
}

static cf_status no_kernel(struct cf_arena *arena, const char *op, const char *path)
{
    const char *name = cf_path_name(path);

    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "the op %s holds no kernel for %s: its kernels file must define an extern "
                   "\"C\" __global__ function for every target; where an #if leaves them out, "
                   "say so with min_cc or max_cc in op.ini",
                   op, cf_copy(arena, name, strcspn(name, ".")));
}

static bool last_function_ends(const char *ptx)
{
    const char *last = NULL;

    for (const char *at = strstr(ptx, ".entry "); at; at = strstr(at + 1, ".entry "))
        last = at;
    for (const char *at = strstr(last ? last : ptx, "\n{\n"); at; at = strstr(at + 1, "\n{\n"))
        last = at;
    return !last || strstr(last, "\n}\n");
}

cf_status cf_check_ptx(struct cf_arena *arena, const char *op, const char *path)
{
    const char *text;
    cf_status status = cf_file_read(arena, path, &text, NULL);

    if (status != CF_OK)
        return status;
    if (!strstr(text, "\n.target ") || !cf_ends_with(text, "\n") || !last_function_ends(text))
        return cut_short(path);
    if (!strstr(text, ".entry "))
        return no_kernel(arena, op, path);
    return CF_OK;
}

static bool table_fits(uint64_t offset, unsigned entries, unsigned entry_size, size_t size)
{
    return offset <= size && (uint64_t)entries * entry_size <= size - offset;
}

cf_status cf_check_cubin(struct cf_arena *arena, const char *op, const char *path)
{
    static const char parameters[] = ".nv.constant0."; /* starts the name of a kernel's section */
    Elf64_Ehdr header;
    const char *data;
    size_t size;
    cf_status status = cf_file_read(arena, path, &data, &size);

    if (status != CF_OK)
        return status;
    if (size < sizeof header || memcmp(data, ELFMAG, SELFMAG) != 0)
        return cut_short(path);
    memcpy(&header, data, sizeof header);
    /* ptxas writes these two tables last. */
    if (!table_fits(header.e_shoff, header.e_shnum, header.e_shentsize, size) ||
        !table_fits(header.e_phoff, header.e_phnum, header.e_phentsize, size))
        return cut_short(path);
    if (op && !memmem(data, size, parameters, strlen(parameters)))
        return no_kernel(arena, op, path);
    return CF_OK;
}

cf_status cf_check_fatbin(struct cf_arena *arena, const char *path, const char *targets)
{
    struct cf_target_set found = {0};
    const char *data;
    size_t size;
    cf_status status = cf_file_read(arena, path, &data, &size);

    if (status != CF_OK)
        return status;
    if (cf_fatbin_targets(data, size, &found) != CF_OK)
        return cut_short(path);
    if (strcmp(cf_targets_text(arena, &found), targets) != 0)
        return cf_fail(CF_ERROR_SYSTEM, "%s holds \"%s\", but the plan is \"%s\"", path,
                       cf_targets_text(arena, &found), targets);
    return CF_OK;
}

cf_status cf_check_embedded(struct cf_arena *arena, const char *library, const char *fatbin)
{
    const char *whole = NULL;
    const char *part = NULL;
    size_t whole_size = 0;
    size_t part_size = 0;
    cf_status status = cf_file_read(arena, library, &whole, &whole_size);

    if (status == CF_OK)
        status = cf_file_read(arena, fatbin, &part, &part_size);
    if (status == CF_OK && !memmem(whole, whole_size, part, part_size))
        return cf_fail(CF_ERROR_SYSTEM, "%s does not hold the code in %s", library, fatbin);
    return status;
}
