#include "builder/release/check.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builder/inspect/mapping.h"
#include "builder/release/rules.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"
#include "builder/util/screen.h"

enum {
    MEGABYTE = 1000 * 1000,
    WHEEL_MEGABYTES = 10
};

struct examination {
    struct cf_unpacker unpacker;
    struct cf_reader reader;
    struct cf_binary *binaries; /* of the package at hand */
    size_t binary_count;
};

void cf_finding_add(const struct cf_subject *subject, const char *rule, const char *format, ...)
{
    struct cf_release *release = subject->release;
    char message[CF_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    release->findings = cf_arena_grow(subject->arena, release->findings, release->finding_count,
                                      sizeof *release->findings);
    release->findings[release->finding_count++] = (struct cf_finding){
        subject->package->path, subject->file, rule, cf_printable(subject->arena, message)};
}

static cf_status read_code(struct examination *examination, struct cf_subject *subject)
{
    enum cf_file_kind kind = cf_file_kind_of(subject->bytes);

    if (kind == CF_FILE_OTHER || cf_file_kind_is_package(kind))
        return CF_OK;
    examination->binaries = cf_arena_grow(subject->arena, examination->binaries,
                                          examination->binary_count, sizeof(struct cf_binary));

    struct cf_binary *binary = &examination->binaries[examination->binary_count++];
    cf_status status = cf_binary_read(&examination->reader, subject->bytes, kind, binary);

    binary->path = subject->file;
    subject->binary = binary;
    return status == CF_OK && kind == CF_FILE_ELF ? cf_subject_read_symbols(subject) : status;
}

static cf_status apply_common_rules(struct examination *examination,
                                    const struct cf_subject *subject)
{
    cf_rule_cpu(subject);
    cf_rule_driver(subject);
    cf_rule_rdma_core(subject);
    return cf_rule_build_paths(subject, &examination->reader.codec);
}

static cf_status examine_file(struct examination *examination, struct cf_subject subject)
{
    const char *path = cf_path_join(subject.arena, subject.package->root, subject.file);
    char link[PATH_MAX];
    ssize_t length = readlink(path, link, sizeof link);

    if (length >= 0) {
        subject.bytes = (struct cf_span){(const unsigned char *)link, (size_t)length};
        return apply_common_rules(examination, &subject);
    }

    cf_status status = cf_file_map(path, &subject.bytes);

    if (status != CF_OK)
        return status;
    status = read_code(examination, &subject);
    if (status == CF_OK)
        status = apply_common_rules(examination, &subject);
    if (status == CF_OK && subject.binary) {
        cf_rule_glibc(&subject);
        status = cf_rule_exports(&subject);
    }
    cf_file_unmap(subject.bytes);
    return status;
}

/* Only a note: a long list of targets is a good reason. */
static void note_size(const struct cf_subject *subject)
{
    const struct cf_package *package = subject->package;
    struct stat about;

    if (package->kind == CF_FILE_ZIP && cf_package_is_runtime(subject->arena, package) &&
        stat(package->path, &about) == 0 && about.st_size >= (off_t)WHEEL_MEGABYTES * MEGABYTE)
        cf_note("%s has %.1f MB, and a runtime wheel is meant to stay under %d: fewer targets "
                "make it smaller",
                cf_path_name(package->path), (double)about.st_size / MEGABYTE, WHEEL_MEGABYTES);
}

static cf_status examine_package(struct examination *examination, struct cf_subject whole)
{
    const struct cf_strings *files = &whole.package->files;
    cf_status status;

    whole.bytes = whole.package->metadata;
    examination->binaries = NULL;
    examination->binary_count = 0;
    status = apply_common_rules(examination, &whole);
    for (size_t i = 0; status == CF_OK && i < files->count; i++) {
        struct cf_subject subject = whole;

        subject.file = files->items[i];
        status = examine_file(examination, subject);
        if (status != CF_OK)
            return cf_fail(status, "%s: %s", subject.file, cf_last_error());
    }
    cf_rule_targets(&whole, examination->binaries, examination->binary_count);
    note_size(&whole);
    return status == CF_OK ? cf_signals_check() : status;
}

cf_status cf_release_examine(struct cf_release *release, const struct cf_strings *paths)
{
    struct cf_arena *arena = release->context->arena;
    struct examination examination = {.unpacker.context = release->context,
                                      .reader = cf_reader_start(arena, 0)};
    struct cf_package *packages = cf_arena_alloc(arena, paths->count * sizeof *packages);
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < paths->count; i++) {
        const struct cf_subject whole = {
            .arena = arena, .release = release, .package = &packages[i]};

        status = cf_package_open(&examination.unpacker, paths->items[i], &packages[i]);
        if (status == CF_OK)
            status = examine_package(&examination, whole);
        if (status == CF_OK)
            cf_rule_shared_files(&whole, packages, i);
        else
            cf_error_set("%s: %s", paths->items[i], cf_last_error());
    }
    cf_reader_close(&examination.reader);
    cf_unpacker_close(&examination.unpacker);
    return status;
}

cf_status cf_release_verdict(const struct cf_release *release)
{
    struct cf_arena *arena = release->context->arena;

    for (size_t i = 0; i < release->finding_count; i++) {
        const struct cf_finding *finding = &release->findings[i];
        const char *package = finding->package;

        /* A build's packages are in a folder that is about to go. */
        if (release->plan_count)
            package = cf_path_name(package);
        fprintf(stderr, "%s%s%s: [%s] %s\n", package, finding->file ? ": " : "",
                finding->file ? cf_printable(arena, finding->file) : "", finding->rule,
                finding->message);
    }
    if (release->finding_count == 0)
        return CF_OK;
    return cf_fail(CF_ERROR_UNSUPPORTED, "the release check found %zu problem%s",
                   release->finding_count, release->finding_count == 1 ? "" : "s");
}
