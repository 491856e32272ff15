/*
 * How every connection starts: the caller greets with the job's secret, and the listener greets
 * back with a second one. A door is the listener's side of that, and a call the caller's.
 */
#ifndef CF_RUNTIME_BOOTSTRAP_DOOR_H
#define CF_RUNTIME_BOOTSTRAP_DOOR_H

#include "runtime/bootstrap/bootstrap.h"

enum cf_purpose {
    CF_PURPOSE_WORLD,
    CF_PURPOSE_NODE,
    CF_PURPOSE_DIAL,
    CF_PURPOSE_LINE
};

/* The layout never changes, so that ranks of any two versions can tell each other theirs. */
struct cf_greeting {
    char magic[4];
    uint32_t wire_version;
    uint64_t secret[2];
    uint32_t purpose;
    int32_t rank;
    int32_t ranks;
    uint32_t zero;
    char host[CF_HOST_NAME_MAX];
};

/* A greeting on its way in. */
struct cf_arrival {
    int socket;
    size_t size;
    struct cf_greeting greeting;
};

/* What one end says, and the secret that it expects of the other. */
struct cf_manners {
    struct cf_greeting own;
    uint64_t expected[2];
};

struct cf_manners cf_manners_of(const struct cf_id *id, bool listening, enum cf_purpose purpose,
                                int rank, int ranks, const char *host);

/* Those of a rank of the world. */
struct cf_manners cf_manners_in(const struct cf_bootstrap *world, bool listening,
                                enum cf_purpose purpose);

/* To a new socket, which has room for it. */
bool cf_greeting_send(const struct cf_manners *manners, int socket);

/* 0 if the greeting is whole and right, EAGAIN if more must come, and else another errno. */
int cf_greeting_receive(const struct cf_manners *manners, struct cf_arrival *arrival);

enum {
    CF_DOOR_LISTENERS = 2,
    /* Callers that have yet to greet. One more pushes out the oldest, and a rank calls again. */
    CF_DOOR_CALLERS = 128,
    CF_DOOR_FDS = CF_DOOR_LISTENERS + CF_DOOR_CALLERS
};

struct cf_door {
    struct cf_manners manners;
    int listeners[CF_DOOR_LISTENERS]; /* or -1 */
    /* Takes over the socket of a caller that has shown the secret and been greeted back. */
    void (*admit)(void *context, int socket, const struct cf_greeting *greeting);
    void *context;
    bool outlasts_init; /* so callers' sockets are withheld from children, admitted ones too */
    int count;
    struct cf_arrival callers[CF_DOOR_CALLERS]; /* oldest first */
};

/* Lists what to poll for cf_door_serve, and returns how many: at most CF_DOOR_FDS. */
nfds_t cf_door_watch(const struct cf_door *door, struct pollfd *fds);

/* Does a bounded amount of what can be done without waiting. */
cf_status cf_door_serve(struct cf_door *door);

void cf_door_close(struct cf_door *door);

struct cf_call {
    struct cf_manners manners;
    bool try_unix; /* first choice: the socket of this name on this node */
    uint64_t name;
    uint64_t node;
    struct cf_address address; /* second choice, if there is one */
    bool listening;            /* the listener is known to be there, so a refusal is final */
    bool misplaced;            /* the address cannot be the listener's, as seen from here */
    uint64_t no_route_ns;      /* how long to go on while it is misplaced or has no route */
    struct cf_arrival reply;   /* the result */
};

/* Calls until it is greeted back. Returns 0, or an errno for the last thing that went wrong. */
int cf_call_make(struct cf_call *call, const struct cf_wait *wait);

/* That errno in words. */
const char *cf_call_explain(int cause);

#endif
