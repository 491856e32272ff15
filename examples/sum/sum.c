/* Each rank brings a number, and all get the sum. Start it alone, or with mpirun or srun. */
#include <stdio.h>
#include <stdlib.h>

#include <collforge.h>

static void check(cf_status status)
{
    if (status != CF_OK) {
        fprintf(stderr, "%s\n", cf_last_error());
        exit(1);
    }
}

int main(void)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *comm;

    config.device = CF_DEVICE_NONE;
    check(cf_comm_init_env(&config, &comm));

    int rank = cf_comm_rank(comm);
    float value = (float)rank + 1;

    check(cf_allreduce(comm, &value, &value, 1, CF_F32, CF_SUM, CF_MEMORY_HOST, NULL));
    printf("rank %d of %d: %g\n", rank, cf_comm_size(comm), value);
    check(cf_comm_destroy(comm));
    return 0;
}
