/* The kernel's second parameter. */
#ifndef ALLREDUCE_RMSNORM_ARGUMENTS_H
#define ALLREDUCE_RMSNORM_ARGUMENTS_H

struct rmsnorm_arguments {
    const char *weight;
    unsigned width;
    float epsilon;
};

/* One thread takes 16 bytes of a row. */
#define RMSNORM_PER_THREAD 8

#endif
