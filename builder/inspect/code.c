#include "builder/inspect/code.h"

#include "base/cuda_table.h"
#include "builder/inspect/cubin.h"

/* An image with nothing in it is smaller than this. */
#define EMPTY_IMAGE_MAX (UINT64_C(16) << 10)

/* One fatbin while it is read: first its headers, then the images that are worth the time. */
struct fatbin {
    struct cf_reader *reader;
    struct cf_binary *binary;
    bool thorough;
    struct cf_code code;
    const unsigned char *witness; /* the smallest readable cubin; it tells the CUDA version */
    uint64_t witness_size;
    const struct cf_target *loaded; /* what the reader's GPU would load, or NULL */
    unsigned cuda;
};

static unsigned larger(unsigned a, unsigned b)
{
    return a > b ? a : b;
}

static cf_status read_header(const struct cf_fatbin_entry *entry, void *context)
{
    struct fatbin *fatbin = context;

    if (!cf_target_set_add(&fatbin->code.targets, entry->target))
        return cf_damaged("a fatbin names over %d targets", CF_TARGET_SET_MAX);
    fatbin->code.zstd |= entry->codec == CF_FATBIN_ZSTD;
    if (entry->target.kind == CF_TARGET_PTX) {
        fatbin->code.ptx_version = larger(fatbin->code.ptx_version, entry->ptx_version);
    } else if ((!fatbin->witness || entry->unpacked_size < fatbin->witness_size) &&
               cf_codec_can_unpack(&fatbin->reader->codec, entry)) {
        fatbin->witness = entry->payload;
        fatbin->witness_size = entry->unpacked_size;
    }
    return CF_OK;
}

static bool is_loaded(const struct fatbin *fatbin, const struct cf_fatbin_entry *entry)
{
    return fatbin->loaded && cf_target_compare(*fatbin->loaded, entry->target) == 0;
}

static bool is_worth_reading(const struct fatbin *fatbin, const struct cf_fatbin_entry *entry)
{
    if (!cf_codec_can_unpack(&fatbin->reader->codec, entry))
        return false;
    return fatbin->thorough || entry->codec == CF_FATBIN_PLAIN ||
           entry->payload == fatbin->witness ||
           (fatbin->code.empty && entry->unpacked_size <= EMPTY_IMAGE_MAX) ||
           is_loaded(fatbin, entry);
}

/* Zero bytes only pad the text. */
static cf_status check_ptx(struct cf_span image, bool *empty)
{
    while (image.size > 0 && image.data[image.size - 1] == '\0')
        image.size--;
    if (!cf_span_after(cf_span_after(image, ".version"), ".target").data ||
        memchr(image.data, '\0', image.size))
        return cf_damaged("it is not PTX");
    *empty = !cf_span_after(image, ".entry").data && !cf_span_after(image, ".func").data &&
             !cf_span_after(image, ".global").data && !cf_span_after(image, ".const").data;
    return CF_OK;
}

/* Code in objects and libraries is left alone: a device link is still to come, or has been. */
static void note_undefined(struct cf_arena *arena, struct cf_binary *binary,
                           enum cf_target_kind kind, struct cf_span image)
{
    if (binary->undefined || (binary->kind != CF_FILE_FATBIN && binary->kind != CF_FILE_CUBIN))
        return;
    binary->undefined =
        kind == CF_TARGET_PTX ? cf_ptx_undefined(arena, image) : cf_cubin_undefined(arena, image);
}

static cf_status read_image(struct fatbin *fatbin, const struct cf_fatbin_entry *entry, bool *empty)
{
    struct cf_cubin cubin = {0};
    struct cf_span image;
    cf_status status = cf_codec_unpack(&fatbin->reader->codec, entry, &image);

    if (status != CF_OK)
        return status;
    if (!fatbin->reader->gpu_cc || is_loaded(fatbin, entry))
        note_undefined(fatbin->reader->arena, fatbin->binary, entry->target.kind, image);
    if (entry->target.kind == CF_TARGET_PTX)
        return check_ptx(image, empty);
    status = cf_cubin_read(image, &cubin);
    if (status != CF_OK)
        return status;
    if (cubin.target.cc && cf_cc_chip(cubin.target.cc) != cf_cc_chip(entry->target.cc))
        return cf_damaged("it holds code for CC %u.%u", CF_CC_PARTS(cubin.target.cc));
    fatbin->cuda = larger(fatbin->cuda, cubin.cuda);
    *empty = cubin.empty;
    return CF_OK;
}

static cf_status read_entry(const struct cf_fatbin_entry *entry, void *context)
{
    struct fatbin *fatbin = context;
    char name[CF_TARGET_NAME_MAX];
    bool empty = false;
    cf_status status = cf_codec_check(&fatbin->reader->codec, entry);

    if (status == CF_OK && is_worth_reading(fatbin, entry))
        status = read_image(fatbin, entry, &empty);
    if (status != CF_OK)
        return cf_fail(status, "the image for %s: %s", cf_target_name(entry->target, name),
                       cf_last_error());
    fatbin->code.empty &= empty;
    return CF_OK;
}

static bool is_alike(const struct cf_code *a, const struct cf_code *b)
{
    if (a->op || b->op || a->targets.count != b->targets.count ||
        a->ptx_version != b->ptx_version || a->zstd != b->zstd || a->empty != b->empty)
        return false;
    for (size_t i = 0; i < a->targets.count; i++)
        if (cf_target_compare(a->targets.items[i], b->targets.items[i]) != 0)
            return false;
    return true;
}

