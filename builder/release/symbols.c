/* Reads dynamic symbols, and holds the rule `exports`. */
#include <collforge/version.h>
#include <fnmatch.h>

#include "builder/inspect/elf.h"
#include "builder/release/labels.h"
#include "builder/release/rules.h"
#include "builder/util/file.h"

#define RULE "exports"

static cf_status read_table(struct cf_subject *subject, struct cf_span table,
                            struct cf_span strings)
{
    Elf64_Sym symbol;

    for (size_t at = 0; cf_span_copy(table, at, sizeof symbol, &symbol); at += sizeof symbol) {
        const char *name = cf_span_string(strings, symbol.st_name);

        if (!name)
            return cf_damaged("a symbol has no name");
        /* Each version is an absolute symbol of no size. */
        if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
            (symbol.st_shndx == SHN_ABS && symbol.st_size == 0))
            continue;
        cf_strings_add(subject->arena,
                       symbol.st_shndx == SHN_UNDEF ? &subject->imported : &subject->exported,
                       name);
    }
    return CF_OK;
}

static cf_status read_search_paths(struct cf_subject *subject, struct cf_span table,
                                   struct cf_span strings)
{
    Elf64_Dyn entry;

    for (size_t at = 0; cf_span_copy(table, at, sizeof entry, &entry) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        if (entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH)
            continue;

        const char *text = cf_span_string(strings, entry.d_un.d_val);
        struct cf_strings paths = cf_strings_split(subject->arena, text, ":");

        if (!text)
            return cf_damaged("its RPATH has no text");
        for (size_t i = 0; i < paths.count; i++)
            cf_strings_add(subject->arena, &subject->search_paths, paths.items[i]);
    }
    return CF_OK;
}

cf_status cf_subject_read_symbols(struct cf_subject *subject)
{
    struct cf_elf elf;
    cf_status status = cf_elf_open(subject->bytes, &elf);

    if (status != CF_OK)
        return status;
    subject->is_library = subject->binary->soname || strstr(cf_path_name(subject->file), ".so");
    for (size_t i = 0; status == CF_OK && i < elf.section_count; i++) {
        struct cf_elf_section section = cf_elf_section(&elf, i);
        struct cf_span strings = cf_elf_section(&elf, section.header.sh_link).bytes;

        if (section.header.sh_type == SHT_DYNSYM)
            status = read_table(subject, section.bytes, strings);
        else if (section.header.sh_type == SHT_DYNAMIC)
            status = read_search_paths(subject, section.bytes, strings);
    }
    cf_strings_sort(&subject->exported);
    return status;
}

const char *cf_subject_outside_op(const struct cf_subject *subject)
{
    return cf_match(subject->arena, cf_path_name(subject->file), "^libcollforge_(.+)\\.so$");
}

/* Both kinds that a version script has. */
static const char *without_comments(struct cf_arena *arena, const char *text)
{
    struct cf_buffer rest = {.arena = arena};

    while (*text) {
        const char *end = cf_starts_with(text, "/*") ? strstr(text + 2, "*/") : NULL;

        if (end)
            text = end + 2;
        else if (*text == '#')
            text += strcspn(text, "\n");
        else
            cf_buffer_add(&rest, text++, 1);
    }
    return cf_buffer_text(&rest);
}

/* Adds the names and patterns that the exports.map in `folder` makes global, if there is one. */
static cf_status add_public(struct cf_arena *arena, const char *folder, struct cf_strings *names)
{
    const char *map = cf_path_join(arena, folder, "exports.map");
    const char *text = "";
    cf_status status = cf_path_is_file(map) ? cf_file_read(arena, map, &text, NULL) : CF_OK;
    struct cf_strings words = cf_strings_split(
        arena, cf_replace(arena, without_comments(arena, text), "{", " global "), " \t\r\n;:}\"");
    bool global = false;

    for (size_t i = 0; i < words.count; i++) {
        if (strcmp(words.items[i], "global") == 0 || strcmp(words.items[i], "local") == 0)
            global = words.items[i][0] == 'g';
        else if (global)
            cf_strings_add(arena, names, words.items[i]);
    }
    return status;
}

