/* An id that every rank works out for itself, from COLLFORGE_SECRET and the job's key. */
#ifndef CF_RUNTIME_LAUNCH_SECRET_H
#define CF_RUNTIME_LAUNCH_SECRET_H

#include "runtime/join.h"
#include "runtime/launch/detect.h"

cf_status cf_secret_port(const struct cf_launch *launch, const struct cf_settings *settings,
                         unsigned *port);

cf_status cf_secret_id(const struct cf_launch *launch, const struct cf_settings *settings,
                       struct cf_id *id);

#endif
