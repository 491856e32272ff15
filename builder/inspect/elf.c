#include "builder/inspect/elf.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied into structures");

static bool read_header(const struct cf_elf *elf, size_t index, Elf64_Shdr *header)
{
    return elf->header.e_shoff <= elf->file.size &&
           cf_span_copy(elf->file, elf->header.e_shoff + index * sizeof *header, sizeof *header,
                        header);
}

/* Cubins have section types of their own for memory that only the GPU holds. */
static bool takes_room(const struct cf_elf *elf, const Elf64_Shdr *header)
{
    if (elf->header.e_machine == EM_CUDA && header->sh_type >= SHT_LOPROC &&
        (header->sh_flags & SHF_WRITE))
        return false;
    return header->sh_type != SHT_NULL && header->sh_type != SHT_NOBITS;
}

static bool read_section(const struct cf_elf *elf, size_t index, struct cf_elf_section *section)
{
    const Elf64_Shdr *header = &section->header;

    *section = (struct cf_elf_section){.name = "", .bytes.data = elf->file.data};
    if (index >= elf->section_count || !read_header(elf, index, &section->header))
        return false;
    /* The table of names ends with a terminator. */
    if (header->sh_name < elf->names.size)
        section->name = (const char *)elf->names.data + header->sh_name;
    else if (elf->names.size)
        return false;
    return !takes_room(elf, header) ||
           cf_span_part(elf->file, header->sh_offset, header->sh_size, &section->bytes);
}

static cf_status open_sections(struct cf_elf *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    struct cf_elf_section section;
    Elf64_Shdr first;

    if (header->e_shentsize != sizeof first || !read_header(elf, 0, &first))
        return cf_damaged("the table of ELF sections is missing");

    /* Numbers too large for the file's header are kept in the first section's. */
    size_t names_index = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;

    elf->section_count = header->e_shnum ? header->e_shnum : first.sh_size;
    if (elf->section_count > (elf->file.size - header->e_shoff) / sizeof first)
        return cf_damaged("the table of ELF sections runs past the end");
    if (!read_section(elf, names_index, &section) || section.bytes.size == 0 ||
        section.bytes.data[section.bytes.size - 1] != '\0')
        return cf_damaged("the ELF sections have no names");
    elf->names = section.bytes;
    for (size_t i = 0; i < elf->section_count; i++)
        if (!read_section(elf, i, &section))
            return cf_damaged("ELF section %zu lies outside the file or has no name", i);
    return CF_OK;
}

static cf_status check_segments(const struct cf_elf *elf)
{
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        Elf64_Phdr segment;
        struct cf_span bytes;

        if (elf->header.e_phoff > elf->file.size ||
            !cf_span_copy(elf->file, elf->header.e_phoff + i * sizeof segment, sizeof segment,
                          &segment))
            return cf_damaged("the table of ELF segments runs past the end");
        /* A file of debug information has sections, and the segments of its program. */
        if (!elf->header.e_shoff &&
            !cf_span_part(elf->file, segment.p_offset, segment.p_filesz, &bytes))
            return cf_damaged("ELF segment %zu runs past the end", i);
    }
    return CF_OK;
}

cf_status cf_elf_open(struct cf_span file, struct cf_elf *elf)
{
    *elf = (struct cf_elf){.file = file};
    if (!cf_span_copy(file, 0, sizeof elf->header, &elf->header) ||
        !cf_span_has(file, 0, ELFMAG, SELFMAG) || file.data[EI_CLASS] != ELFCLASS64 ||
        file.data[EI_DATA] != ELFDATA2LSB)
        return cf_damaged("the ELF header is missing");
    if (!elf->header.e_shoff && !elf->header.e_phnum)
        return cf_damaged("the ELF header names neither sections nor segments");

    cf_status status = check_segments(elf);

    return status == CF_OK && elf->header.e_shoff ? open_sections(elf) : status;
}

struct cf_elf_section cf_elf_section(const struct cf_elf *elf, size_t index)
{
    struct cf_elf_section section;

    read_section(elf, index, &section);
    return section;
}

struct cf_span cf_elf_find(const struct cf_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        struct cf_elf_section section = cf_elf_section(elf, i);

        if (strcmp(section.name, name) == 0)
            return section.bytes;
    }
    return (struct cf_span){0};
}

static uint64_t padded(uint64_t size)
{
    return (size + 3) & ~UINT64_C(3);
}

bool cf_elf_take_note(struct cf_span *notes, struct cf_span *content)
{
    Elf64_Nhdr note;

    if (!cf_span_copy(*notes, 0, sizeof note, &note))
        return false;

    uint64_t start = sizeof note + padded(note.n_namesz);
    uint64_t end = start + padded(note.n_descsz);

    return cf_span_part(*notes, start, note.n_descsz, content) &&
           cf_span_part(*notes, end, notes->size - end, notes);
}
