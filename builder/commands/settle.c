/* The command that the scripts in packaging/ run. */
#include <stdlib.h>
#include <string.h>

#include "builder/cli.h"
#include "builder/release/settle.h"
#include "builder/util/process.h"

/* The operand is a tar file to write of the current folder, a wheel, or a staged folder. */
cf_status cf_command_cmake_settle(struct cf_context *context)
{
    const char *path = context->options.operands.items[0];
    const char *date = cf_environment_get("SOURCE_DATE_EPOCH");

    if (cf_ends_with(path, ".tar"))
        return cf_settle_tar(context->arena, ".", path);
    if (cf_ends_with(path, ".whl"))
        return cf_settle_zip(context->arena, path);
    if (!date || date[strspn(date, "0123456789")])
        return cf_fail(CF_ERROR_ARGUMENT, "SOURCE_DATE_EPOCH is not a number of seconds");
    return cf_settle_folder(context->arena, path, strtol(date, NULL, 10));
}
