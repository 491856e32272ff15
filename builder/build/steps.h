/* Driving CMake, Ninja and CPack: one device build per toolkit, one host build per variant. */
#ifndef CF_BUILDER_BUILD_STEPS_H
#define CF_BUILDER_BUILD_STEPS_H

#include "builder/build/publish.h"
#include "builder/build/tools.h"

/* Builds, reads back and publishes everything. `results` tells what was put where. */
cf_status cf_build_run(const struct cf_request *request, const struct cf_tools *tools,
                       struct cf_results *results);

#endif
