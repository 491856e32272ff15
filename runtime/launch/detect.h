/* Which launcher started this process, worked out without asking the system anything. */
#ifndef CF_RUNTIME_LAUNCH_DETECT_H
#define CF_RUNTIME_LAUNCH_DETECT_H

#include <stdbool.h>

#include <collforge/status.h>

enum cf_launcher {
    CF_LAUNCHER_NONE,
    CF_LAUNCHER_PMIX,
    CF_LAUNCHER_PMI,
    CF_LAUNCHER_SLURM, /* srun without PMIx */
    CF_LAUNCHER_TORCH  /* torchrun, or whatever else sets RANK and WORLD_SIZE */
};

/* Strings that are not arrays point into the environment. */
struct cf_launch {
    enum cf_launcher launcher;
    int rank;
    int ranks; /* 0 if only the launcher's server knows */

    int pmi_fd;
    const char *pmi_port; /* "host:port", in place of the descriptor */

    /* For the launchers that carry nothing between ranks: */
    char key[640];     /* the same on all ranks, and in no other job that runs at this time */
    char host[256];    /* rank 0's; "" if unknown */
    int master_port;   /* which belongs to the program; 0 if there is none */
    bool one_node;     /* all ranks are known to be on this node */
    bool key_is_local; /* it names a loopback address, so other nodes may have the same key */
};

struct cf_scene {
    const char *const *environment; /* like `environ` */
    /* Two things that the variables do not show: */
    bool at_prompt;       /* the process is a command of an interactive shell */
    bool in_batch_script; /* which keeps the variables of a step that submitted it */
};

/* A job of one rank is CF_LAUNCHER_NONE, whatever started it. */
cf_status cf_launch_detect(const struct cf_scene *scene, struct cf_launch *launch);

#endif
