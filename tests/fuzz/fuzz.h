/* What the libFuzzer targets share. */
#ifndef CF_TESTS_FUZZ_FUZZ_H
#define CF_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), it holds in every kind of build. */
static inline void require(bool holds, const char *property)
{
    if (!holds) {
        fprintf(stderr, "this does not hold: %s\n", property);
        abort();
    }
}

#endif
