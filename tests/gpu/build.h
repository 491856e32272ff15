/* For the main file of a program that is built for several kinds of memory. */
#ifndef CF_TESTS_GPU_BUILD_H
#define CF_TESTS_GPU_BUILD_H

#include <stdlib.h>

#include "tests/gpu/rig.h"

/* Call before rig_main. The build defines MEMORY, and STAND_IN as that driver's path. */
static inline void rig_set_up_as_built(void)
{
    rig_memory = MEMORY;
    setenv("COLLFORGE_IFNAME", "lo", 0);
    /* Going through the host draws a warning, which other tests look for. */
    setenv("COLLFORGE_LOG", "error", 0);
#ifdef STAND_IN
    setenv("COLLFORGE_LIBCUDA", STAND_IN, 1);
    setenv("CF_TEST_MULTIPROCESSORS", "40", 1);
#endif
}

#endif
