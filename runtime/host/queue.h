/* The proxy's side of <collforge/relay.h>. Nothing here waits, or calls CUDA. */
#ifndef CF_RUNTIME_HOST_QUEUE_H
#define CF_RUNTIME_HOST_QUEUE_H

#include <stdbool.h>

#include <collforge/relay.h>

/* Host memory that the kernel can reach, maybe at another address. */
struct cf_pin {
    char *host;
    char *gpu;
    size_t bytes;
};

#define CF_PINS 4

/* A call's commands get tickets from 1, and go to its blocks in turn. */
struct cf_queue {
    cf_relay *relay;
    struct cf_pin pins[CF_PINS];      /* all other memory that a call touches is the GPU's */
    uint64_t before[CF_RELAY_BLOCKS]; /* each block's commands in earlier calls */
    unsigned blocks;
    uint64_t tickets;
    uint64_t through; /* these and all before them are finished */
    cf_combine flight[CF_RELAY_BLOCKS * CF_RELAY_DEPTH];
};

/* Whether a kernel has started, and has left its request. */
bool cf_queue_has_request(const struct cf_queue *queue);

void cf_queue_begin(struct cf_queue *queue, unsigned blocks);

/* Lets the kernel end. All tickets are through, or the queue is stopped. */
void cf_queue_end(struct cf_queue *queue);

bool cf_queue_is_host_work(const struct cf_queue *queue, const cf_combine *work);

char *cf_queue_seen_by_gpu(const struct cf_queue *queue, const void *address);

/* These give the ticket that must be through first, or 0. */
uint64_t cf_queue_last_collision(const struct cf_queue *queue, const cf_combine *work);
uint64_t cf_queue_room_ticket(const struct cf_queue *queue);

bool cf_queue_is_through(struct cf_queue *queue, uint64_t ticket);

/* Hands one block a piece of the work, from element `first`. Returns how many elements it took. */
uint64_t cf_queue_issue(struct cf_queue *queue, const cf_combine *work, uint64_t first);

/* Shows the kernel that the proxy is alive. */
void cf_queue_pulse(struct cf_queue *queue);

/* Ends the running kernel and all later ones. Any thread may call these. */
void cf_queue_stop(struct cf_queue *queue);
bool cf_queue_is_stopped(const struct cf_queue *queue);

#endif
