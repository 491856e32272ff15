/* TCP addresses, in a form that can travel. */
#ifndef CF_RUNTIME_BOOTSTRAP_ADDRESS_H
#define CF_RUNTIME_BOOTSTRAP_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include <collforge/status.h>

/* Part of the unique id, so the layout never changes. */
struct cf_address {
    uint16_t version; /* of IP: 4 or 6, or 0 for no address */
    uint16_t port;
    uint32_t scope; /* of a link-local IPv6 address: the interface's index, on one node only */
    unsigned char bytes[16];
};

union cf_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct cf_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* No address for NULL, and for families other than IPv4 and IPv6. */
struct cf_address cf_address_from(const struct sockaddr *raw);
socklen_t cf_address_to(const struct cf_address *address, union cf_sockaddr *raw);

/* The near end of a socket. */
struct cf_address cf_address_of(int socket);

struct cf_address_text cf_address_text(const struct cf_address *address);

bool cf_address_is_loopback(const struct cf_address *address);
bool cf_address_is_link_local(const struct cf_address *address);

/* Ignores the ports. */
bool cf_address_equal(const struct cf_address *a, const struct cf_address *b);

/*
 * This node's address, without a port: on the first usable interface of the comma list `names`, or
 * with NULL on the best one. `hint` may be NULL; it wins if it is among the candidates. Having no
 * address is not an error, but naming only interfaces that do not exist is.
 */
cf_status cf_interface_choose(const char *names, const struct cf_address *hint,
                              struct cf_address *address);

#endif
