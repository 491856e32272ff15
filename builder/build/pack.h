/* Running CPack, several packages at a time. */
#ifndef CF_BUILDER_BUILD_PACK_H
#define CF_BUILDER_BUILD_PACK_H

#include "builder/build/publish.h"
#include "builder/build/tools.h"

struct cf_packer {
    const struct cf_request *request;
    const struct cf_tools *tools;
    const char *staging; /* where CPack works */
    struct cf_strings environment;
    struct cf_pack_order *orders;
    size_t order_count;
};

/* Makes the staging folder, which cf_packer_close() removes. The build folder must be locked. */
cf_status cf_packer_open(const struct cf_request *request, const struct cf_tools *tools,
                         struct cf_packer *packer);
void cf_packer_close(const struct cf_packer *packer);

/* Orders the packages of a CPack configuration: in the requested formats, or `only` in that one. */
void cf_packer_order(struct cf_packer *packer, const char *config, const char *only);

/* Makes all that was ordered, and adds the files to `results` in that order. */
cf_status cf_packer_run(const struct cf_packer *packer, struct cf_results *results);

#endif
