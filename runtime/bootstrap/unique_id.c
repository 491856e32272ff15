#include "runtime/bootstrap/unique_id.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/error.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/socket.h"

_Static_assert(sizeof(struct cf_id) == sizeof(cf_unique_id) && offsetof(struct cf_id, name) == 8 &&
                   offsetof(struct cf_id, address) == 56 && offsetof(struct cf_id, network) == 80,
               "the id's layout never changes");

static const char magic[4] = {'C', 'F', 'I', 'D'};

cf_status cf_random_fill(void *bytes, size_t size)
{
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        return cf_fail_errno("cannot get random bytes");
    return CF_OK;
}

static void start_id(const unsigned char *key, const char *host, struct cf_id *id)
{
    *id = (struct cf_id){.wire_version = CF_WIRE_VERSION};
    memcpy(id->magic, magic, sizeof magic);
    memcpy(id->name, key, sizeof id->name);
    memcpy(id->secret, key + sizeof id->name, sizeof id->secret);
    memcpy(id->answer, key + sizeof id->name + sizeof id->secret, sizeof id->answer);
    memcpy(id->host, host, strnlen(host, sizeof id->host - 1));
}

cf_status cf_id_create(const struct cf_settings *settings, struct cf_id *id)
{
    return cf_id_create_at(settings, NULL, id);
}

cf_status cf_id_create_at(const struct cf_settings *settings, const struct cf_address *hint,
                          struct cf_id *id)
{
    unsigned char key[CF_ID_KEY_SIZE];
    struct cf_identity here;
    cf_status status = cf_random_fill(key, sizeof key);

    if (status != CF_OK)
        return status;
    cf_identity_find(settings->host_id, &here);
    start_id(key, here.host, id);
    id->network = here.network;
    status = cf_interface_choose(settings->ifname, hint, &id->address);
    if (id->address.version && !cf_tcp_reserve_port(&id->address))
        id->address = (struct cf_address){0};
    return status;
}

static bool is_number(const char *host)
{
    struct in6_addr bytes;

    return inet_pton(AF_INET, host, &bytes) == 1 || inet_pton(AF_INET6, host, &bytes) == 1;
}

cf_status cf_id_agree(const char *host, unsigned port, const unsigned char key[CF_ID_KEY_SIZE],
                      struct cf_id *id)
{
    struct addrinfo *found;
    int result;

    if (port == 0 || port > UINT16_MAX)
        return cf_fail(CF_ERROR_ARGUMENT, "rank 0 cannot listen on port %u: ports are 1 to 65535",
                       port);
    result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (result != 0)
        return cf_fail(CF_ERROR_SYSTEM,
                       "cannot find the address of rank 0's host \"%s\": %s; give a name that "
                       "every node knows, or a number",
                       host, gai_strerror(result));
    start_id(key, host, id);
    for (const struct addrinfo *at = found; at && id->address.version != 4; at = at->ai_next)
        if (!id->address.version || at->ai_family == AF_INET)
            id->address = cf_address_from(at->ai_addr);
    freeaddrinfo(found);
    id->address.port = (uint16_t)port;
    id->by_name = !is_number(host) && strcmp(host, "localhost") != 0;
    return CF_OK;
}

void cf_id_write(const struct cf_id *id, cf_unique_id *bytes)
{
    memcpy(bytes->bytes, id, sizeof *id);
}

cf_status cf_id_read(const cf_unique_id *bytes, struct cf_id *id)
{
    memcpy(id, bytes->bytes, sizeof *id);
    id->host[sizeof id->host - 1] = '\0';
    if (memcmp(id->magic, magic, sizeof magic) != 0)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "this is no unique id: make one with cf_unique_id_create and give all "
                       "%zu of its bytes to every rank",
                       sizeof *bytes);
    return CF_OK;
}

static const char *read_setting(const char *name)
{
    const char *text = getenv(name);

    return text && *text ? text : NULL;
}

cf_status cf_unique_id_create(cf_unique_id *id)
{
    /* Not cf_settings_read: a mistake in another setting is for init to report, to every rank. */
    struct cf_settings settings = {.host_id = read_setting("COLLFORGE_HOST_ID"),
                                   .ifname = read_setting("COLLFORGE_IFNAME")};
    struct cf_id fields;
    cf_status status;

    if (!id)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_unique_id_create: id is NULL");
    status = cf_id_create(&settings, &fields);
    if (status == CF_OK)
        cf_id_write(&fields, id);
    return status;
}

cf_status cf_unique_id_reserve(const cf_unique_id *id, int *descriptor)
{
    struct cf_id fields;
    cf_status status;

    if (descriptor)
        *descriptor = -1;
    if (!id || !descriptor)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_unique_id_reserve: id or descriptor is NULL");
    status = cf_id_read(id, &fields);
    if (status != CF_OK || !fields.address.version)
        return status;
    *descriptor = cf_tcp_bind(&fields.address);
    if (*descriptor < 0)
        return cf_fail_errno("cannot reserve %s, so make a new id on this node and reserve that",
                             cf_address_text(&fields.address).text);
    return CF_OK;
}
