#include "tools/doctor/json.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

static void begin_value(struct cf_json_out *out, const char *key)
{
    if (out->depth > 0)
        printf("%s\n%*s", out->follows ? "," : "", 2 * out->depth, "");
    if (key)
        printf("\"%s\": ", key);
    out->follows = true;
}

void cf_put_open(struct cf_json_out *out, const char *key, char bracket)
{
    begin_value(out, key);
    putchar(bracket);
    *out = (struct cf_json_out){.depth = out->depth + 1};
}

void cf_put_close(struct cf_json_out *out, char bracket)
{
    out->depth--;
    if (out->follows)
        printf("\n%*s", 2 * out->depth, "");
    printf("%c%s", bracket, out->depth ? "" : "\n");
    out->follows = true;
}

void cf_put_text(struct cf_json_out *out, const char *key, const char *text)
{
    begin_value(out, key);
    if (!text || !*text) {
        printf("null");
        return;
    }
    putchar('"');
    while (*text) {
        char escaped[CF_JSON_CHARACTER_MAX];

        text += cf_json_escape(text, escaped);
        fputs(escaped, stdout);
    }
    putchar('"');
}

void cf_put_number(struct cf_json_out *out, const char *key, uint64_t number)
{
    begin_value(out, key);
    printf("%" PRIu64, number);
}

void cf_put_bool(struct cf_json_out *out, const char *key, bool value)
{
    begin_value(out, key);
    printf("%s", value ? "true" : "false");
}