static void check_names(const struct cf_subject *subject, const struct cf_strings *public)
{
    struct cf_strings others = {0};

    for (size_t i = 0; i < subject->exported.count; i++) {
        bool listed = false;

        for (size_t j = 0; !listed && j < public->count; j++)
            listed = fnmatch(public->items[j], subject->exported.items[i], 0) == 0;
        if (!listed)
            cf_strings_add(subject->arena, &others, subject->exported.items[i]);
    }
    if (others.count)
        cf_finding_add(
            subject, RULE,
            "it exports %s%s, which no exports.map names: list what is public there, "
            "and hide the rest with \"local: *;\"",
            others.items[0],
            others.count > 1 ? cf_format(subject->arena, " and %zu more", others.count - 1) : "");
}

/* With no sources of its version, all that is known of a public name is how it starts. */
static cf_status check_runtime(const struct cf_subject *subject)
{
    const struct cf_release *release = subject->release;
    const char *manifest = subject->package->manifest;
    struct cf_arena *arena = subject->arena;
    struct cf_strings listed = {0};
    struct cf_strings public = {0};

    if (!release->source ||
        (manifest && !strstr(manifest, "\"version\":\"" CF_VERSION_STRING "\""))) {
        cf_strings_add(arena, &public, "cf_*");
        check_names(subject, &public);
        return CF_OK;
    }

    struct cf_strings folders = cf_path_glob(arena, release->source, "ops/*/");
    cf_status status = add_public(arena, cf_path_join(arena, release->source, "runtime"), &listed);

    for (size_t i = 0; status == CF_OK && i < folders.count; i++)
        status = add_public(arena, folders.items[i], &listed);
    /* These two would cover the internal names as well. */
    for (size_t i = 0; i < listed.count; i++)
        if (strcmp(listed.items[i], "*") != 0 && strcmp(listed.items[i], "cf_*") != 0)
            cf_strings_add(arena, &public, listed.items[i]);
    if (status == CF_OK)
        check_names(subject, &public);
    return status;
}

/* An outside op with no exports.map exports all. */
static cf_status check_outside_op(const struct cf_subject *subject, const char *name)
{
    const struct cf_op_set *ops = &subject->release->ops;
    struct cf_strings public = {0};
    cf_status status = CF_OK;

    for (size_t i = 0; status == CF_OK && i < ops->count; i++)
        if (strcmp(ops->items[i].spec.name, name) == 0)
            status = add_public(subject->arena, ops->items[i].spec.folder, &public);
    if (status == CF_OK && public.count)
        check_names(subject, &public);
    return status;
}

/* Without sources there is nothing to hold it against. */
static cf_status check_adapter(const struct cf_subject *subject, const char *name)
{
    const char *source = subject->release->source;
    struct cf_strings public = {0};
    cf_status status;

    if (!source)
        return CF_OK;
    status = add_public(subject->arena, cf_format(subject->arena, "%s/adapters/%s", source, name),
                        &public);
    if (status == CF_OK)
        check_names(subject, &public);
    return status;
}

cf_status cf_rule_exports(const struct cf_subject *subject)
{
    const char *op = cf_subject_outside_op(subject);
    const char *adapter =
        cf_match(subject->arena, cf_path_name(subject->file), "^libcollforge-([a-z]+)\\.so");

    if (!subject->is_library)
        return CF_OK;
    if (op)
        return check_outside_op(subject, op);
    if (adapter)
        return check_adapter(subject, adapter);
    if (cf_starts_with(cf_path_name(subject->file), "libcollforge.so"))
        return check_runtime(subject);
    check_names(subject, &(struct cf_strings){0});
    return CF_OK;
}
