/* Calls the example op with no GPU, and prints what the runtime says to that. */
#include <stdio.h>

#include <collforge.h>
#include <collforge/allreduce_rmsnorm.h>

int main(void)
{
    _Alignas(16) uint16_t row[8] = {0};
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *comm;

    config.device = CF_DEVICE_NONE;
    if (cf_comm_init_env(&config, &comm) != CF_OK)
        return 1;
    if (cf_allreduce_rmsnorm(comm, row, row, row, 1, 8, 0, NULL) != CF_OK)
        puts(cf_last_error());
    cf_comm_destroy(comm);
    return 0;
}
