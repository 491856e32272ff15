#include "builder/release/labels.h"

#include <arpa/inet.h>
#include <regex.h>

#include "base/text.h"
#include "builder/inspect/links.h"
#include "builder/util/file.h"

#define FILE_NAME "the file name"

enum {
    RPM_LEAD_SIZE = 96,
    RPM_TAG_ARCH = 1022
};

/* Both big-endian. The signature and the header each are a head, an index and a store. */
struct rpm_head {
    uint32_t magic, reserved, entry_count, store_size;
};
struct rpm_entry {
    uint32_t tag, type, offset, count;
};

static const struct {
    uint32_t tag;
    const char *field;
} rpm_relations[] = {
    {1047, "Provides"}, {1049, "Requires"},    {5046, "Recommends"},
    {5049, "Suggests"}, {5052, "Supplements"}, {5055, "Enhances"},
};

const char *cf_match(struct cf_arena *arena, const char *text, const char *pattern)
{
    const char *group = NULL;
    regmatch_t match[2];
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        return NULL;
    if (regexec(&compiled, text, 2, match, 0) == 0 && match[1].rm_so >= 0)
        group = cf_copy(arena, text + match[1].rm_so, (size_t)(match[1].rm_eo - match[1].rm_so));
    regfree(&compiled);
    return group;
}

/* A NULL value adds nothing. */
void cf_labels_add(struct cf_arena *arena, struct cf_labels *labels, const char *where,
                   const char *value)
{
    if (!value)
        return;
    labels->items = cf_arena_grow(arena, labels->items, labels->count, sizeof *labels->items);
    labels->items[labels->count++] = (struct cf_label){where, value};
}

static const char *cpu_of_debian(const char *name)
{
    if (name && strcmp(name, "amd64") == 0)
        return "x86_64";
    return name && strcmp(name, "arm64") == 0 ? "aarch64" : name;
}

/* PEP 600 defines the older tags as other names for its own. */
static const char *with_new_tags(struct cf_arena *arena, const char *text)
{
    static const char *const names[][2] = {{"manylinux1_", "manylinux_2_5_"},
                                           {"manylinux2010_", "manylinux_2_12_"},
                                           {"manylinux2014_", "manylinux_2_17_"}};

    for (size_t i = 0; text && i < CF_COUNT_OF(names); i++)
        text = cf_replace(arena, text, names[i][0], names[i][1]);
    return text;
}

/* "manylinux_2_28_x86_64", "linux_x86_64", or several with dots between. */
static void add_platforms(struct cf_arena *arena, const char *where, const char *text,
                          struct cf_package *package)
{
    struct cf_strings tags = cf_strings_split(arena, with_new_tags(arena, text), ".");

    for (size_t i = 0; i < tags.count; i++) {
        const char *glibc = cf_match(arena, tags.items[i], "^manylinux_([0-9]+_[0-9]+)_");
        const char *cpu = cf_match(arena, tags.items[i], "linux[0-9_]*_([a-z].*)$");

        cf_labels_add(arena, &package->cpus, where, cpu ? cpu : tags.items[i]);
        if (glibc)
            cf_labels_add(arena, &package->glibcs, where, cf_replace(arena, glibc, "_", "."));
    }
}

cf_status cf_labels_of_name(struct cf_arena *arena, struct cf_package *package)
{
    const char *file = cf_path_name(package->path);
    const char *name;
    const char *cpu = NULL;

    if (package->kind == CF_FILE_ZIP) {
        name = cf_match(arena, file, "^([^-]+)(-[^-]+){4,5}\\.whl$");
        add_platforms(arena, FILE_NAME, cf_match(arena, file, "-([^-]+)\\.whl$"), package);
    } else if (package->kind == CF_FILE_RPM) {
        name = cf_match(arena, file, "^(.+)-[^-]+-[^-]+\\.[^.]+\\.rpm$");
        cpu = cf_match(arena, file, "\\.([^.]+)\\.rpm$");
    } else if (package->kind == CF_FILE_DEB) {
        name = cf_match(arena, file, "^([^_]+)_[^_]+_[^_]+\\.deb$");
        cpu = cpu_of_debian(cf_match(arena, file, "_([^_]+)\\.deb$"));
    } else {
        name = cf_match(arena, file, "^(collforge)-[0-9.]+\\.tar\\.gz$");
        package->source = name != NULL;
        if (!package->source) {
            name = cf_match(arena, file, "^(.+)-[0-9][^-]*-[^-]+\\.tar\\.gz$");
            cpu = cf_match(arena, file, "-([^-]+)\\.tar\\.gz$");
        }
    }
    if (!name)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "it is not named as a Collforge package of its format is, and the name is "
                       "one of the labels to check: give it back the name that it was built with");
    package->name = cf_replace(arena, name, "_", "-");
    cf_labels_add(arena, &package->cpus, FILE_NAME, cpu);
    return CF_OK;
}

