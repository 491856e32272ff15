/* Printing text that may hold whatever a user has put in a path or a variable. */
#ifndef CF_DOCTOR_PLAIN_H
#define CF_DOCTOR_PLAIN_H

#include <stdio.h>

/* Keeps it on one line, and keeps it from steering a terminal. */
static inline void cf_print_plain(const char *text)
{
    for (; *text; text++)
        putchar((unsigned char)*text < ' ' || *text == '\x7f' ? '?' : *text);
}

#endif
