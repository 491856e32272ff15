/*
 * usage: cuda_fp8 [STEP]
 * Compares the conversions with those of the toolkit's header: for every 8-bit float, and for the
 * floats whose bits are within 1 of a multiple of STEP. The default takes in every tie, and a STEP
 * of 3 every float.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda_fp8.h>

#include "runtime/reduce/f8.h"

static long compare_widening(cf_dtype type, __nv_fp8_interpretation_t format)
{
    long wrong = 0;

    for (unsigned bits = 0; bits < 256; bits++) {
        uint8_t narrow = (uint8_t)bits;
        float wanted = __internal_halfraw_to_float(__nv_cvt_fp8_to_halfraw(narrow, format));
        float got;

        cf_f8_widen(type, &got, &narrow, 1);
        if (isnan(wanted) ? !isnan(got) : got != wanted || !signbit(got) != !signbit(wanted)) {
            printf("type %d: %#x is %a, not %a\n", type, bits, got, wanted);
            wrong++;
        }
    }
    return wrong;
}

static long compare_narrowing(cf_dtype type, __nv_fp8_interpretation_t format, uint64_t step)
{
    long wrong = 0;

    for (uint64_t middle = 0; middle <= UINT32_MAX && wrong < 10; middle += step) {
        uint32_t bits[3] = {(uint32_t)middle - 1, (uint32_t)middle, (uint32_t)middle + 1};
        float values[3];
        uint8_t got[3];

        memcpy(values, bits, sizeof values);
        cf_f8_narrow(type, got, values, 3);
        for (int i = 0; i < 3; i++) {
            uint8_t wanted = __nv_cvt_float_to_fp8(values[i], __NV_SATFINITE, format);

            if (got[i] != wanted) {
                printf("type %d: %a is %#x, not %#x\n", type, values[i], got[i], wanted);
                wrong++;
            }
        }
    }
    return wrong;
}

int main(int argc, char **argv)
{
    uint64_t step = argc > 1 ? strtoull(argv[1], NULL, 0) : 1 << 12;
    long wrong = compare_widening(CF_F8_E4M3, __NV_E4M3) + compare_widening(CF_F8_E5M2, __NV_E5M2) +
                 compare_narrowing(CF_F8_E4M3, __NV_E4M3, step) +
                 compare_narrowing(CF_F8_E5M2, __NV_E5M2, step);

    printf("%ld differ\n", wrong);
    return wrong > 0;
}
