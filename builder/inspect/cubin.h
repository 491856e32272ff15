/* What a cubin or PTX says about itself. Undocumented; the tests hold this against nvcc's. */
#ifndef CF_BUILDER_INSPECT_CUBIN_H
#define CF_BUILDER_INSPECT_CUBIN_H

#include "base/target.h"
#include "builder/inspect/span.h"
#include "builder/util/arena.h"

struct cf_cubin {
    struct cf_target target; /* its CC is 0 in a layout newer than this reader */
    unsigned cuda;           /* the version that built it, or 0 if it does not say */
    bool empty;              /* no kernel, function or variable */
};

cf_status cf_cubin_read(struct cf_span file, struct cf_cubin *cubin);

/* The first symbol that relocatable (-rdc) code leaves for a device link to supply, or NULL. */
const char *cf_cubin_undefined(struct cf_arena *arena, struct cf_span cubin);
const char *cf_ptx_undefined(struct cf_arena *arena, struct cf_span ptx);

#endif
