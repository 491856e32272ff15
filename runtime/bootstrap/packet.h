/* What travels between the hub and the other ranks of a bootstrap, and the hub's side of it. */
#ifndef CF_RUNTIME_PACKET_H
#define CF_RUNTIME_PACKET_H

#include "runtime/bootstrap/bootstrap.h"

struct cf_packet {
    uint64_t secret[2];
    uint64_t patience_ns; /* how much longer the sender will wait */
    int32_t rank;
    int32_t ranks;
    int32_t status; /* if it is an error, the body is its message */
    uint32_t lost;  /* from the hub: that error is the bootstrap's own */
    uint32_t size;
    char host[CF_HOST_NAME_MAX];
    char body[CF_EXCHANGE_MAX];
};

/* A packet with the descriptor that goes with it, or -1. */
struct cf_parcel {
    struct cf_packet packet;
    int fd;
};

/* Turns the packet into an error, with the calling thread's last message. */
void cf_packet_set_error(struct cf_packet *packet, cf_status status);

bool cf_parcel_send(int link, const struct cf_parcel *parcel, const struct cf_wait *wait);

/* False if the peer has gone, or sent anything but a whole packet with the secret. */
bool cf_parcel_receive(int link, const struct cf_id *id, struct cf_parcel *parcel);

/*
 * Given the hub's own parcel in parcels[0], collects the others and sends all to all. With a
 * `listener`, and not -1, it first admits the ranks. Fails only if the bootstrap is lost.
 */
cf_status cf_hub_relay(struct cf_bootstrap *bootstrap, int listener, struct cf_parcel *parcels);

#endif
