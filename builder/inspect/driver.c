#include "builder/inspect/driver.h"

#include "base/cuda_table.h"

#define ZSTD_DRIVER 550

static const struct cf_cuda_row *newest_with_driver(void)
{
    const struct cf_cuda_row *row = &cf_cuda_table[cf_cuda_count - 1];

    while (!row->driver)
        row--;
    return row;
}

static struct cf_driver_need cubin_need(struct cf_arena *arena, const struct cf_binary *binary)
{
    const struct cf_cuda_row *oldest = &cf_cuda_table[0];
    unsigned major = CF_CUDA_MAJOR(binary->cuda);
    struct cf_driver_need need = {cf_cuda_min_driver(binary->cuda),
                                  cf_format(arena, "cubins from CUDA %u", major), NULL};

    if (binary->cuda <= oldest->version)
        need = (struct cf_driver_need){
            oldest->driver,
            cf_format(arena, "cubins from CUDA %u or older", CF_CUDA_MAJOR(oldest->version)), NULL};
    if (binary->cuda_unread) {
        need.reason = "its targets";
        need.doubt = "the CUDA version of some cubins cannot be read";
    } else if (major > CF_CUDA_MAJOR(newest_with_driver()->version)) {
        need.doubt = cf_format(arena, "CUDA %u is newer than this Collforge", major);
    }
    return need;
}

static struct cf_driver_need ptx_need(struct cf_arena *arena, unsigned version)
{
    const struct cf_cuda_row *row = cf_cuda_find_by_ptx(version);
    const char *name = cf_format(arena, "PTX %u.%u", version / 10, version % 10);

    if (row)
        return (struct cf_driver_need){row->driver, name, NULL};
    if (version == 0)
        return (struct cf_driver_need){cf_cuda_table[0].driver, "PTX", "its version is not given"};
    return (struct cf_driver_need){newest_with_driver()->driver, name,
                                   cf_format(arena, "%s is newer than this Collforge", name)};
}

static void raise_to(struct cf_driver_need *need, struct cf_driver_need other)
{
    if (other.version > need->version) {
        need->version = other.version;
        need->reason = other.reason;
    }
    if (!need->doubt)
        need->doubt = other.doubt;
}

void cf_driver_need_raise(struct cf_arena *arena, const struct cf_binary *binary,
                          const struct cf_code *code, enum cf_target_kind kind,
                          struct cf_driver_need *need)
{
    raise_to(need, kind == CF_TARGET_CUBIN ? cubin_need(arena, binary)
                                           : ptx_need(arena, code->ptx_version));
    if (code->zstd)
        raise_to(need, (struct cf_driver_need){ZSTD_DRIVER, "zstd compression", NULL});
}
