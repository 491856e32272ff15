#include "builder/inspect/binary.h"

#include "builder/inspect/ar.h"
#include "builder/inspect/code.h"
#include "builder/inspect/links.h"

/* Unpacking every image of a larger file takes seconds. */
#define THOROUGH_SIZE_MAX (UINT64_C(32) << 20)

/* cmake/templates/image.c.in writes one note for each fatbin, with the op's name and limits. */
#define OP_NOTES ".note.collforge.op"

struct cf_reader cf_reader_start(struct cf_arena *arena, unsigned gpu_cc)
{
    return (struct cf_reader){.arena = arena, .codec.arena = arena, .gpu_cc = gpu_cc};
}

void cf_reader_close(struct cf_reader *reader)
{
    cf_codec_close(&reader->codec);
}

static size_t count_fatbins(struct cf_span section)
{
    struct cf_fatbin_span span = {0};
    size_t count = 0;

    while (span.next < section.size &&
           cf_fatbin_span(section.data, section.size, span.next, &span) == CF_OK)
        count += span.entries < span.end;
    return count;
}

/* The name, padded to whole words, then min_cc and max_cc. Without them there is no limit. */
static cf_status add_op(struct cf_arena *arena, struct cf_span note, struct cf_binary *binary)
{
    const char *name = cf_span_string(note, 0);
    uint32_t ccs[2] = {0};

    if (!name)
        return cf_damaged("a note in " OP_NOTES " lacks its op's name");
    cf_span_copy(note, (strlen(name) / sizeof *ccs + 1) * sizeof *ccs, sizeof ccs, ccs);
    binary->ops = cf_arena_grow(arena, binary->ops, binary->op_count, sizeof *binary->ops);
    binary->ops[binary->op_count++] = (struct cf_op_note){cf_copy(arena, name, strlen(name)),
                                                          {.min_cc = ccs[0], .max_cc = ccs[1]}};
    return CF_OK;
}

static cf_status read_ops(struct cf_code_source *source, const struct cf_elf *elf)
{
    struct cf_arena *arena = source->reader->arena;
    struct cf_span notes = cf_elf_find(elf, OP_NOTES);
    struct cf_strings names = {0};
    struct cf_binary *binary = source->binary;
    struct cf_span note;

    while (cf_elf_take_note(&notes, &note)) {
        cf_status status = add_op(arena, note, binary);

        if (status != CF_OK)
            return status;
        cf_strings_add(arena, &names, binary->ops[binary->op_count - 1].name);
    }
    /* With other fatbins linked in, the order no longer tells which is which. */
    if (names.count > 0 && names.count == count_fatbins(cf_elf_find(elf, ".nv_fatbin")))
        source->ops = names;
    return CF_OK;
}

static cf_status read_sections(struct cf_code_source *source, const struct cf_elf *elf,
                               const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        struct cf_elf_section section = cf_elf_section(elf, i);
        cf_status status =
            strcmp(section.name, name) == 0 ? cf_code_add_fatbins(source, section.bytes) : CF_OK;

        if (status != CF_OK)
            return cf_fail(status, "section %s: %s", name, cf_last_error());
    }
    return CF_OK;
}

static cf_status search_data(struct cf_code_source *source, const struct cf_elf *elf)
{
    cf_status status = elf->section_count ? CF_OK : cf_code_add_embedded(source, elf->file);

    for (size_t i = 0; status == CF_OK && i < elf->section_count; i++) {
        struct cf_elf_section section = cf_elf_section(elf, i);

        if ((section.header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
            !cf_ends_with(section.name, "nv_fatbin") && !cf_ends_with(section.name, "nv_relfatbin"))
            status = cf_code_add_embedded(source, section.bytes);
    }
    return status;
}

static size_t count_launchable(const struct cf_binary *binary)
{
    size_t count = 0;

    for (size_t i = 0; i < binary->code_count; i++)
        count += binary->codes[i].empty ? 0 : binary->codes[i].count;
    return count;
}

static cf_status read_host_code(struct cf_code_source *source, struct cf_span file)
{
    size_t before = count_launchable(source->binary);
    struct cf_elf elf;
    cf_status status = cf_elf_open(file, &elf);

    if (status == CF_OK)
        status = cf_links_read(source->reader->arena, &elf, source->binary);
    if (status == CF_OK)
        status = read_ops(source, &elf);
    if (status != CF_OK)
        return status;
    status = read_sections(source, &elf, ".nv_fatbin");
    /* A linked file keeps the inputs of its device link, but the driver gets only the result. */
    if (status == CF_OK &&
        (elf.header.e_type == ET_REL || count_launchable(source->binary) == before))
        status = read_sections(source, &elf, "__nv_relfatbin");
    if (status == CF_OK && count_launchable(source->binary) == before)
        status = search_data(source, &elf);
    return status;
}

static cf_status read_one(struct cf_code_source *source, struct cf_span file,
                          enum cf_file_kind kind)
{
    switch (kind) {
    case CF_FILE_FATBIN:
        return cf_code_add_fatbins(source, file);
    case CF_FILE_CUBIN:
        return cf_code_add_cubin(source, file);
    case CF_FILE_ELF:
        return read_host_code(source, file);
    default:
        return CF_OK;
    }
}

static cf_status read_member(const char *name, struct cf_span file, void *context)
{
    struct cf_code_source source = *(const struct cf_code_source *)context;
    enum cf_file_kind kind;
    cf_status status = cf_member_kind_of(name, file, &kind);

    source.member = name;
    if (status == CF_OK)
        status = read_one(&source, file, kind);
    return status == CF_OK ? CF_OK : cf_fail(status, "%s: %s", name, cf_last_error());
}

cf_status cf_binary_read(struct cf_reader *reader, struct cf_span file, enum cf_file_kind kind,
                         struct cf_binary *binary)
{
    struct cf_code_source source = {
        .reader = reader, .binary = binary, .thorough = file.size <= THOROUGH_SIZE_MAX};

    *binary = (struct cf_binary){.path = "", .kind = kind};
    if (kind == CF_FILE_STATIC_LIBRARY)
        return cf_ar_walk(reader->arena, file, read_member, &source);
    return read_one(&source, file, kind);
}
