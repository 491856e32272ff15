#include <stdio.h>
#include <unistd.h>

#include "builder/build/index.h"
#include "builder/cli.h"
#include "builder/util/file.h"
#include "builder/util/note.h"

cf_status cf_command_index(struct cf_context *context)
{
    const char *folder = context->options.operands.items[0];
    struct cf_index index;
    int lock;

    if (!cf_path_is_folder(folder))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "\"%s\" is not a folder: name the one that holds the "
                       "packages",
                       folder);

    cf_status status = cf_folder_lock(context->arena, folder, &lock);

    if (status != CF_OK)
        return status;

    const char *foreign = cf_index_find_foreign(context->arena, folder);

    if (foreign)
        cf_note("replacing %s, which is not Collforge's", foreign);
    status = cf_index_write(context, folder, &index);
    close(lock);
    if (status == CF_OK && context->options.json)
        fputs(index.json, stdout);
    else if (status == CF_OK)
        printf("index.json and SHA256SUMS in %s list %zu files\n", folder, index.file_count);
    return status;
}
