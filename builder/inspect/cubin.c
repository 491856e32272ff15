#include "builder/inspect/cubin.h"

#include <ctype.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/inspect/elf.h"

/* Layout 8 came with CC 10.0 in CUDA 12.8, and CUDA 13 uses it for every CC. */
enum {
    LAYOUT_OLD = 7,
    LAYOUT_NEW = 8
};
enum {
    OLD_FLAG_A = 0x800,
    NEW_FLAG_A = 0x8,
    CUINFO_CUDA_AT = 4
};

/* An attribute in .nv.compat is a format, an id, and two bytes: a value, or the size of one. */
enum {
    COMPAT_SIZE = 4,
    COMPAT_FORMAT_SIZED = 4,
    COMPAT_ID_A = 9
};

/* From 129 for 12.9. */
static unsigned cuda_from_number(uint32_t number)
{
    return number >= 10 && number <= 999 ? CF_CUDA(number / 10, number % 10) : 0;
}

static bool compat_says_a(struct cf_span compat)
{
    for (size_t at = 0; at + COMPAT_SIZE <= compat.size; at += COMPAT_SIZE) {
        const unsigned char *attribute = compat.data + at;

        if (attribute[0] == COMPAT_FORMAT_SIZED)
            at += cf_read_u16(attribute + 2);
        else if (attribute[1] == COMPAT_ID_A)
            return attribute[2] != 0;
    }
    return false;
}

static unsigned cuda_from_notes(const struct cf_elf *elf, struct cf_span tool)
{
    struct cf_span notes = cf_elf_find(elf, ".note.nv.cuinfo");
    const char *release = cf_span_string(cf_span_after(tool, "release "), 0);
    struct cf_span info;
    unsigned cuda;
    char number[8];

    if (cf_elf_take_note(&notes, &info) && info.size >= CUINFO_CUDA_AT + sizeof(uint16_t))
        return cuda_from_number(cf_read_u16(info.data + CUINFO_CUDA_AT));
    if (release && sscanf(release, "%7[0-9.]", number) == 1 && cf_cuda_parse(number, &cuda))
        return cuda;
    return cf_elf_find(elf, ".note.nv.cuver").data ? CF_CUDA(12, 8) : 0;
}

static void read_new_layout(const struct cf_elf *elf, struct cf_cubin *cubin)
{
    struct cf_span tool = cf_elf_find(elf, ".note.nv.tkinfo");
    char family_flag[32];

    cubin->cuda = cuda_from_notes(elf, tool);
    cubin->target.cc = elf->header.e_flags >> 8 & 0xFF;
    /* Only the command line of ptxas tells an f cubin from a plain one. */
    snprintf(family_flag, sizeof family_flag, "-arch sm_%uf", cubin->target.cc);
    if ((elf->header.e_flags & NEW_FLAG_A) || compat_says_a(cf_elf_find(elf, ".nv.compat")))
        cubin->target.suffix = 'a';
    else if (cf_span_after(tool, family_flag).data)
        cubin->target.suffix = 'f';
}

static bool is_empty(const struct cf_elf *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        struct cf_elf_section section = cf_elf_section(elf, i);

        if ((section.header.sh_flags & SHF_EXECINSTR) ||
            cf_starts_with(section.name, ".nv.global") ||
            cf_starts_with(section.name, ".nv.constant"))
            return false;
    }
    return true;
}

cf_status cf_cubin_read(struct cf_span file, struct cf_cubin *cubin)
{
    struct cf_elf elf;
    cf_status status = cf_elf_open(file, &elf);

    if (status != CF_OK)
        return status;
    if (elf.header.e_machine != EM_CUDA || elf.section_count == 0)
        return cf_damaged("its ELF header is not that of a cubin");
    *cubin = (struct cf_cubin){.target.kind = CF_TARGET_CUBIN, .empty = is_empty(&elf)};
    if (elf.header.e_ident[EI_ABIVERSION] <= LAYOUT_OLD) {
        cubin->cuda = cuda_from_number(elf.header.e_version);
        cubin->target.cc = elf.header.e_flags & 0xFF;
        cubin->target.suffix = elf.header.e_flags & OLD_FLAG_A ? 'a' : '\0';
    } else if (elf.header.e_ident[EI_ABIVERSION] == LAYOUT_NEW) {
        read_new_layout(&elf, cubin);
    }
    return CF_OK;
}

/* In st_other. Shared memory that is sized at launch is undefined in every program. */
enum {
    SYMBOL_IS_SHARED = 0x40
};

static bool driver_defines(const char *name)
{
    static const char *const names[] = {"vprintf", "malloc", "free", "__assertfail",
                                        "cudaGetCurrentGraphExec"};

    for (size_t i = 0; i < CF_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return cf_starts_with(name, "__cuda_syscall") || cf_starts_with(name, "cudaGraph");
}

static const char *first_undefined(struct cf_span symbols, struct cf_span names)
{
    Elf64_Sym symbol;

    for (size_t at = 0; cf_span_copy(symbols, at, sizeof symbol, &symbol); at += sizeof symbol) {
        const char *name = cf_span_string(names, symbol.st_name);

        if (name && symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
            !(symbol.st_other & SYMBOL_IS_SHARED) && !driver_defines(name))
            return name;
    }
    return NULL;
}

const char *cf_cubin_undefined(struct cf_arena *arena, struct cf_span cubin)
{
    struct cf_elf elf;

    if (cf_elf_open(cubin, &elf) != CF_OK || elf.header.e_type != ET_REL)
        return NULL;

    const char *name = first_undefined(cf_elf_find(&elf, ".symtab"), cf_elf_find(&elf, ".strtab"));

    return name ? cf_copy(arena, name, strlen(name)) : NULL;
}

static bool is_word_part(unsigned char letter)
{
    return isalnum(letter) || letter == '_' || letter == '$' || letter == '.';
}

/* The "f" of ".func (.param .b32 result) f(", or the "v" of ".global .align 4 .u32 v;". */
static const char *declared_name(struct cf_arena *arena, struct cf_span text)
{
    bool in_parentheses = false;

    for (size_t at = 0; at < text.size && text.data[at] != '\n'; at++) {
        const unsigned char first = text.data[at];
        size_t start = at;

        if (first == '(' || first == ')')
            in_parentheses = first == '(';
        if (in_parentheses || !is_word_part(first))
            continue;
        while (at + 1 < text.size && is_word_part(text.data[at + 1]))
            at++;
        if (first != '.' && !isdigit(first))
            return cf_copy(arena, (const char *)text.data + start, at + 1 - start);
    }
    return NULL;
}

const char *cf_ptx_undefined(struct cf_arena *arena, struct cf_span ptx)
{
    while ((ptx = cf_span_after(ptx, "\n.extern ")).data) {
        bool shared = cf_span_has(ptx, 0, ".shared", strlen(".shared"));
        const char *name = shared ? NULL : declared_name(arena, ptx);

        if (name && !driver_defines(name))
            return name;
    }
    return NULL;
}
