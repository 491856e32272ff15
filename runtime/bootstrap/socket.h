/*
 * Stream sockets, all non-blocking and close-on-exec. The Unix ones are in the abstract namespace,
 * so nothing stays behind, and talk to this user only. Those that return a socket return -1 and set
 * errno on failure.
 */
#ifndef CF_RUNTIME_SOCKET_H
#define CF_RUNTIME_SOCKET_H

#include <stddef.h>

#include "runtime/bootstrap/address.h"

int cf_unix_listen(uint64_t name, uint64_t node);
int cf_unix_connect(uint64_t name, uint64_t node);

/* While this socket is open, the kernel gives its port only to those that ask for it by number. */
int cf_tcp_bind(const struct cf_address *address);

/* If the port is 0, sets it to the kernel's choice. The IPv6 wildcard takes IPv4 callers too. */
int cf_tcp_listen(struct cf_address *address);

/* Only starts to connect. Once the socket is writable, cf_tcp_outcome gives 0 or an errno. */
int cf_tcp_connect(const struct cf_address *address);
int cf_tcp_outcome(int socket);

/* Sets a free port, which for a minute the kernel gives only to those that ask for it by number. */
bool cf_tcp_reserve_port(struct cf_address *address);

int cf_socket_accept(int listener);

/*
 * Makes room for `count` more descriptors and some to spare, by raising the soft limit. If the
 * hard limit has no room for `count`, says what it must be.
 */
cf_status cf_fd_make_room(size_t count);

/* Closes a descriptor unless it is -1, and makes it -1. */
void cf_fd_close(int *fd);

#endif
