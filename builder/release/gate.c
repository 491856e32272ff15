#include "builder/release/gate.h"

#include "builder/release/check.h"
#include "builder/util/note.h"

cf_status cf_release_gate(const struct cf_packer *packer, const struct cf_results *results)
{
    const struct cf_request *request = packer->request;
    struct cf_release release = {.context = request->context,
                                 .source = request->source,
                                 .ops = request->ops,
                                 .plans = request->plans,
                                 .plan_count = request->plan_count};
    struct cf_strings packages = {0};

    for (size_t i = 0; i < results->count; i++)
        if (!cf_starts_with(results->items[i].name, "fatbin/"))
            cf_strings_add(request->context->arena, &packages, results->items[i].path);
    cf_progress("release check of %zu packages", packages.count);
    cf_release_add_folder(&release, "the build folder", packer->staging);
    cf_release_add_folder(&release, "the build folder", request->build_dir);
    for (size_t i = 0; i < packer->tools->cross_count; i++)
        cf_release_add_folder(&release, "the sysroot", packer->tools->crosses[i].sysroot);
    cf_release_add_known_folders(&release);

    cf_status status = cf_release_examine(&release, &packages);

    if (status == CF_OK)
        status = cf_release_verdict(&release);
    return status == CF_OK || status == CF_ERROR_ABORTED ? status : CF_ERROR_SYSTEM;
}
