#include "runtime/launch/secret.h"

#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "runtime/launch/sha256.h"

enum {
    SHORTEST_SECRET = 16,
    /* Below torchrun's defaults, Kubernetes' node ports and the kernel's ephemeral ports. */
    FIRST_PORT = 20000,
    PORTS = 9000,
    LAST_VALID_PORT = 65535
};

cf_status cf_secret_port(const struct cf_launch *launch, const struct cf_settings *settings,
                         unsigned *port)
{
    unsigned char digest[CF_SHA256_BYTES];

    if (settings->port > LAST_VALID_PORT)
        return cf_fail(CF_ERROR_ARGUMENT, "COLLFORGE_PORT is %u: expected a port, up to %d",
                       settings->port, LAST_VALID_PORT);
    if (settings->port && settings->port == (unsigned)launch->master_port)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "COLLFORGE_PORT is %u, and so is MASTER_PORT, which belongs to the program: "
                       "choose another",
                       settings->port);
    cf_sha256(launch->key, strlen(launch->key), digest);
    *port = settings->port ? settings->port : FIRST_PORT + cf_read_u32(digest) % PORTS;
    *port += *port == (unsigned)launch->master_port;
    return CF_OK;
}

cf_status cf_secret_id(const struct cf_launch *launch, const struct cf_settings *settings,
                       struct cf_id *id)
{
    const char *host = launch->one_node ? "127.0.0.1" : launch->host;
    size_t length = strlen(settings->secret);
    unsigned char seed[CF_SHA256_BYTES];
    unsigned char key[2 * CF_SHA256_BYTES];
    unsigned port;
    cf_status status;

    if (length < SHORTEST_SECRET)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "COLLFORGE_SECRET has %zu characters and needs at least %d: make one with "
                       "`openssl rand -hex 16`",
                       length, SHORTEST_SECRET);
    if (!*host)
        return cf_fail(CF_ERROR_ARGUMENT, "COLLFORGE_SECRET is set, but SLURM_STEP_NODELIST is "
                                          "not: set MASTER_ADDR to rank 0's node");
    status = cf_secret_port(launch, settings, &port);
    if (status != CF_OK)
        return status;
    cf_hmac_sha256(settings->secret, length, launch->key, strlen(launch->key), seed);
    cf_hmac_sha256(seed, sizeof seed, "1", 1, key);
    cf_hmac_sha256(seed, sizeof seed, "2", 1, key + CF_SHA256_BYTES);
    return cf_id_agree(host, port, key, id);
}
