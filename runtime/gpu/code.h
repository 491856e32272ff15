/*
 * Each context loads an op's code once, for all its communicators, and keeps it. The driver does
 * not give the GPU memory of an unloaded module back, so loading it anew each time would leak.
 */
#ifndef CF_RUNTIME_GPU_CODE_H
#define CF_RUNTIME_GPU_CODE_H

#include "runtime/gpu/driver.h"

/* `context` is current, and `fatbin` is never unmapped. */
CUresult cf_code_load(CUcontext context, const void *fatbin, CUmodule *module);

#endif
