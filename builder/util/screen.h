/* Results for people, on stdout: labelled rows that fit a terminal. */
#ifndef CF_BUILDER_UTIL_SCREEN_H
#define CF_BUILDER_UTIL_SCREEN_H

#include "builder/util/arena.h"

/* A copy with "?" for each control character, which a name from someone's file may hold. */
const char *cf_printable(struct cf_arena *arena, const char *text);

/* Writes "  label  text", going on in the text's column where it is too long for one line. */
void cf_screen_row(struct cf_arena *arena, const char *label, const char *text);

#endif
