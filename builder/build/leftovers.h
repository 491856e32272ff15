/* Packages of earlier builds that could be taken for those of this one. */
#ifndef CF_BUILDER_BUILD_LEFTOVERS_H
#define CF_BUILDER_BUILD_LEFTOVERS_H

#include "builder/build/request.h"

/*
 * Notes the packages in the output folder that have the name, version, release and CPU of one in
 * the request, in a format that it leaves out, and hold other targets.
 */
void cf_leftovers_note(const struct cf_request *request);

#endif
