#ifndef CF_TESTS_STRESS_VARIABLES_H
#define CF_TESTS_STRESS_VARIABLES_H

#include <stdlib.h>

#include "tests/gpu/rig.h"

static inline long number_from(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : otherwise;

    CHECK(!text || (number > 0 && !*end), "%s is \"%s\": give a number above 0", variable, text);
    return number;
}

#endif
