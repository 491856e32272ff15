#include "builder/ops/op_ini.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cf_arena arena = {0};
    struct cf_op_spec op;
    cf_status status = cf_op_ini_parse(&arena, "fuzzed", "op.ini", (const char *)data, size, &op);

    if (status == CF_OK)
        require(op.package && op.version && op.kernels, "an op has a package, version and kernels");
    else
        require(status == CF_ERROR_ARGUMENT && cf_starts_with(cf_last_error(), "op.ini"),
                "an error names the file");
    cf_arena_free(&arena);
    return 0;
}
