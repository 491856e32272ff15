/* What the builder tells the user on stderr while it works. */
#ifndef CF_BUILDER_UTIL_NOTE_H
#define CF_BUILDER_UTIL_NOTE_H

#include "base/error.h"

/* Writes "note: message": something that the user may not expect. */
void cf_note(const char *format, ...) CF_PRINTF(1, 2);

/* Writes "-- message": the step that starts now, or a fact about it. */
void cf_progress(const char *format, ...) CF_PRINTF(1, 2);

#endif
