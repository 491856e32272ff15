/* The sections of a 64-bit little-endian ELF file: host code or a cubin. */
#ifndef CF_BUILDER_INSPECT_ELF_H
#define CF_BUILDER_INSPECT_ELF_H

#include <elf.h>

#include "builder/inspect/span.h"

struct cf_elf {
    struct cf_span file;
    Elf64_Ehdr header;
    size_t section_count;
    struct cf_span names;
};

struct cf_elf_section {
    const char *name;
    Elf64_Shdr header;
    struct cf_span bytes; /* empty where it takes no room in the file */
};

/* Checks that the tables and every section lie within the file. */
cf_status cf_elf_open(struct cf_span file, struct cf_elf *elf);

/* An index past the last gives an empty section. */
struct cf_elf_section cf_elf_section(const struct cf_elf *elf, size_t index);

/* The bytes of the first section of that name. `data` is NULL if there is none. */
struct cf_span cf_elf_find(const struct cf_elf *elf, const char *name);

/* Takes the next note off `notes` and gives its content. False at the end. */
bool cf_elf_take_note(struct cf_span *notes, struct cf_span *content);

#endif
