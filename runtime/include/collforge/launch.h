/* Making a communicator without passing a unique id around. */
#ifndef COLLFORGE_LAUNCH_H
#define COLLFORGE_LAUNCH_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Joins all processes of the job that mpirun, mpiexec, srun or torchrun started; with no launcher
 * the job is this process. Every process calls it the same number of times, and not while another
 * of its threads is inside MPI. Otherwise as cf_comm_init.
 */
cf_status cf_comm_init_env(const cf_comm_config *config, cf_comm **comm);

/* Gives every rank, in `all`, the `bytes` of each rank in rank order. Returns 0 on success. */
typedef int (*cf_allgather_function)(const void *mine, void *all, size_t bytes, void *context);

/*
 * Joins the `ranks` that `allgather` reaches. It is called once, on this thread, with room for
 * `ranks` parts, and carries the communicator's secret. Otherwise as cf_comm_init.
 */
cf_status cf_comm_init_allgather(cf_allgather_function allgather, void *context, int rank,
                                 int ranks, const cf_comm_config *config, cf_comm **comm);

#ifdef __cplusplus
}
#endif

#endif
