#include "runtime/bootstrap/packet.h"

#include <stdio.h>
#include <string.h>

#include "runtime/bootstrap/socket.h"

#define HEADER_SIZE offsetof(struct cf_packet, body)

void cf_packet_set_error(struct cf_packet *packet, cf_status status)
{
    packet->status = (int32_t)status;
    snprintf(packet->body, sizeof packet->body, "%s", cf_last_error());
    packet->size = (uint32_t)strlen(packet->body);
}

bool cf_parcel_send(int link, const struct cf_parcel *parcel, const struct cf_wait *wait)
{
    return cf_socket_send(link, &parcel->packet, HEADER_SIZE + parcel->packet.size, parcel->fd,
                          wait);
}

bool cf_parcel_receive(int link, const struct cf_id *id, struct cf_parcel *parcel)
{
    struct cf_packet *packet = &parcel->packet;
    size_t size = cf_socket_receive(link, packet, sizeof *packet, &parcel->fd);

    if (size < HEADER_SIZE || size - HEADER_SIZE != packet->size ||
        ((packet->secret[0] ^ id->secret[0]) | (packet->secret[1] ^ id->secret[1])) != 0) {
        cf_fd_close(&parcel->fd);
        return false;
    }
    packet->host[sizeof packet->host - 1] = '\0';
    return true;
}