static void add_code(struct cf_code_source *source, const struct cf_code *code)
{
    struct cf_binary *binary = source->binary;

    for (size_t i = 0; i < binary->code_count; i++) {
        if (is_alike(&binary->codes[i], code)) {
            binary->codes[i].count++;
            return;
        }
    }
    binary->codes =
        cf_arena_grow(source->reader->arena, binary->codes, binary->code_count, sizeof *code);
    binary->codes[binary->code_count++] = *code;
}

/* Once this holds, no further cubin can raise the minimum driver that the table gives. */
static bool has_newest_major(const struct cf_binary *binary)
{
    return CF_CUDA_MAJOR(binary->cuda) >= CF_CUDA_MAJOR(cf_cuda_table[cf_cuda_count - 1].version);
}

/* Where no cubin tells its CUDA version, the PTX beside it does, or the targets give a bound. */
static void note_cuda(struct cf_binary *binary, const struct cf_code *code, unsigned cuda)
{
    const struct cf_cuda_row *by_ptx = cf_cuda_find_by_ptx(code->ptx_version);

    if (code->targets.count == 0 || code->targets.items[0].kind != CF_TARGET_CUBIN)
        return;
    if (!cuda && by_ptx)
        cuda = by_ptx->version;
    binary->cuda = larger(binary->cuda, cuda);
    for (size_t i = 0; !cuda && i < code->targets.count; i++)
        binary->cuda = larger(binary->cuda, cf_target_first_cuda(code->targets.items[i]));
    binary->cuda_unread |= !cuda;
}

static cf_status add_fatbin(struct cf_code_source *source, struct cf_span data,
                            const struct cf_fatbin_span *span)
{
    struct fatbin fatbin = {.reader = source->reader,
                            .binary = source->binary,
                            .thorough = source->thorough,
                            .code = {.member = source->member, .count = 1}};
    cf_status status = cf_fatbin_walk_span(data.data, span, read_header, &fatbin);

    if (status != CF_OK || span->entries == span->end)
        return status;
    if (source->ops.count > 0) {
        fatbin.code.op = *source->ops.items++;
        source->ops.count--;
    }
    if (source->reader->gpu_cc)
        fatbin.loaded = cf_target_set_best(&fatbin.code.targets, source->reader->gpu_cc);

    bool settled = fatbin.witness && has_newest_major(source->binary);

    if (settled)
        fatbin.witness = NULL;
    fatbin.code.empty = fatbin.code.targets.count > 0;
    status = cf_fatbin_walk_span(data.data, span, read_entry, &fatbin);
    if (status != CF_OK)
        return status;
    if (fatbin.cuda || !settled)
        note_cuda(source->binary, &fatbin.code, fatbin.cuda);
    add_code(source, &fatbin.code);
    return CF_OK;
}

cf_status cf_code_add_fatbins(struct cf_code_source *source, struct cf_span fatbins)
{
    struct cf_fatbin_span span = {0};
    cf_status status = CF_OK;

    while (status == CF_OK && span.next < fatbins.size) {
        status = cf_fatbin_span(fatbins.data, fatbins.size, span.next, &span);
        if (status == CF_OK)
            status = add_fatbin(source, fatbins, &span);
    }
    return status;
}

/* Programs that handle fatbins hold the magic too, but not with an entry's header behind it. */
static const unsigned char *find_embedded(struct cf_span data, size_t from)
{
    static const unsigned char start[] = {0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0};
    enum {
        FIRST_ENTRY_AT = 16
    };

    while (from < data.size) {
        const unsigned char *found =
            memmem(data.data + from, data.size - from, start, sizeof start);

        if (!found)
            break;
        from = (size_t)(found - data.data);
        if (cf_span_has(data, from + FIRST_ENTRY_AT, "\1\0\1\1", 4) ||
            cf_span_has(data, from + FIRST_ENTRY_AT, "\2\0\1\1", 4))
            return found;
        from += sizeof start;
    }
    return NULL;
}

cf_status cf_code_add_embedded(struct cf_code_source *source, struct cf_span data)
{
    struct cf_fatbin_span span = {0};
    const unsigned char *found;
    cf_status status = CF_OK;

    while (status == CF_OK && (found = find_embedded(data, span.next))) {
        status = cf_fatbin_span(data.data, data.size, (size_t)(found - data.data), &span);
        if (status == CF_OK)
            status = add_fatbin(source, data, &span);
    }
    return status;
}

cf_status cf_code_add_cubin(struct cf_code_source *source, struct cf_span file)
{
    struct cf_code code = {.member = source->member, .count = 1};
    struct cf_cubin cubin;
    cf_status status = cf_cubin_read(file, &cubin);

    if (status != CF_OK)
        return status;
    if (!cubin.target.cc)
        return cf_fail(CF_ERROR_UNSUPPORTED, "this cubin has a layout that is not known: it is "
                                             "damaged, or needs a newer Collforge");
    note_undefined(source->reader->arena, source->binary, CF_TARGET_CUBIN, file);
    code.empty = cubin.empty;
    cf_target_set_add(&code.targets, cubin.target);
    note_cuda(source->binary, &code, cubin.cuda);
    add_code(source, &code);
    return CF_OK;
}
