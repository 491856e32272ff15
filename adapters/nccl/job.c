#include "adapters/nccl/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void count_in_background(struct ncclComm *comm)
{
    if (!comm)
        return;
    pthread_mutex_lock(&comm->lock);
    comm->jobs++;
    pthread_mutex_unlock(&comm->lock);
}

static void let_go(const struct cf_nccl_job *job)
{
    if (job->child)
        cf_nccl_comm_drop(job->child);
    if (job->comm)
        cf_nccl_comm_drop(job->comm);
    if (job->watched)
        cf_nccl_comm_drop(job->watched);
}

struct cf_nccl_job *cf_nccl_job_create(const struct cf_nccl_job *wanted)
{
    struct cf_nccl_job *job = malloc(sizeof *job);
    ncclResult_t result;

    if (job) {
        *job = *wanted;
        return job;
    }
    result = cf_nccl_fail_memory();
    if (wanted->child) {
        cf_nccl_comm_latch(wanted->child, result);
        cf_nccl_turn_end(wanted->child);
    }
    let_go(wanted);
    return NULL;
}

static void *work(void *argument)
{
    struct cf_nccl_job *job = argument;

    if (job->comm)
        cf_nccl_turn_await(job->comm, job->ticket);
    job->result = job->run(job);
    if (job->result != ncclSuccess)
        snprintf(job->message, sizeof job->message, "%s", cf_nccl_message());
    if (job->child || job->in_background)
        cf_nccl_comm_latch(job->child ? job->child : job->comm, job->result);
    /* The child first: who sees its parent ready may go on to use it. */
    if (job->child)
        cf_nccl_turn_end_job(job->child, job->in_background);
    if (job->comm)
        cf_nccl_turn_end_job(job->comm, job->in_background);
    let_go(job);
    return NULL;
}

static void *work_and_free(void *job)
{
    work(job);
    free(job);
    return NULL;
}

static bool start_thread(pthread_t *thread, void *(*body)(void *), struct cf_nccl_job *job)
{
    sigset_t all;
    sigset_t before;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread, NULL, body, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

/* With no thread to be had, the caller does the work. Only a driver of many ranks loses by that. */
static void start(struct cf_nccl_job *job)
{
    job->has_thread = start_thread(&job->thread, work, job);
    if (!job->has_thread)
        work(job);
}

static void start_in_background(struct cf_nccl_job *job)
{
    pthread_t thread;

    count_in_background(job->child);
    count_in_background(job->comm);
    if (start_thread(&thread, work_and_free, job))
        pthread_detach(thread);
    else
        work_and_free(job);
}

static ncclResult_t finish(struct cf_nccl_job *job, ncclResult_t earlier)
{
    ncclResult_t result;

    if (job->has_thread)
        pthread_join(job->thread, NULL);
    result = cf_nccl_first_error(earlier, job->result);
    if (result != earlier)
        cf_nccl_message_set("%s", job->message);
    free(job);
    return result;
}

ncclResult_t cf_nccl_jobs_run(struct cf_nccl_job *jobs)
{
    struct cf_nccl_job *awaited = NULL;
    struct cf_nccl_job **last = &awaited;
    ncclResult_t result = ncclSuccess;

    for (struct cf_nccl_job *job = jobs; job; job = jobs) {
        jobs = job->next;
        job->next = NULL;
        if (job->comm)
            job->ticket = cf_nccl_turn_book(job->comm);
        if (job->in_background) {
            result = ncclInProgress;
            start_in_background(job);
        } else {
            *last = job;
            last = &job->next;
            start(job);
        }
    }
    for (struct cf_nccl_job *job = awaited; job; job = awaited) {
        awaited = job->next;
        result = finish(job, result);
    }
    return result;
}
