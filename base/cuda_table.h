/* What is known of CUDA releases and compute capabilities (CCs) without asking a toolkit. */
#ifndef CF_BASE_CUDA_TABLE_H
#define CF_BASE_CUDA_TABLE_H

#include "base/target.h"

/* CUDA versions are numbers as in cuda.h: 12090 for 12.9. */
#define CF_CUDA(major, minor) ((major)*1000U + (minor)*10U)
#define CF_CUDA_MAJOR(version) ((version) / 1000U)
#define CF_CUDA_MINOR(version) ((version) % 1000U / 10U)

/* Arguments for the printf format "%u.%u". */
#define CF_CUDA_PARTS(version) CF_CUDA_MAJOR(version), CF_CUDA_MINOR(version)
#define CF_CC_PARTS(cc) ((cc) / 10U), ((cc) % 10U)

struct cf_cc_row {
    unsigned cc;
    unsigned first;   /* the first CUDA from 11.0 on that builds it */
    unsigned last;    /* 0 while it is still built */
    unsigned first_a; /* 0 where it has no such target */
    unsigned first_f;
    const char *gpus; /* well-known GPUs, or NULL */
};

struct cf_cuda_row {
    unsigned version;
    unsigned ptx_version; /* major * 10 + minor; 0 where not known */
    unsigned driver;      /* the Linux driver that it came with; 0 where not known */
};

/* Both ascend. */
extern const struct cf_cc_row cf_cc_table[];
extern const size_t cf_cc_count;
extern const struct cf_cuda_row cf_cuda_table[];
extern const size_t cf_cuda_count;

/* NULL where the table has no such row. */
const struct cf_cc_row *cf_cc_find(unsigned cc);
const struct cf_cuda_row *cf_cuda_find(unsigned version);

/* The oldest CUDA that knows a PTX version. NULL for 0, and past the table's end. */
const struct cf_cuda_row *cf_cuda_find_by_ptx(unsigned ptx_version);

/* The first CUDA that builds a target, or 0 if the table has no such target. */
unsigned cf_target_first_cuda(struct cf_target target);

/* Every cubin that a CUDA version builds. It builds the PTX of each too. */
void cf_cuda_cubins(unsigned version, struct cf_target_set *cubins);

/* The oldest Linux driver that loads a CUDA version's cubins. */
unsigned cf_cuda_min_driver(unsigned version);

/* Reads "12.9" or "12.9.1". */
bool cf_cuda_parse(const char *text, unsigned *version);

/* Reads one CC without a suffix, known or not: "9.0", "9", "90" or "sm_90". */
bool cf_cc_parse(const char *text, unsigned *cc);

#endif
