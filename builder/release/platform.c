/* The rules on where a package runs and installs: `cpu`, `glibc` and `shared-files`. */
#include "builder/inspect/links.h"
#include "builder/release/labels.h"
#include "builder/release/rules.h"
#include "builder/util/file.h"

static void check_cpu_labels(const struct cf_subject *subject)
{
    const struct cf_labels *cpus = &subject->package->cpus;

    for (size_t i = 1; i < cpus->count; i++)
        if (strcmp(cpus->items[i].value, cpus->items[0].value) != 0)
            cf_finding_add(subject, "cpu",
                           "%s says %s, but %s says %s: build it again with --cpu or a toolchain "
                           "file, and keep its name",
                           cpus->items[0].where, cpus->items[0].value, cpus->items[i].where,
                           cpus->items[i].value);
}

void cf_rule_cpu(const struct cf_subject *subject)
{
    const struct cf_labels *cpus = &subject->package->cpus;
    const struct cf_binary *binary = subject->binary;

    if (!subject->file)
        check_cpu_labels(subject);
    else if (binary && cf_package_holds_as_source(subject->package, subject->file))
        cf_finding_add(subject, "cpu",
                       "it is compiled code among the sources, which are for every CPU: remove it "
                       "from the source folder");
    else if (binary && binary->cpu && cpus->count && strcmp(binary->cpu, cpus->items[0].value) != 0)
        cf_finding_add(subject, "cpu",
                       "it is code for %s, but %s says %s: choose the CPU with --cpu or a "
                       "toolchain file, and not with CC",
                       binary->cpu, cpus->items[0].where, cpus->items[0].value);
}

void cf_rule_glibc(const struct cf_subject *subject)
{
    const struct cf_package *package = subject->package;
    const char *needed = subject->binary->glibc;

    if (!needed)
        return;
    if (package->glibcs.count == 0 &&
        (package->kind == CF_FILE_DEB || package->kind == CF_FILE_RPM))
        cf_finding_add(subject, "glibc",
                       "it needs glibc %s, but the package requires no version of it: make the "
                       "package with the build's own CPack configuration",
                       needed);
    for (size_t i = 0; i < package->glibcs.count; i++) {
        const struct cf_label *label = &package->glibcs.items[i];

        if (strverscmp(needed, label->value) > 0) {
            cf_finding_add(subject, "glibc",
                           "it needs glibc %s, but %s says %s: build all of it against that glibc, "
                           "or leave the label to the build",
                           needed, label->where, label->value);
            return;
        }
    }
}

/* Tarballs for two CPUs are unpacked into one folder; other packages only meet their own CPU's. */
static bool install_together(const struct cf_package *a, const struct cf_package *b)
{
    if (a->kind != b->kind || a->kind == CF_FILE_FOLDER || !a->cpus.count || !b->cpus.count)
        return false;
    if (strcmp(a->cpus.items[0].value, b->cpus.items[0].value) != 0)
        return a->kind == CF_FILE_COMPRESSED_TAR;
    return strcmp(a->name, b->name) != 0;
}

static void compare_files(struct cf_subject subject, const struct cf_package *other)
{
    const struct cf_strings *files = &subject.package->files;

    for (size_t i = 0; i < files->count; i++) {
        subject.file = files->items[i];
        if (cf_strings_contain(&other->files, subject.file))
            cf_finding_add(&subject, "shared-files",
                           "%s holds it too, so the two cannot be installed side by side: install "
                           "it below the variant's own folder",
                           cf_path_name(other->path));
    }
}

/* A build of one variant does not see the others, so the path itself must set a file apart. */
static void check_own_folder(struct cf_subject subject)
{
    const struct cf_strings *files = &subject.package->files;
    const char *variant = cf_match(subject.arena, subject.package->name, "-(cu[0-9]+(-(no)?ib)?)");

    for (size_t i = 0; variant && i < files->count; i++) {
        subject.file = files->items[i];
        if (!strstr(cf_replace(subject.arena, subject.file, "_", "-"), variant))
            cf_finding_add(&subject, "shared-files",
                           "its path does not name %s, so other variants would hold it too: "
                           "install it below the variant's own folder",
                           variant);
    }
}

void cf_rule_shared_files(const struct cf_subject *subject, const struct cf_package *others,
                          size_t count)
{
    if (subject->release->plan_count)
        check_own_folder(*subject);
    for (size_t i = 0; i < count; i++)
        if (install_together(subject->package, &others[i]))
            compare_files(*subject, &others[i]);
}
