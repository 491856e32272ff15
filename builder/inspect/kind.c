#include "builder/inspect/kind.h"

#include <elf.h>

#include "base/bytes.h"
#include "base/text.h"
#include "builder/util/arena.h"

#define MAGIC(text) text, sizeof(text) - 1

/* The first that matches counts. A tar file starts with a name, which may look like anything. */
static const struct signature {
    size_t at;
    const char *bytes;
    size_t size;
    enum cf_file_kind kind;
} signatures[] = {
    {0, MAGIC("\x50\xED\x55\xBA"), CF_FILE_FATBIN},
    {0, MAGIC(ELFMAG), CF_FILE_ELF},
    {0, MAGIC("!<arch>\ndebian-binary"), CF_FILE_DEB},
    {0, MAGIC("!<arch>\n"), CF_FILE_STATIC_LIBRARY},
    {0, MAGIC("!<thin>\n"), CF_FILE_STATIC_LIBRARY},
    {0, MAGIC("PK\3\4"), CF_FILE_ZIP},
    {0, MAGIC("PK\5\6"), CF_FILE_ZIP},
    {0, MAGIC("\xED\xAB\xEE\xDB"), CF_FILE_RPM},
    {0, MAGIC("\x1F\x8B"), CF_FILE_COMPRESSED_TAR},
    {0, MAGIC("\xFD\x37zXZ"), CF_FILE_COMPRESSED_TAR},
    {0, MAGIC("\x28\xB5\x2F\xFD"), CF_FILE_COMPRESSED_TAR},
    {257, MAGIC("ustar"), CF_FILE_TAR},
    {0, MAGIC("BZh"), CF_FILE_COMPRESSED_TAR},
};

static const char *const package_endings[] = {
    ".whl",    ".zip", ".jar",    ".egg", ".conda",   ".rpm",  ".deb",     ".tar",
    ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar.zst",
};

/* CUDA has no 32-bit or big-endian hosts. */
static enum cf_file_kind elf_kind(struct cf_span file)
{
    if (file.size < sizeof(Elf32_Ehdr))
        return CF_FILE_ELF;
    if (file.data[EI_CLASS] == ELFCLASS32 || file.data[EI_DATA] == ELFDATA2MSB)
        return CF_FILE_OTHER;
    return cf_read_u16(file.data + offsetof(Elf64_Ehdr, e_machine)) == EM_CUDA ? CF_FILE_CUBIN
                                                                               : CF_FILE_ELF;
}

enum cf_file_kind cf_file_kind_of(struct cf_span file)
{
    for (size_t i = 0; i < CF_COUNT_OF(signatures); i++) {
        const struct signature *signature = &signatures[i];

        if (cf_span_has(file, signature->at, signature->bytes, signature->size))
            return signature->kind == CF_FILE_ELF ? elf_kind(file) : signature->kind;
    }
    return CF_FILE_OTHER;
}

static bool is_named_as_package(const char *name)
{
    for (size_t i = 0; i < CF_COUNT_OF(package_endings); i++)
        if (cf_ends_with(name, package_endings[i]))
            return true;
    return false;
}

/* Such a name may also be a linker script, bitcode or another system's binary, but never blank. */
static bool is_blank_host_code(const char *name, struct cf_span file)
{
    const char *version = strstr(name, ".so.");
    bool versioned = version && !version[3 + strspn(version + 3, ".0123456789")];

    if (!versioned && !cf_ends_with(name, ".so") && !cf_ends_with(name, ".o") &&
        !cf_ends_with(name, ".a"))
        return false;
    return file.size < SELFMAG || cf_read_u32(file.data) == 0;
}

cf_status cf_member_kind_of(const char *name, struct cf_span file, enum cf_file_kind *kind)
{
    bool package = is_named_as_package(name);

    *kind = cf_file_kind_of(file);
    if (*kind == CF_FILE_OTHER && (package || cf_ends_with(name, ".fatbin") ||
                                   cf_ends_with(name, ".cubin") || is_blank_host_code(name, file)))
        return cf_damaged("it does not start as a file of that name does");
    if (cf_file_kind_is_package(*kind) && !package)
        *kind = CF_FILE_OTHER;
    return CF_OK;
}

bool cf_file_kind_is_package(enum cf_file_kind kind)
{
    return kind >= CF_FILE_ZIP;
}

const char *cf_file_kind_name(enum cf_file_kind kind)
{
    static const char *const names[] = {
        [CF_FILE_OTHER] = "other",
        [CF_FILE_FOLDER] = "folder",
        [CF_FILE_FATBIN] = "fatbin",
        [CF_FILE_CUBIN] = "cubin",
        [CF_FILE_ELF] = "elf",
        [CF_FILE_STATIC_LIBRARY] = "ar",
        [CF_FILE_ZIP] = "zip",
        [CF_FILE_RPM] = "rpm",
        [CF_FILE_DEB] = "deb",
        [CF_FILE_TAR] = "tar",
        [CF_FILE_COMPRESSED_TAR] = "tar",
    };

    return names[kind];
}
