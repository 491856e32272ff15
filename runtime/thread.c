#include "runtime/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/error.h"

cf_status cf_thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *argument)
{
    sigset_t all;
    sigset_t before;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        errno = error;
        return cf_fail_errno("cannot start the thread %s; see ulimit -u", name);
    }
    pthread_setname_np(*thread, name);
    return CF_OK;
}
