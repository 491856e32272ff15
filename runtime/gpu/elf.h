/* Looking into a library's file without loading it. Damage makes things be not found. */
#ifndef CF_RUNTIME_GPU_ELF_H
#define CF_RUNTIME_GPU_ELF_H

#include <stdbool.h>
#include <stddef.h>

struct cf_view {
    const unsigned char *data;
    size_t size;
};

/* False for all but a regular file that is not empty. Pair it with cf_view_unmap. */
bool cf_view_map(const char *path, struct cf_view *file);
void cf_view_unmap(struct cf_view file);

/* Whether it is an ELF file for the CPU that this code runs on. */
bool cf_elf_is_native(struct cf_view file);

/* Empty if there is no such section. */
struct cf_view cf_elf_section(struct cf_view file, const char *name);

/* Finds the content of the next note by `owner`, and takes all up to its end off `notes`. */
bool cf_elf_take_note(struct cf_view *notes, const char *owner, struct cf_view *content);

#endif
