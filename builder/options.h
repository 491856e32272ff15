/* The flags of all commands. Each is declared once, in the table in options.c. */
#ifndef CF_BUILDER_OPTIONS_H
#define CF_BUILDER_OPTIONS_H

#include "builder/context.h"

/* `accepted` names the command's flags with spaces between; --json and --help are always taken. */
cf_status cf_options_parse(struct cf_arena *arena, const char *accepted, const char *const *argv,
                           struct cf_options *options);

/* Writes a line of help for each of those flags to stdout. */
void cf_options_print_help(struct cf_arena *arena, const char *command, const char *accepted);

/* Reads a flag's value as a number from 1 to `most`, leaving `number` alone if `text` is NULL. */
cf_status cf_option_number(const char *flag, const char *text, unsigned most, unsigned *number);

/* Which of the `choices` (with spaces between) `text` is, in any letter case. */
cf_status cf_option_choice(struct cf_arena *arena, const char *flag, const char *text,
                           const char *choices, size_t *index);

/* The same for a list with commas. Bit i of `chosen` stands for choice i. */
cf_status cf_option_choices(struct cf_arena *arena, const char *flag, const char *text,
                            const char *choices, unsigned *chosen);

/* The items of a list of names and paths. An existing path is one item, commas and all. */
cf_status cf_option_items(struct cf_arena *arena, const char *flag, const char *text,
                          struct cf_strings *items);

#endif
