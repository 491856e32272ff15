/*
 * Counts what a process holds, and makes it fail to get more. The runtime's objects are linked into
 * the program, with the linker's --wrap round their calls into the C library.
 */
#ifndef CF_TESTS_STRESS_LEDGER_H
#define CF_TESTS_STRESS_LEDGER_H

#include "tests/gpu/rig.h"

enum holding {
    HEAP_BLOCKS,
    MAPPED_BYTES,
    UNJOINED_THREADS,
    LIVE_THREADS,
    DESCRIPTORS,
    SHARED_MAPPINGS,
    DRIVER_OBJECTS, /* of the stand-in */
    HOLDINGS
};

struct census {
    long held[HOLDINGS];
};

/* The path of the stand-in driver, if it is in use. */
extern const char *ledger_stand_in;

struct census ledger_census(void);

/* Ends the process if it holds anything else now. */
void ledger_expect(const struct census *before, const char *occasion);

/* The request that many from now fails; with 0, none does. */
void ledger_fail_in(long requests);

/* The function that has failed since, or NULL. */
const char *ledger_failed(void);

#endif
