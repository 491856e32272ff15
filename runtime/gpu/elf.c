#include "runtime/gpu/elf.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#ifdef __aarch64__
#define MACHINE EM_AARCH64
#else
#define MACHINE EM_X86_64
#endif

bool cf_view_map(const char *path, struct cf_view *file)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *data = MAP_FAILED;
    struct stat facts;

    if (fd < 0)
        return false;
    if (fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode))
        data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (data == MAP_FAILED)
        return false;
    *file = (struct cf_view){data, (size_t)facts.st_size};
    return true;
}

void cf_view_unmap(struct cf_view file)
{
    munmap((void *)file.data, file.size);
}

static struct cf_view part(struct cf_view whole, uint64_t at, uint64_t size)
{
    if (size == 0 || at > whole.size || size > whole.size - at)
        return (struct cf_view){0};
    return (struct cf_view){whole.data + at, size};
}

static bool copy(struct cf_view whole, uint64_t at, void *to, size_t size)
{
    struct cf_view from = part(whole, at, size);

    if (from.data)
        memcpy(to, from.data, size);
    return from.data != NULL;
}

static bool holds(struct cf_view whole, uint64_t at, const char *text)
{
    struct cf_view found = part(whole, at, strlen(text) + 1);

    return found.data && memcmp(found.data, text, found.size) == 0;
}

bool cf_elf_is_native(struct cf_view file)
{
    Elf64_Ehdr header;

    return copy(file, 0, &header, sizeof header) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == MACHINE;
}

struct cf_view cf_elf_section(struct cf_view file, const char *name)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    struct cf_view table;
    struct cf_view names;

    if (!cf_elf_is_native(file) || !copy(file, 0, &header, sizeof header))
        return (struct cf_view){0};
    table = part(file, header.e_shoff, header.e_shnum * sizeof section);
    if (!copy(table, header.e_shstrndx * sizeof section, &section, sizeof section))
        return (struct cf_view){0};
    names = part(file, section.sh_offset, section.sh_size);
    for (size_t at = 0; copy(table, at, &section, sizeof section); at += sizeof section)
        if (holds(names, section.sh_name, name))
            return part(file, section.sh_offset, section.sh_size);
    return (struct cf_view){0};
}

bool cf_elf_take_note(struct cf_view *notes, const char *owner, struct cf_view *content)
{
    Elf64_Nhdr note;

    while (copy(*notes, 0, &note, sizeof note)) {
        size_t start = sizeof note + cf_round_up(note.n_namesz, 4);
        size_t end = cf_smaller(start + cf_round_up(note.n_descsz, 4), notes->size);
        bool found = holds(*notes, sizeof note, owner);

        *content = part(*notes, start, note.n_descsz);
        *notes = part(*notes, end, notes->size - end);
        if (found && content->data)
            return true;
    }
    return false;
}
