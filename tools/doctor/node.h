/* What the doctor finds on one node. It lies in memory that the children fill in. */
#ifndef CF_DOCTOR_NODE_H
#define CF_DOCTOR_NODE_H

#include "base/settings.h"
#include "base/target.h"
#include "runtime/gpu/libcuda.h"
#include "tools/doctor/package.h"

#define CF_SEEN_MAX 64
#define CF_FINDINGS_MAX 32

enum cf_outcome {
    CF_NOT_RUN,
    CF_RIGHT,
    CF_JOINED, /* the package has no allreduce to go further with */
    CF_FAILED
};

struct cf_check {
    enum cf_outcome outcome;
    char transport[8];
    char error[CF_MESSAGE_MAX];
};

struct cf_seen_gpu {
    char name[96];
    char bus_id[16];
    unsigned cc;
    bool has_code;
    struct cf_target code; /* PTX if any op has no cubin for it */
    struct cf_check check;
    char port[96];   /* the nearest, or "" */
    char direct[16]; /* how that port reaches its memory, or "" */
    char why_not_direct[512];
};

struct cf_seen_port {
    char name[96];
    char fabric[16];
    char flaw[64]; /* follows its name; "" if it has none */
    bool is_used;
};

struct cf_finding {
    bool is_problem; /* else a note, which leaves the exit status 0 */
    char text[CF_MESSAGE_MAX];
};

struct cf_node {
    char host[HOST_NAME_MAX + 1];
    struct cf_settings settings;
    uint64_t patience_ns; /* for one collective, with its init */
    struct cf_package package;
    bool has_library; /* cf_library is open */

    struct cf_libcuda libcuda;
    bool has_driver; /* it has started */
    int driver_cuda;
    bool is_unfit; /* this variant cannot use the driver or some GPU, as `unfit` says */
    char unfit[CF_MESSAGE_MAX];
    int gpu_count;
    struct cf_seen_gpu gpus[CF_SEEN_MAX];

    int port_count;
    struct cf_seen_port ports[CF_SEEN_MAX];
    uint64_t memlock; /* bytes; UINT64_MAX for no limit */

    struct cf_check host_check;
    int finding_count;
    struct cf_finding findings[CF_FINDINGS_MAX];
};

/* node.c: reads the settings and the package. Whatever fails is a finding. */
struct cf_node *cf_node_open(void);

/* Looks at everything, and runs the collectives. */
void cf_node_examine(struct cf_node *node);

/* The text names the cause and the remedy. */
void cf_node_find(struct cf_node *node, bool is_problem, const char *format, ...) CF_PRINTF(3, 4);

/* A problem that also makes this variant the wrong one for the node. */
void cf_node_unfit(struct cf_node *node, const char *text);

/* NULL if it has none. */
const char *cf_node_problem(const struct cf_node *node);

/* Whether children keep the runtime's log to themselves. */
bool cf_node_is_silent(const struct cf_node *node);

/* The fabric of the ports that the runtime would take, or NULL. */
const char *cf_node_fabric(const struct cf_node *node);

/* gpus.c */
cf_status cf_node_choose_driver(struct cf_node *node);
void cf_node_ask_driver(struct cf_node *node);

/* adapters.c */
void cf_node_list_ports(struct cf_node *node);
void cf_node_try_ports(struct cf_node *node);

/* fit.c: writes the line of --fit. */
void cf_node_print_fit(const struct cf_node *node);

/* exec.c: returns only on failure, with the exit status. */
int cf_node_exec(struct cf_node *node, char **command);

#endif
