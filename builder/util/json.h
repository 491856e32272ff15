/* Writes indented JSON. `key` names the value inside an object, and is NULL elsewhere. */
#ifndef CF_BUILDER_UTIL_JSON_H
#define CF_BUILDER_UTIL_JSON_H

#include <stdint.h>

#include "base/target.h"
#include "builder/util/arena.h"

/* Start with {.buffer.arena = arena}. The text is in `buffer`, without a final newline. */
struct cf_json {
    struct cf_buffer buffer;
    unsigned depth;
    bool follows; /* the open object or array already has a value */
};

void cf_json_begin_object(struct cf_json *json, const char *key);
void cf_json_end_object(struct cf_json *json);
void cf_json_begin_array(struct cf_json *json, const char *key);
void cf_json_end_array(struct cf_json *json);

/* NULL is written as null, and bytes that are not UTF-8 as U+FFFD. */
void cf_json_string(struct cf_json *json, const char *key, const char *text);
void cf_json_number(struct cf_json *json, const char *key, uint64_t number);
void cf_json_bool(struct cf_json *json, const char *key, bool value);
void cf_json_strings(struct cf_json *json, const char *key, const struct cf_strings *list);

/* An array such as ["sm_90", "compute_90"]. */
void cf_json_targets(struct cf_json *json, const char *key, const struct cf_target_set *targets);

/* Writes the text and a newline to stdout. */
void cf_json_print(const struct cf_json *json);

#endif
