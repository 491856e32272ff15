/* Apart from the rest, since a kernel's cf_launch and a launcher's cannot meet in one file. */
#ifndef CF_DOCTOR_LAUNCHER_H
#define CF_DOCTOR_LAUNCHER_H

#include <stdbool.h>

#include <collforge/status.h>

/* Whether a launcher has started this process as one of several. */
cf_status cf_doctor_is_in_job(bool *in_job);

#endif
