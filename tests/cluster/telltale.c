/* A library for COLLFORGE_LIBCUDA that does nothing but say that it was loaded. */
#include <stdio.h>

__attribute__((constructor)) static void tell(void)
{
    fputs("the driver was loaded\n", stderr);
}
