#include "runtime/bootstrap/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct cf_address cf_address_from(const struct sockaddr *raw)
{
    struct cf_address address = {0};
    union cf_sockaddr copy;

    if (raw && raw->sa_family == AF_INET) {
        memcpy(&copy.v4, raw, sizeof copy.v4);
        address = (struct cf_address){.version = 4, .port = ntohs(copy.v4.sin_port)};
        memcpy(address.bytes, &copy.v4.sin_addr, sizeof copy.v4.sin_addr);
    } else if (raw && raw->sa_family == AF_INET6) {
        memcpy(&copy.v6, raw, sizeof copy.v6);
        address = (struct cf_address){6, ntohs(copy.v6.sin6_port), copy.v6.sin6_scope_id, {0}};
        memcpy(address.bytes, &copy.v6.sin6_addr, sizeof copy.v6.sin6_addr);
    }
    return address;
}

socklen_t cf_address_to(const struct cf_address *address, union cf_sockaddr *raw)
{
    memset(raw, 0, sizeof *raw);
    if (address->version == 4) {
        raw->v4.sin_family = AF_INET;
        raw->v4.sin_port = htons(address->port);
        memcpy(&raw->v4.sin_addr, address->bytes, sizeof raw->v4.sin_addr);
        return sizeof raw->v4;
    }
    raw->v6.sin6_family = AF_INET6;
    raw->v6.sin6_port = htons(address->port);
    raw->v6.sin6_scope_id = address->scope;
    memcpy(&raw->v6.sin6_addr, address->bytes, sizeof raw->v6.sin6_addr);
    return sizeof raw->v6;
}

struct cf_address cf_address_of(int socket)
{
    union cf_sockaddr raw = {.v6 = {0}};
    socklen_t length = sizeof raw;

    return cf_address_from(getsockname(socket, &raw.any, &length) == 0 ? &raw.any : NULL);
}

struct cf_address_text cf_address_text(const struct cf_address *address)
{
    struct cf_address_text result;
    char host[INET6_ADDRSTRLEN] = "";
    bool v4 = address->version == 4;

    inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes, host, sizeof host);
    snprintf(result.text, sizeof result.text, v4 ? "%s:%u" : "[%s]:%u", host, address->port);
    return result;
}

bool cf_address_is_loopback(const struct cf_address *address)
{
    if (address->version == 4)
        return address->bytes[0] == 127;
    return address->version == 6 &&
           memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool cf_address_is_link_local(const struct cf_address *address)
{
    if (address->version == 4)
        return address->bytes[0] == 169 && address->bytes[1] == 254;
    return address->version == 6 && address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

bool cf_address_equal(const struct cf_address *a, const struct cf_address *b)
{
    return a->version == b->version && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
