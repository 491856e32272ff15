/* Between 8-bit floats and floats, with the bits that <cuda_fp8.h> gives for __NV_SATFINITE. */
#ifndef CF_RUNTIME_REDUCE_F8_H
#define CF_RUNTIME_REDUCE_F8_H

#include <stdint.h>

#include <collforge/types.h>

void cf_f8_widen(cf_dtype type, float *to, const uint8_t *from, size_t count);

/* It counts on the default floating-point modes. */
void cf_f8_narrow(cf_dtype type, uint8_t *to, const float *from, size_t count);

#endif
