#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/cli.h"
#include "builder/inspect/print.h"
#include "builder/util/screen.h"

enum {
    CC_MAX = 199,
    DRIVER_MIN = 100,
    DRIVER_MAX = 9999
};

static unsigned cc_of_gpu_named(struct cf_arena *arena, const char *name)
{
    for (size_t i = 0; i < cf_cc_count; i++) {
        struct cf_strings gpus = cf_strings_split(arena, cf_cc_table[i].gpus, ",");

        for (size_t j = 0; j < gpus.count; j++)
            if (strcasecmp(cf_trim(arena, gpus.items[j]), name) == 0)
                return cf_cc_table[i].cc;
    }
    return 0;
}

/* A CC past the table's end is a GPU that came out later; one inside it must be real. */
static cf_status read_gpu(struct cf_arena *arena, const char *text, unsigned *cc)
{
    const char *word = cf_trim(arena, text);
    unsigned nearest = cf_cc_table[0].cc;

    if (!cf_cc_parse(word, cc))
        *cc = cc_of_gpu_named(arena, word);
    if (!*cc)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "--gpu is \"%s\": expected one compute capability such as 9.0, which "
                       "`nvidia-smi --query-gpu=compute_cap --format=csv` prints",
                       text);
    if (cf_cc_find(*cc) || (*cc > cf_cc_table[cf_cc_count - 1].cc && *cc <= CC_MAX))
        return CF_OK;
    for (size_t i = 0; i < cf_cc_count; i++)
        if (abs((int)cf_cc_table[i].cc - (int)*cc) < abs((int)nearest - (int)*cc))
            nearest = cf_cc_table[i].cc;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "--gpu is \"%s\", which is not a known compute capability; the nearest is %u.%u",
                   text, CF_CC_PARTS(nearest));
}

/* "535", "535.104.05" or "R535". Only the branch matters. */
static cf_status read_driver(struct cf_arena *arena, const char *text, unsigned *driver)
{
    const char *word = cf_trim(arena, text);
    const char *digits = word + (*word == 'r' || *word == 'R');
    const struct cf_cuda_row *row;
    uint64_t branch;
    unsigned cuda;

    if (!digits[strspn(digits, ".0123456789")] &&
        cf_text_to_number(cf_copy(arena, digits, strcspn(digits, ".")), &branch) &&
        branch >= DRIVER_MIN && branch <= DRIVER_MAX) {
        *driver = (unsigned)branch;
        return CF_OK;
    }
    row = cf_cuda_parse(word, &cuda) ? cf_cuda_find(cuda) : NULL;
    if (row && row->driver)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "--driver is \"%s\", which is a CUDA version; the driver that came with it "
                       "is %u",
                       text, row->driver);
    return cf_fail(CF_ERROR_ARGUMENT, "--driver is \"%s\": expected a version such as 535.104.05",
                   text);
}

/* Any status but CF_OK leaves the file's one line for stderr as the last error. */
static cf_status inspect_file(const struct cf_context *context, const char *path,
                              struct cf_machine machine, struct cf_json *json)
{
    struct cf_arena *arena = context->arena;
    struct cf_inspection inspection;
    struct cf_verdict verdict = {.outcome = CF_OUTCOME_RUNS};
    cf_status status = cf_inspect(context, path, machine.gpu_cc, &inspection);
    bool judged = status == CF_OK && (machine.gpu_cc || machine.driver);

    if (judged)
        verdict = cf_verdict_reach(arena, &inspection, machine);
    if (json)
        cf_inspection_json(json, &inspection, judged ? &verdict : NULL,
                           status == CF_OK ? NULL : cf_last_error());
    else if (status == CF_OK)
        cf_inspection_print(arena, &inspection, judged ? &verdict : NULL);
    if (verdict.outcome != CF_OUTCOME_RUNS)
        return cf_fail(CF_ERROR_NO_CODE, "%s %s: %s", path, cf_verdict_headline(arena, &verdict),
                       verdict.reason);
    return status;
}

/* Goes through all files. Each failure is told; a file that is not understood sets the status. */
static cf_status inspect_files(const struct cf_context *context, struct cf_machine machine,
                               struct cf_json *json)
{
    const struct cf_strings *files = &context->options.operands;
    const char *pending = NULL;
    cf_status result = CF_OK;

    for (size_t i = 0; i < files->count; i++) {
        cf_status status = inspect_file(context, files->items[i], machine, json);

        if (status == CF_OK)
            continue;
        if (status == CF_ERROR_ABORTED)
            return status;
        fflush(stdout);
        if (pending)
            cf_log(CF_LOG_ERROR, "%s", pending);
        pending = cf_printable(context->arena, cf_last_error());
        result = result == CF_ERROR_ARGUMENT ? result : status;
    }
    return pending ? cf_fail(result, "%s", pending) : CF_OK;
}

cf_status cf_command_inspect(struct cf_context *context)
{
    const struct cf_options *options = &context->options;
    struct cf_json json = {.buffer.arena = context->arena};
    struct cf_machine machine = {0};
    cf_status status = CF_OK;

    if (options->gpu)
        status = read_gpu(context->arena, options->gpu, &machine.gpu_cc);
    if (status == CF_OK && options->driver)
        status = read_driver(context->arena, options->driver, &machine.driver);
    if (status != CF_OK)
        return status;
    if (!options->json)
        return inspect_files(context, machine, NULL);
    cf_json_begin_array(&json, NULL);
    status = inspect_files(context, machine, &json);
    cf_json_end_array(&json);
    if (status != CF_ERROR_ABORTED)
        cf_json_print(&json);
    return status;
}
