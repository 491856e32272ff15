/* The choice among a node's libcudas, from what their files have told. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cuda_table.h"
#include "base/fatbin.h"
#include "base/text.h"
#include "runtime/gpu/libcuda.h"

#define SAY(choice, ...) cf_text_append((choice)->why, sizeof(choice)->why, __VA_ARGS__)

/* Tegra and WSL call theirs libcuda.so.1.1, which is no driver's version. */
enum {
    OLDEST_BRANCH = 100
};

static bool read_version(const char *word, size_t length, struct cf_driver_version *version)
{
    size_t part = 0;

    *version = (struct cf_driver_version){0};
    if (length >= sizeof version->text || strspn(word, "0123456789.") != length)
        return false;
    for (size_t i = 0; i < length && part < CF_COUNT_OF(version->parts); i++) {
        if (word[i] == '.')
            part++;
        else
            version->parts[part] = version->parts[part] * 10 + (unsigned)(word[i] - '0');
    }
    memcpy(version->text, word, length);
    return part >= 1 && version->parts[0] >= OLDEST_BRANCH;
}

struct cf_driver_version cf_driver_version_find(const char *text)
{
    struct cf_driver_version version;

    while (*text) {
        size_t length = strcspn(text, " \t\n");

        if (read_version(text, length, &version))
            return version;
        text += length + strspn(text + length, " \t\n");
    }
    return (struct cf_driver_version){0};
}

static int compare(const struct cf_driver_version *a, const struct cf_driver_version *b)
{
    for (size_t i = 0; i < CF_COUNT_OF(a->parts); i++)
        if (a->parts[i] != b->parts[i])
            return a->parts[i] < b->parts[i] ? -1 : 1;
    return 0;
}

void cf_libcuda_read_branches(struct cf_view json, struct cf_libcuda_file *file)
{
    static const char key[] = "\"driver\"";
    char text[1024] = "";
    char *at;

    memcpy(text, json.data, cf_smaller(json.size, sizeof text - 1));
    at = strcasestr(text, key);
    if (!at)
        return;
    at += strlen(key);
    at += strspn(at, ": \t\r\n");
    if (*at++ != '[')
        return;
    while (file->branch_count < CF_LIBCUDA_BRANCHES_MAX) {
        at += strspn(at, ", \t\r\n");
        if (!isdigit((unsigned char)*at))
            break;
        file->branches[file->branch_count++] = (unsigned)strtoul(at, &at, 10);
    }
}

/* "A10" is in "NVIDIA A10G" and not in "NVIDIA A100". */
static bool is_model(const char *model, const char *name, size_t length)
{
    const char *found = memmem(model, strlen(model), name, length);

    return found && !isdigit((unsigned char)found[length]);
}

unsigned cf_cc_of_model(const char *model)
{
    for (size_t i = 0; i < cf_cc_count; i++) {
        for (const char *name = cf_cc_table[i].gpus; name && *name; name += strspn(name, ", ")) {
            size_t length = strcspn(name, ",");

            if (is_model(model, name, length))
                return cf_cc_table[i].cc;
            name += length;
        }
    }
    return 0;
}

static bool would_run_ptx(const struct cf_libcuda_node *node, const cf_image *image)
{
    struct cf_target_set targets = {0};

    if (cf_fatbin_targets(image->begin, (size_t)(image->end - image->begin), &targets) != CF_OK)
        return false;
    for (size_t i = 0; i < node->cc_count; i++) {
        const struct cf_target *best = cf_target_set_best(&targets, node->ccs[i]);

        if (best && best->kind == CF_TARGET_PTX)
            return true;
    }
    return targets.count > 0 && targets.items[0].kind == CF_TARGET_PTX;
}

/* Past the table's end, the newest driver known is a lower bound. */
static unsigned driver_for_ptx(unsigned toolkit)
{
    unsigned driver = 0;

    for (size_t i = 0; i < cf_cuda_count; i++)
        if (cf_cuda_table[i].version <= toolkit && cf_cuda_table[i].driver)
            driver = cf_cuda_table[i].driver;
    return driver;
}

unsigned cf_libcuda_needed(const struct cf_libcuda_node *node, const cf_op *const *ops,
                           size_t op_count)
{
    unsigned needed = 0;

    for (size_t i = 0; i < op_count; i++) {
        const cf_image *image = ops[i]->image;
        unsigned branch;

        if (!image->begin)
            continue;
        branch = would_run_ptx(node, image) ? driver_for_ptx(image->cuda_version)
                                            : cf_cuda_min_driver(image->cuda_version);
        needed = branch > needed ? branch : needed;
    }
    return needed;
}

