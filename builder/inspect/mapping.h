/* Reading a file of any size without heap. */
#ifndef CF_BUILDER_INSPECT_MAPPING_H
#define CF_BUILDER_INSPECT_MAPPING_H

#include "builder/inspect/span.h"

/* Maps a regular file. The message of an error does not name it. */
cf_status cf_file_map(const char *path, struct cf_span *file);

void cf_file_unmap(struct cf_span file);

#endif
