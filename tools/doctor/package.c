#include "tools/doctor/package.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/fatbin.h"
#include "base/text.h"
#include "runtime/gpu/elf.h"

/* The doctor is linked with parts of the runtime, but with no op. */
const cf_op *const cf_builtin_ops[] = {NULL};

/* Beside the program, whatever LD_LIBRARY_PATH says: that may lead to another variant. */
static cf_status find_library(char path[PATH_MAX])
{
    static const char *const folders[] = {CF_BIN_TO_LIB, "../lib" /* in a build folder */};
    char self[PATH_MAX];

    if (!realpath("/proc/self/exe", self))
        return cf_fail_errno("cannot find this program's own folder through /proc/self/exe");
    *strrchr(self, '/') = '\0';
    for (size_t i = 0; i < CF_COUNT_OF(folders); i++) {
        char guess[PATH_MAX] = "";

        cf_text_append(guess, sizeof guess, "%s/%s/libcollforge.so.1", self, folders[i]);
        if (realpath(guess, path))
            return CF_OK;
    }
    return cf_fail(CF_ERROR_SYSTEM,
                   "%s/" CF_BIN_TO_LIB " holds no libcollforge.so.1: install the package again",
                   self);
}

/* The note of cmake/templates/image.c.in: the op's name, then its least and greatest CC. */
static bool add_op(struct cf_package *package, struct cf_view note, struct cf_view code, size_t *at)
{
    static cf_image images[CF_MAX_OPS];
    static cf_op ops[CF_MAX_OPS];
    size_t i = package->op_count;
    struct cf_fatbin_span span;

    if (i == CF_MAX_OPS || note.size < 12 || !memchr(note.data, 0, note.size - 8) ||
        *at >= code.size || cf_fatbin_span(code.data, code.size, *at, &span) != CF_OK)
        return false;
    images[i] = (cf_image){.begin = code.data + *at,
                           .end = code.data + span.end,
                           .cuda_version = CF_CUDA_VERSION,
                           .min_cc = cf_read_u32(note.data + note.size - 8),
                           .max_cc = cf_read_u32(note.data + note.size - 4)};
    ops[i] = (cf_op){.name = (const char *)note.data, .image = &images[i]};
    package->ops[package->op_count++] = &ops[i];
    *at = span.next;
    return true;
}

cf_status cf_package_read(struct cf_package *package)
{
    cf_status status = find_library(package->path);
    struct cf_view file;
    struct cf_view notes;
    struct cf_view note;
    struct cf_view code;
    bool whole = true;
    size_t at = 0;

    if (status != CF_OK)
        return status;
    if (!cf_view_map(package->path, &file))
        return cf_fail(CF_ERROR_SYSTEM, "cannot read %s: install the package again", package->path);
    notes = cf_elf_section(file, ".note.collforge.op");
    code = cf_elf_section(file, ".nv_fatbin");
    while (whole && cf_elf_take_note(&notes, "Collforge", &note))
        whole = add_op(package, note, code, &at);
    if (!whole || package->op_count == 0)
        return cf_fail(CF_ERROR_NOT_BUILT,
                       "%s is damaged or holds no op: install the package again", package->path);
    return CF_OK;
}

bool cf_package_has(const struct cf_package *package, const char *op)
{
    for (size_t i = 0; i < package->op_count; i++)
        if (strcmp(package->ops[i]->name, op) == 0)
            return true;
    return false;
}
