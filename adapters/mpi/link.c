#include "adapters/mpi/link.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "adapters/mpi/report.h"

/* Each further one is for a change of context, and a program may change at every call. */
#define GPU_JOINS 4

/* Never held across an MPI call: MPI may hold a lock of its own while it calls forget(). */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cf_mpi_link *links;
static atomic_bool closed;
static int keyval = MPI_KEYVAL_INVALID;

/* No attributes, since MPI_Finalize may delete those while the program's own still make calls. */
static struct cf_mpi_link world;
static struct cf_mpi_link self;

struct ending {
    MPI_Comm comm;
    const struct ending *outer;
};

static _Thread_local const struct ending *endings;

static void open_link(struct cf_mpi_link *link, MPI_Comm comm)
{
    *link = (struct cf_mpi_link){.comm = comm, .host.joins_left = 1, .gpu.joins_left = GPU_JOINS};
    PMPI_Comm_rank(comm, &link->rank);
    PMPI_Comm_size(comm, &link->ranks);
    pthread_mutex_lock(&lock);
    link->next = links;
    link->back = &links;
    if (links)
        links->back = &link->next;
    links = link;
    pthread_mutex_unlock(&lock);
}

static void close_link(struct cf_mpi_link *link)
{
    pthread_mutex_lock(&lock);
    *link->back = link->next;
    if (link->next)
        link->next->back = link->back;
    link->back = NULL;
    pthread_mutex_unlock(&lock);

    /* No progress from here on, in which MPI might free the communicator and so this link. */
    link->comm = MPI_COMM_NULL;
    cf_mpi_team_leave(link, &link->gpu);
    cf_mpi_team_leave(link, &link->host);
    free(link->table);
}

static int forget(MPI_Comm comm, int key, void *value, void *extra)
{
    struct cf_mpi_link *link = value;

    (void)comm;
    (void)key;
    (void)extra;
    if (link->back)
        close_link(link);
    free(link);
    return MPI_SUCCESS;
}

static void create_keyval(void)
{
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval, NULL);
}

static int attach(MPI_Comm comm, struct cf_mpi_link **made)
{
    struct cf_mpi_link *link = malloc(sizeof *link);
    int code;

    if (!link) {
        cf_mpi_log(CF_MPI_ERROR, "out of memory");
        PMPI_Comm_call_errhandler(comm, MPI_ERR_NO_MEM);
        return MPI_ERR_NO_MEM;
    }
    code = PMPI_Comm_set_attr(comm, keyval, link);
    if (code != MPI_SUCCESS) {
        free(link);
        return code;
    }
    open_link(link, comm);
    *made = link;
    return MPI_SUCCESS;
}

/* An attribute that is set while MPI deletes the others would never be deleted. */
static bool is_ending(MPI_Comm comm)
{
    for (const struct ending *ending = endings; ending; ending = ending->outer)
        if (ending->comm == comm)
            return true;
    return false;
}

int cf_mpi_comm_end(MPI_Comm *comm, int (*end)(MPI_Comm *))
{
    struct ending ending = {comm ? *comm : MPI_COMM_NULL, endings};
    int code;

    endings = &ending;
    code = end(comm);
    endings = ending.outer;
    return code;
}

int cf_mpi_link_of(MPI_Comm comm, struct cf_mpi_link **link)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int found = 0;
    int code;

    *link = NULL;
    if (atomic_load(&closed) || is_ending(comm))
        return MPI_SUCCESS;
    if (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF) {
        *link = comm == MPI_COMM_WORLD ? &world : &self;
        if ((*link)->ranks == 0)
            open_link(*link, comm);
        return MPI_SUCCESS;
    }
    pthread_once(&once, create_keyval);
    code = PMPI_Comm_get_attr(comm, keyval, (void *)link, &found);
    return code != MPI_SUCCESS || found ? code : attach(comm, link);
}

/* No other thread is in MPI by now. */
void cf_mpi_links_close(void)
{
    atomic_store(&closed, true);
    while (links)
        close_link(links);
}
