/* What the driver tells about the GPU, and about any library's kernels. All are collective. */
#ifndef CF_BENCH_PROBE_H
#define CF_BENCH_PROBE_H

#include "tools/bench/measure.h"

/* After cf_seat_take, and before the others. */
void cf_probe_load(void);

struct cf_grid {
    int blocks;   /* the most that any rank launches; 0 if the driver does not say */
    int total;    /* over all ranks */
    int resident; /* how many such blocks a GPU holds at once; likewise */
};

/* From a graph that captures one call and is never launched. */
struct cf_grid cf_probe_grid(const struct cf_contender *contender, struct cf_workload workload);

/* The bytes in use on the fullest GPU, by all processes. */
double cf_probe_used_bytes(const struct cf_seat *seat);

/* GB/s, read plus written, of a copy of `bytes` on rank 0's GPU while the others wait. */
double cf_probe_copy_rate(const struct cf_seat *seat, size_t bytes);

#endif