/* The rule of NVIDIA's container hook: NULL, or why the file does not work over this kernel. */
static const char *compat_flaw(const struct cf_libcuda_file *file,
                               const struct cf_driver_version *kernel)
{
    if (compare(&file->version, kernel) <= 0)
        return "is not newer than the kernel driver";
    for (size_t i = 0; i < file->branch_count; i++)
        if (file->branches[i] == kernel->parts[0])
            return NULL;
    if (file->branch_count == 0 && file->version.parts[0] > kernel->parts[0])
        return NULL;
    return "does not list the kernel driver's branch";
}

static bool differs_from_kernel(const struct cf_libcuda_file *file,
                                const struct cf_driver_version *kernel)
{
    return kernel->parts[0] && file->version.parts[0] && compare(&file->version, kernel) != 0;
}

static const char *flaw_of(const struct cf_libcuda_file *file,
                           const struct cf_driver_version *kernel)
{
    if (file->is_stub)
        return "is the toolkit's link stub";
    return !file->on_path || differs_from_kernel(file, kernel) ? compat_flaw(file, kernel) : NULL;
}

static const struct cf_libcuda_file *find_system(const struct cf_libcuda_node *node)
{
    for (size_t i = 0; i < node->file_count; i++)
        if (node->files[i].on_path && !flaw_of(&node->files[i], &node->kernel))
            return &node->files[i];
    return NULL;
}

static const struct cf_libcuda_file *find_compat(const struct cf_libcuda_node *node,
                                                 unsigned needed)
{
    const struct cf_libcuda_file *newest = NULL;

    for (size_t i = 0; node->kernel.parts[0] && i < node->file_count; i++) {
        const struct cf_libcuda_file *file = &node->files[i];

        if (!file->is_stub && !compat_flaw(file, &node->kernel) &&
            file->version.parts[0] >= needed &&
            (!newest || compare(&file->version, &newest->version) > 0))
            newest = file;
    }
    return newest;
}

/* With nothing better, the driver gets to say what is wrong with it. */
static const struct cf_libcuda_file *find_last_resort(const struct cf_libcuda_node *node)
{
    for (size_t i = 0; i < node->file_count; i++)
        if (node->files[i].on_path && !node->files[i].is_stub)
            return &node->files[i];
    return node->file_count && node->files[0].on_path ? &node->files[0] : NULL;
}

static void take(const struct cf_libcuda_node *node, const struct cf_libcuda_file *file,
                 unsigned needed, struct cf_libcuda *choice)
{
    snprintf(choice->path, sizeof choice->path, "%s", file ? file->path : CF_LIBCUDA);
    choice->is_default = !file || (file == node->files && file->on_path);
    if (file)
        choice->version = file->version;
    for (size_t i = 0; i < node->file_count; i++) {
        const struct cf_libcuda_file *other = &node->files[i];
        const char *flaw = flaw_of(other, &node->kernel);

        if (!other->on_path && !node->kernel.parts[0])
            continue;
        if (!flaw && !other->on_path && other->version.parts[0] < needed)
            flaw = "is too old for this package";
        if (flaw && other != file)
            SAY(choice, "; passed over %s, which %s", other->path, flaw);
    }
}

void cf_libcuda_decide(const struct cf_libcuda_node *node, unsigned needed,
                       struct cf_libcuda *choice)
{
    const struct cf_driver_version *kernel = &node->kernel;
    const struct cf_libcuda_file *system = find_system(node);
    const struct cf_libcuda_file *compat = find_compat(node, needed);
    const struct cf_libcuda_file *file = system ? system : find_last_resort(node);
    const struct cf_driver_version *version =
        system && system->version.parts[0] ? &system->version : kernel;
    bool too_old = version->parts[0] && version->parts[0] < needed;

    *choice = (struct cf_libcuda){.source = CF_LIBCUDA_SYSTEM, .kernel = *kernel};
    if (compat && (too_old || !system)) {
        file = compat;
        choice->source = CF_LIBCUDA_COMPAT;
        if (system)
            SAY(choice, "forward compatibility: the system's is %s and this package needs %u",
                version->text, needed);
        else
            SAY(choice, "forward compatibility: the system has none for its kernel driver");
    } else if (!file) {
        choice->source = CF_LIBCUDA_NONE;
        SAY(choice, "none is on the library path");
    } else if (file->is_stub) {
        choice->source = CF_LIBCUDA_STUB;
        SAY(choice, "only the toolkit's link stub is on the library path");
    } else if (!system) {
        SAY(choice, "the system's, though it is %s and the kernel driver is %s", file->version.text,
            kernel->text);
    } else if (too_old) {
        SAY(choice, "the system's, though this package needs %u: no cuda-compat here serves",
            needed);
    } else if (differs_from_kernel(file, kernel)) {
        choice->source = CF_LIBCUDA_COMPAT;
        SAY(choice, "on the library path, and newer than the kernel driver");
    } else {
        SAY(choice, "the system's%s", version->parts[0] ? ", and new enough for this package" : "");
    }
    take(node, file, needed, choice);
}
