/* What the adapter keeps for an MPI communicator, as an attribute that copies do not inherit. */
#ifndef CF_MPI_LINK_H
#define CF_MPI_LINK_H

#include <collforge.h>

#include "adapters/mpi/call.h"
#include "adapters/mpi/driver.h"

/* A Collforge communicator for one kind of memory, made by the first call that needs it. */
struct cf_mpi_team {
    cf_comm *comm;
    unsigned joins_left; /* equal on all ranks */
};

struct cf_mpi_link {
    MPI_Comm comm; /* MPI_COMM_NULL once it is closed */
    int rank;
    int ranks;
    int idle_tag; /* one that this rank is not known to have sent to itself */
    struct cf_mpi_team host;
    struct cf_mpi_team gpu;
    bool skips_vote; /* equal on all ranks: the next call is tried on host memory at once */
    cf_comm *broken; /* the team with an error that lasts */

    /* Of the GPU team. */
    CUcontext context;
    unsigned long long context_id;
    CUstream stream;
    CUevent event;

    size_t *table;                  /* a root's counts and displacements, once it has had any */
    struct cf_mpi_joining *joining; /* while a team joins */
    struct cf_mpi_link *next;
    struct cf_mpi_link **back; /* what points here; NULL once it is closed */
};

/* For an intra-communicator. The link is NULL while that is being ended, and after MPI_Finalize. */
int cf_mpi_link_of(MPI_Comm comm, struct cf_mpi_link **link);

/* Calls PMPI_Comm_free or its like, which runs the program's functions for deleting attributes. */
int cf_mpi_comm_end(MPI_Comm *comm, int (*end)(MPI_Comm *));

/* Ends every team after PMPI_Finalize, and so calls no MPI function. */
void cf_mpi_links_close(void);

/* Whether this process may have one more team. */
bool cf_mpi_has_room(void);

/* Collective. Afterwards all ranks have the team, or none has. `context` may be NULL. */
void cf_mpi_team_join(struct cf_mpi_link *link, struct cf_mpi_team *team, CUcontext context);

/* Involves no other rank. */
void cf_mpi_team_leave(struct cf_mpi_link *link, struct cf_mpi_team *team);

/* Whether the GPU team's context still exists, and is `context` unless that is NULL. */
bool cf_mpi_gpu_team_serves(const struct cf_mpi_link *link, CUcontext context);

#endif
