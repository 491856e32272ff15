#include "builder/inspect/links.h"

#include <ctype.h>
#include <limits.h>

#include "base/text.h"

bool cf_library_is_driver(const char *name)
{
    /* auditwheel renames what it bundles, as in libcuda-1a2b3c4d.so.1. */
    static const char *const stems[] = {"libcuda", "libcudadebugger", "libnvcuvid", "libnvoptix",
                                        "libnvidia"};
    const char *slash = strrchr(name, '/');

    name = slash ? slash + 1 : name;
    for (size_t i = 0; i < CF_COUNT_OF(stems); i++) {
        size_t length = strlen(stems[i]);

        if (cf_starts_with(name, stems[i]) && (name[length] == '.' || name[length] == '-'))
            return !cf_starts_with(name, "libnvidia-container");
    }
    return false;
}

const char *cf_version_newer(const char *a, const char *b)
{
    return !a || (b && strverscmp(b, a) > 0) ? b : a;
}

static const char *cpu_name(struct cf_arena *arena, unsigned machine)
{
    switch (machine) {
    case EM_X86_64:
        return "x86_64";
    case EM_AARCH64:
        return "aarch64";
    case EM_PPC64:
        return "ppc64le";
    case EM_RISCV:
        return "riscv64";
    default:
        return cf_format(arena, "machine-%u", machine);
    }
}

static cf_status read_dynamic(struct cf_arena *arena, struct cf_span table, struct cf_span strings,
                              struct cf_binary *binary)
{
    Elf64_Dyn entry;

    for (size_t at = 0; cf_span_copy(table, at, sizeof entry, &entry) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_SONAME)
            continue;

        const char *name = cf_span_string(strings, entry.d_un.d_val);

        if (!name)
            return cf_damaged("a library that it links has no name");
        name = cf_copy(arena, name, strnlen(name, PATH_MAX));
        if (entry.d_tag == DT_SONAME)
            binary->soname = name;
        else
            cf_strings_add(arena, &binary->needed, name);
    }
    return CF_OK;
}

/* The glibc that first had a symbol version, or NULL if it is not one of glibc's. */
static const char *glibc_of(const char *version)
{
    static const char prefix[] = "GLIBC_";

    if (strcmp(version, "GLIBC_ABI_DT_RELR") == 0)
        return "2.36";
    if (cf_starts_with(version, prefix) && isdigit((unsigned char)version[sizeof prefix - 1]))
        return version + sizeof prefix - 1;
    return NULL;
}

/* `room` counts the records that the table can still hold, which ends a walk over shared ones. */
static bool read_library_versions(struct cf_span table, struct cf_span strings, uint64_t at,
                                  size_t *room, const char **glibc)
{
    Elf64_Vernaux version;

    do {
        if (*room == 0 || !cf_span_copy(table, at, sizeof version, &version))
            return false;

        const char *name = cf_span_string(strings, version.vna_name);

        if (!name)
            return false;
        if (!(version.vna_flags & VER_FLG_WEAK))
            *glibc = cf_version_newer(*glibc, glibc_of(name));
        at += version.vna_next;
        --*room;
    } while (version.vna_next);
    return true;
}

static cf_status read_versions(struct cf_arena *arena, struct cf_span table, struct cf_span strings,
                               struct cf_binary *binary)
{
    size_t room = table.size / sizeof(Elf64_Vernaux);
    const char *glibc = NULL;
    Elf64_Verneed library;
    uint64_t at = 0;

    do {
        if (!cf_span_copy(table, at, sizeof library, &library) ||
            (library.vn_cnt &&
             !read_library_versions(table, strings, at + library.vn_aux, &room, &glibc)))
            return cf_damaged("the table of symbol versions is broken");
        at += library.vn_next;
    } while (library.vn_next);
    if (glibc)
        binary->glibc = cf_copy(arena, glibc, strspn(glibc, ".0123456789"));
    return CF_OK;
}

cf_status cf_links_read(struct cf_arena *arena, const struct cf_elf *elf, struct cf_binary *binary)
{
    cf_status status = CF_OK;

    binary->cpu = cpu_name(arena, elf->header.e_machine);
    for (size_t i = 0; status == CF_OK && i < elf->section_count; i++) {
        struct cf_elf_section section = cf_elf_section(elf, i);
        struct cf_span strings = cf_elf_section(elf, section.header.sh_link).bytes;

        if (section.header.sh_type == SHT_DYNAMIC)
            status = read_dynamic(arena, section.bytes, strings, binary);
        else if (section.header.sh_type == SHT_GNU_verneed && section.bytes.size > 0)
            status = read_versions(arena, section.bytes, strings, binary);
    }
    return status;
}

/* auditwheel puts a hash into the names of the libraries that it bundles: libnccl-17d45838.so.2. */
static bool is_soname_of(const char *soname, const char *library)
{
    enum {
        HASH_DIGITS = 8
    };

    if (!cf_starts_with(soname, library))
        return false;
    soname += strlen(library);
    if (*soname == '-' && strspn(soname + 1, "0123456789abcdef") == HASH_DIGITS)
        soname += 1 + HASH_DIGITS;
    return cf_starts_with(soname, ".so");
}

bool cf_library_chooses_by_gpu(const char *soname)
{
    static const char *const libraries[] = {
        "libcublas",
        "libcublasLt",
        "libcudnn",
        "libcudnn_adv",
        "libcudnn_adv_infer",
        "libcudnn_adv_train",
        "libcudnn_cnn",
        "libcudnn_cnn_infer",
        "libcudnn_cnn_train",
        "libcudnn_engines_precompiled",
        "libcudnn_engines_runtime_compiled",
        "libcudnn_graph",
        "libcudnn_heuristic",
        "libcudnn_ops",
        "libcudnn_ops_infer",
        "libcudnn_ops_train",
        "libcufft",
        "libcurand",
        "libcusolver",
        "libcusolverMg",
        "libcusparse",
        "libcusparseLt",
        "libcutensor",
        "libnccl",
        "libnvinfer",
    };

    for (size_t i = 0; soname && i < CF_COUNT_OF(libraries); i++)
        if (is_soname_of(soname, libraries[i]))
            return true;
    return false;
}
