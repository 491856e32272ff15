/* Writes indented JSON to stdout. `key` names the value inside an object, and is NULL elsewhere. */
#ifndef CF_DOCTOR_JSON_H
#define CF_DOCTOR_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* Start with all zero. */
struct cf_json_out {
    int depth;
    bool follows; /* the open object or array already has a value */
};

void cf_put_open(struct cf_json_out *out, const char *key, char bracket);
void cf_put_close(struct cf_json_out *out, char bracket);

/* NULL and "" are written as null, and bytes that are not UTF-8 as U+FFFD. */
void cf_put_text(struct cf_json_out *out, const char *key, const char *text);
void cf_put_number(struct cf_json_out *out, const char *key, uint64_t number);
void cf_put_bool(struct cf_json_out *out, const char *key, bool value);

#endif
