/*
 * usage: other_rank RANK RANKS. Joins with the id on its input, writes the message, and exits with
 * the status. With no arguments, it writes a new id. Built with another wire version.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "runtime/bootstrap/bootstrap.h"

int main(int argc, char **argv)
{
    struct cf_patience patience = {.timeout_ns = 60 * CF_SECOND};
    struct cf_settings settings = {.host_id = "node0", .ifname = "lo"};
    struct cf_bootstrap world;
    struct cf_id id;
    cf_status status;

    if (argc != 3)
        return cf_id_create(&settings, &id) != CF_OK || fwrite(&id, sizeof id, 1, stdout) != 1;
    if (fread(&id, sizeof id, 1, stdin) != 1)
        return CF_ERROR_ARGUMENT;
    status = cf_bootstrap_join(&world, &id, (int)strtol(argv[1], NULL, 10),
                               (int)strtol(argv[2], NULL, 10), &settings, &patience, CF_OK);
    fputs(cf_last_error(), stdout);
    cf_bootstrap_close(&world);
    return (int)status;
}
