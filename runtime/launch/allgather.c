/* Joining through the caller's allgather function. */
#include <stdlib.h>

#include <collforge/launch.h>

#include "base/error.h"
#include "runtime/launch/notice.h"

static cf_status check_arguments(int rank, int ranks, cf_comm **comm)
{
    if (!comm)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_comm_init_allgather: comm is NULL");
    if (rank < 0 || rank >= ranks)
        return cf_fail(CF_ERROR_ARGUMENT, "there is no rank %d among %d: ranks are numbered from 0",
                       rank, ranks);
    return CF_OK;
}

static cf_status gather_id(cf_allgather_function allgather, void *context,
                           const struct cf_notice *mine, struct cf_id *id)
{
    struct cf_notice *all = calloc((size_t)mine->ranks, sizeof *all);
    cf_status status = CF_OK;
    int result;

    if (!all)
        return cf_fail_memory();
    result = allgather(mine, all, sizeof *mine, context);
    if (result != 0)
        status = cf_fail(CF_ERROR_SYSTEM, "the allgather function returned %d on rank %d", result,
                         mine->rank);
    for (int rank = 0; status == CF_OK && rank < mine->ranks; rank++)
        status = cf_notice_check(&all[rank], rank, mine->ranks);
    if (status == CF_OK)
        status = cf_id_read(&all[0].id, id);
    free(all);
    return status;
}

cf_status cf_comm_init_allgather(cf_allgather_function allgather, void *context, int rank,
                                 int ranks, const cf_comm_config *config, cf_comm **comm)
{
    struct cf_wishes wishes;
    struct cf_notice mine;
    struct cf_id id;
    cf_status status;

    if (comm)
        *comm = NULL;
    if (!allgather)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_comm_init_allgather: allgather is NULL");
    if (ranks < 1)
        return cf_fail(CF_ERROR_ARGUMENT, "a communicator needs at least 1 rank, not %d", ranks);
    status = cf_wishes_read(config, &wishes);
    if (status == CF_OK)
        status = check_arguments(rank, ranks, comm);
    cf_notice_write(rank, ranks, &wishes.settings, status, &mine);
    status = gather_id(allgather, context, &mine, &id);
    if (status != CF_OK)
        return status;
    return cf_comm_join(&id, rank, ranks, &wishes, CF_OK, comm);
}
