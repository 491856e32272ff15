/*
 * The pinned memory through which a proxy thread commands a relay kernel. Ops do not use it
 * directly, but their device code has it compiled in: any change here raises CF_OP_ABI.
 */
#ifndef COLLFORGE_RELAY_H
#define COLLFORGE_RELAY_H

#include <collforge/combine.h>

#define CF_RELAY_BLOCKS 16
#define CF_RELAY_DEPTH 4
#define CF_REQUEST_WORDS 48

/*
 * A command is a cf_combine, and with a count of 0 ends the block. It travels in words of 32 bits
 * under the low 32 bits of its number, so that one read tells that it has come and what it is.
 */
#define CF_COMMAND_WORDS (sizeof(cf_combine) / 4)

/* One block's commands, numbered from 1 through all calls. Number n is in slot n % the depth. */
typedef struct cf_relay_queue {
    uint64_t command[CF_RELAY_DEPTH][16];
    uint64_t done; /* from the block */
    uint64_t padding[15];
} cf_relay_queue;

typedef struct cf_relay {
    cf_relay_queue queue[CF_RELAY_BLOCKS];
    uint64_t request[CF_REQUEST_WORDS];
    uint64_t doorbell; /* after `request`: the number of the next command that block 0 will take */
    uint64_t padding[15];
    uint64_t pulse; /* changes while the proxy is at work, even if it has no command to give */
    uint64_t stop;  /* from either side: no kernel is served, or serves, any more */
} cf_relay;

/* The parameter of a relay kernel. A graph freezes it, so nothing in it counts calls. */
typedef struct cf_relay_launch {
    cf_relay *relay;
    uint64_t timeout_ns;                /* without a command or a pulse */
    uint64_t request[CF_REQUEST_WORDS]; /* the call, which only the proxy understands */
} cf_relay_launch;

/*
 * The parameter of the kernel that goes ahead of a relay kernel with what does not fit its request.
 * Being parameters, tables of any length are frozen in a graph without being allocated.
 */
#define CF_DEPOSIT_WORDS 500

typedef struct cf_deposit {
    uint64_t *to;
    uint64_t count;
    uint64_t words[CF_DEPOSIT_WORDS];
} cf_deposit;

#endif
