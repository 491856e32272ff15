#include "builder/util/json.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

static void add_quoted(struct cf_buffer *buffer, const char *text)
{
    cf_buffer_printf(buffer, "\"");
    while (*text) {
        char escaped[CF_JSON_CHARACTER_MAX];

        text += cf_json_escape(text, escaped);
        cf_buffer_printf(buffer, "%s", escaped);
    }
    cf_buffer_printf(buffer, "\"");
}

static void new_line(struct cf_json *json)
{
    cf_buffer_printf(&json->buffer, "\n%*s", 2 * (int)json->depth, "");
}

static void begin_value(struct cf_json *json, const char *key)
{
    if (json->follows)
        cf_buffer_printf(&json->buffer, ",");
    if (json->depth > 0)
        new_line(json);
    if (key) {
        add_quoted(&json->buffer, key);
        cf_buffer_printf(&json->buffer, ": ");
    }
    json->follows = true;
}

static void begin(struct cf_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    cf_buffer_add(&json->buffer, &bracket, 1);
    json->depth++;
    json->follows = false;
}

static void end(struct cf_json *json, char bracket)
{
    json->depth--;
    if (json->follows)
        new_line(json);
    cf_buffer_add(&json->buffer, &bracket, 1);
    json->follows = true;
}

void cf_json_begin_object(struct cf_json *json, const char *key)
{
    begin(json, key, '{');
}

void cf_json_end_object(struct cf_json *json)
{
    end(json, '}');
}

void cf_json_begin_array(struct cf_json *json, const char *key)
{
    begin(json, key, '[');
}

void cf_json_end_array(struct cf_json *json)
{
    end(json, ']');
}

void cf_json_string(struct cf_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        add_quoted(&json->buffer, text);
    else
        cf_buffer_printf(&json->buffer, "null");
}

void cf_json_number(struct cf_json *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    cf_buffer_printf(&json->buffer, "%" PRIu64, number);
}

void cf_json_bool(struct cf_json *json, const char *key, bool value)
{
    begin_value(json, key);
    cf_buffer_printf(&json->buffer, "%s", value ? "true" : "false");
}

void cf_json_strings(struct cf_json *json, const char *key, const struct cf_strings *list)
{
    begin_value(json, key);
    cf_buffer_printf(&json->buffer, "[");
    for (size_t i = 0; i < list->count; i++) {
        cf_buffer_printf(&json->buffer, "%s", i ? ", " : "");
        add_quoted(&json->buffer, list->items[i]);
    }
    cf_buffer_printf(&json->buffer, "]");
}

void cf_json_targets(struct cf_json *json, const char *key, const struct cf_target_set *targets)
{
    struct cf_arena *arena = json->buffer.arena;
    struct cf_strings names = {0};

    for (size_t i = 0; i < targets->count; i++) {
        char *name = cf_arena_alloc(arena, CF_TARGET_NAME_MAX);

        cf_strings_add(arena, &names, cf_target_name(targets->items[i], name));
    }
    cf_json_strings(json, key, &names);
}

void cf_json_print(const struct cf_json *json)
{
    puts(cf_buffer_text(&json->buffer));
}