void cf_labels_of_control(struct cf_arena *arena, const char *control, struct cf_package *package)
{
    static const char *const fields[] = {"Pre-Depends", "Depends",  "Recommends",
                                         "Suggests",    "Enhances", "Provides"};

    control = cf_replace(arena, control, "\n ", " ");
    cf_labels_add(arena, &package->cpus, "Architecture",
                  cpu_of_debian(cf_match(arena, control, "^Architecture: *([^ ]+)")));
    for (size_t i = 0; i < CF_COUNT_OF(fields); i++) {
        const char *line = cf_match(arena, control, cf_format(arena, "^%s:(.*)", fields[i]));
        struct cf_strings items = cf_strings_split(arena, line, ",|");

        for (size_t j = 0; j < items.count; j++) {
            cf_labels_add(arena, &package->relations, fields[i],
                          cf_match(arena, items.items[j], "([^ (:]+)"));
            if (cf_ends_with(fields[i], "Depends"))
                cf_labels_add(arena, &package->glibcs, fields[i],
                              cf_match(arena, items.items[j], "^ *libc6 *\\(>= *([0-9.]+)"));
        }
    }
}

void cf_labels_of_wheel(struct cf_arena *arena, const char *text, struct cf_package *package)
{
    const char *body = strstr(text, "\n\n");
    struct cf_strings lines =
        cf_strings_split(arena, body ? cf_copy(arena, text, (size_t)(body - text)) : text, "\r\n");

    for (size_t i = 0; i < lines.count; i++) {
        add_platforms(arena, "the Tag in WHEEL",
                      cf_match(arena, lines.items[i], "^Tag:.*-([^-]+)$"), package);
        cf_labels_add(arena, &package->relations, "Requires-Dist",
                      cf_match(arena, lines.items[i], "^Requires-Dist: *([[:alnum:]._-]+)"));
    }
}

/* Moves `at` to the end of the part. */
static bool read_rpm_part(struct cf_span file, size_t *at, struct cf_span *index,
                          struct cf_span *store)
{
    struct rpm_head head;

    if (!cf_span_copy(file, *at, sizeof head, &head) ||
        !cf_span_part(file, *at + sizeof head, ntohl(head.entry_count) * sizeof(struct rpm_entry),
                      index) ||
        !cf_span_part(file, *at + sizeof head + index->size, ntohl(head.store_size), store))
        return false;
    *at += sizeof head + index->size + store->size;
    return true;
}

static void add_rpm_strings(struct cf_arena *arena, struct rpm_entry entry, struct cf_span store,
                            const char *where, struct cf_labels *labels)
{
    size_t at = ntohl(entry.offset);
    const char *text;

    for (uint32_t i = 0; i < ntohl(entry.count) && (text = cf_span_string(store, at)); i++) {
        cf_labels_add(arena, labels, where, cf_format(arena, "%s", text));
        at += strlen(text) + 1;
    }
}

/* rpm requires each symbol version by itself, so the newest of them is the label. */
static const char *newest_required_glibc(struct cf_arena *arena, const struct cf_labels *relations)
{
    const char *newest = NULL;

    for (size_t i = 0; i < relations->count; i++) {
        const char *name =
            cf_replace(arena, relations->items[i].value, "GLIBC_ABI_DT_RELR", "GLIBC_2.36");

        if (strcmp(relations->items[i].where, "Requires") == 0)
            newest = cf_version_newer(newest, cf_match(arena, name, "\\(GLIBC_([0-9.]+)\\)"));
    }
    return newest;
}

cf_status cf_labels_of_rpm(struct cf_arena *arena, struct cf_span file, struct cf_package *package)
{
    size_t at = RPM_LEAD_SIZE;
    struct cf_span index;
    struct cf_span store;
    struct rpm_entry entry;
    bool has_signature = read_rpm_part(file, &at, &index, &store);

    at = (at + 7) & ~(size_t)7;
    if (!has_signature || !read_rpm_part(file, &at, &index, &store))
        return cf_damaged("the RPM's header runs past the end");
    for (at = 0; cf_span_copy(index, at, sizeof entry, &entry); at += sizeof entry) {
        if (ntohl(entry.tag) == RPM_TAG_ARCH)
            add_rpm_strings(arena, entry, store, "Arch", &package->cpus);
        for (size_t i = 0; i < CF_COUNT_OF(rpm_relations); i++)
            if (ntohl(entry.tag) == rpm_relations[i].tag)
                add_rpm_strings(arena, entry, store, rpm_relations[i].field, &package->relations);
    }
    cf_labels_add(arena, &package->glibcs, "Requires",
                  newest_required_glibc(arena, &package->relations));
    package->metadata = (struct cf_span){
        (const unsigned char *)cf_copy(arena, (const char *)store.data, store.size), store.size};
    return CF_OK;
}
