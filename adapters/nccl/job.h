/* Steps that wait for other ranks. Each has a thread, as one caller may drive several of them. */
#ifndef CF_NCCL_JOB_H
#define CF_NCCL_JOB_H

#include "adapters/nccl/comm.h"

struct cf_nccl_job {
    const char *function;
    ncclResult_t (*run)(struct cf_nccl_job *job);
    /* The job has a hold on each of these three that is not NULL. */
    struct ncclComm *comm;    /* in a turn of which it runs */
    struct ncclComm *child;   /* which it makes */
    struct ncclComm *watched; /* with no `comm`: one whose abort gives the child up */
    bool in_background;       /* no one waits, and an error lasts */
    bool after_calls;         /* of its group */
    union {
        cf_unique_id id;
        struct {
            int color;
            int key;
        } split;
        struct {
            void *buffer;
            size_t bytes;
            ncclWindow_t *made;
        } offer;
        cf_region *region;
    };

    struct cf_nccl_job *next;
    uint64_t ticket;
    pthread_t thread;
    bool has_thread;
    ncclResult_t result;
    char message[CF_NCCL_MESSAGE_MAX];
};

/* A copy for cf_nccl_jobs_run. With no memory, the job is ended as a failure and this is NULL. */
struct cf_nccl_job *cf_nccl_job_create(const struct cf_nccl_job *wanted);

/* Runs and frees a list. Gives the first error, or else ncclInProgress if some go on. */
ncclResult_t cf_nccl_jobs_run(struct cf_nccl_job *jobs);

#endif
