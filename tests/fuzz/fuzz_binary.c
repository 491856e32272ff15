/* Cubins, ELF files and static libraries, through to the verdict. */
#include "builder/inspect/print.h"
#include "tests/fuzz/fuzz.h"

static void judge(struct cf_arena *arena, struct cf_binary *binary, struct cf_machine machine)
{
    const struct cf_inspection inspection = {.path = "", .binaries = binary, .binary_count = 1};
    const struct cf_verdict verdict = cf_verdict_reach(arena, &inspection, machine);
    struct cf_json json = {.buffer.arena = arena};

    require(verdict.reason, "a verdict has a reason");
    if (verdict.outcome == CF_OUTCOME_RUNS)
        require(cf_target_set_best(&verdict.loaded, machine.gpu_cc) &&
                    verdict.driver.version <= machine.driver,
                "what runs has code for the GPU and the driver");
    cf_inspection_json(&json, &inspection, &verdict, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct cf_machine machine = {.gpu_cc = 90, .driver = 580};
    const struct cf_span file = {data, size};
    struct cf_arena arena = {0};
    struct cf_reader reader = cf_reader_start(&arena, machine.gpu_cc);
    struct cf_binary binary;

    if (cf_binary_read(&reader, file, cf_file_kind_of(file), &binary) == CF_OK)
        judge(&arena, &binary, machine);
    cf_reader_close(&reader);
    cf_arena_free(&arena);
    return 0;
}
