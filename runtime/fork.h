/* Keeping a forked child from passing for its parent. */
#ifndef CF_RUNTIME_FORK_H
#define CF_RUNTIME_FORK_H

/* Only a new child writes it, while it has one thread. */
extern unsigned cf_forks __attribute__((visibility("hidden")));

/* Returns cf_fork_count(), which from now on differs in every process forked from this one. */
unsigned cf_fork_watch(void);

static inline unsigned cf_fork_count(void)
{
    return cf_forks;
}

/*
 * Children close their copy of such a descriptor, or it would hide this process's death from the
 * other end. With no memory to note it, that is left to the timeout. Close it with cf_fork_close,
 * which takes any other too.
 */
void cf_fork_withhold(int fd);
void cf_fork_close(int fd);

#endif
