/* An inspection as text and as JSON. docs/inspect.md describes both. */
#ifndef CF_BUILDER_INSPECT_PRINT_H
#define CF_BUILDER_INSPECT_PRINT_H

#include "builder/inspect/verdict.h"
#include "builder/util/json.h"

/* To stdout. `verdict` may be NULL. */
void cf_inspection_print(struct cf_arena *arena, const struct cf_inspection *inspection,
                         const struct cf_verdict *verdict);

/* One object. `verdict` may be NULL, and `error` is NULL unless the inspection failed. */
void cf_inspection_json(struct cf_json *json, const struct cf_inspection *inspection,
                        const struct cf_verdict *verdict, const char *error);

#endif
