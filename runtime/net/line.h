/*
 * How a switchboard connects to one peer.
 *
 * Each of the two calls the other's door. The higher rank's call becomes the line. The lower's is
 * only a watch: while it lies unanswered in the peer's backlog, the peer's end resets it. A call
 * that ends early is made again, so it takes a refusal to show that the peer has gone.
 *
 * Over the line each end sends the transport's card, and a byte once it has acted on the other's.
 */
#ifndef CF_RUNTIME_NET_LINE_H
#define CF_RUNTIME_NET_LINE_H

#include "runtime/bootstrap/door.h"
#include "runtime/net/transport.h"

/* What all lines of a rank have in common. */
struct cf_line_terms {
    int rank;
    struct cf_manners manners; /* as a caller */
    const struct cf_transport *transport;
    void *shared; /* the transport's */
    size_t slot_bytes;
};

enum cf_line_state {
    CF_LINE_UNWANTED, /* only the peer has asked for it */
    CF_LINE_CONNECTING,
    CF_LINE_UP,
    CF_LINE_LOST
};

enum cf_call_phase {
    CF_CALL_NONE,
    CF_CALL_PAUSED,
    CF_CALL_RINGING,
    CF_CALL_GREETED,
    CF_CALL_HELD /* the peer's kernel has the greeting, and so will reset the connection */
};

struct cf_line {
    const struct cf_line_terms *terms;
    int peer;
    enum cf_line_state state;
    char *lost; /* NULL if there was no memory for the words */

    struct cf_address address;
    enum cf_call_phase phase;
    struct cf_wait phase_wait;
    struct cf_arrival reply;
    int rebuffs;
    int peers_watch; /* or -1 */

    int socket; /* the line, or -1 */
    bool has_sent_card;
    size_t heard;
    unsigned char own_card[CF_CARD_BYTES];
    unsigned char peers_card[CF_CARD_BYTES + 1];
    struct cf_network network;

    /* The switchboard's. */
    struct cf_line *next;
    const struct pollfd *polled;
};

/* NULL if there is no memory. */
struct cf_line *cf_line_create(const struct cf_line_terms *terms, int peer);

/* Waits for nothing. */
void cf_line_destroy(struct cf_line *line);

/* Takes over the socket of the peer's call, which is withheld from children. */
void cf_line_admit(struct cf_line *line, int socket);

/* For an unwanted line. */
cf_status cf_line_begin(struct cf_line *line, const struct cf_address *address);

/* These two are for one that is connecting. The second lowers `ns` to when a step is due anyway. */
cf_status cf_line_step(struct cf_line *line);
struct pollfd cf_line_interest(const struct cf_line *line, uint64_t *ns);

/* For one that is not up. Frees all but the line itself. */
void cf_line_lose(struct cf_line *line, const char *why);

#endif
