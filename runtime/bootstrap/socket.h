/*
 * Packets between the ranks of a node, each with an optional file descriptor. The sockets are in
 * the abstract namespace, so nothing stays behind, and talk to this user only.
 */
#ifndef CF_RUNTIME_SOCKET_H
#define CF_RUNTIME_SOCKET_H

#include <sys/types.h>

#include "runtime/bootstrap/unique_id.h"
#include "runtime/wait.h"

/* These return a non-blocking socket, or -1 with errno set. */
int cf_socket_listen(const struct cf_id *id);
int cf_socket_accept(int listener);
int cf_socket_connect(const struct cf_id *id, const struct cf_wait *wait);

/* `fd` is -1 for none. False if the peer has gone or time is up. */
bool cf_socket_send(int socket, const void *packet, size_t size, int fd,
                    const struct cf_wait *wait);

/* Takes a packet that has arrived, and sets `fd` or -1. Returns its size, or 0 if there is none. */
size_t cf_socket_receive(int socket, void *packet, size_t capacity, int *fd);

/* Closes a descriptor unless it is -1, and makes it -1. */
void cf_fd_close(int *fd);

#endif
