/* usage: mpiexec -n 3 PROGRAM host|gpu SCENARIO... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mpi/trial.h"

#define ENTRY(name) {#name, name},

int rank;

static void run(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {SCENARIOS(ENTRY)};
    size_t i = 0;

    while (i < COUNT_OF(scenarios) && strcmp(scenarios[i].name, name) != 0)
        i++;
    CHECK(i < COUNT_OF(scenarios));
    scenarios[i].run();
}

int main(int argc, char **argv)
{
    int level = 0;
    int ranks = 0;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc > 2 && ranks == RANKS && level == MPI_THREAD_MULTIPLE);
    usual = strcmp(argv[1], "gpu") == 0 ? GPU : HOST;
    if (getenv("CF_TEST_TWO_NODES"))
        setenv("COLLFORGE_HOST_ID", rank == 1 ? "b" : "a", 1);
    for (int i = 2; i < argc; i++)
        run(argv[i]);
    free_types();
    (getenv("CF_TEST_PMPI_FINALIZE") ? PMPI_Finalize : MPI_Finalize)();
    printf("took %d, passed %d; %d left\n", calls[TAKEN], calls[PASSED],
           spies.joins - spies.destroyed);
    return 0;
}
