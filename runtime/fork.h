/* Keeping a forked child from passing for its parent. */
#ifndef CF_RUNTIME_FORK_H
#define CF_RUNTIME_FORK_H

/* Differs between a process and those forked from it after the first call. */
unsigned cf_fork_count(void);

/*
 * Children close their copy of such a descriptor, or it would hide this process's death from the
 * other end. With no memory to note it, that is left to the timeout. Close it with cf_fork_close.
 */
void cf_fork_withhold(int fd);
void cf_fork_close(int fd);

#endif
