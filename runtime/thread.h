/* The library's own threads, which take none of the program's signals. */
#ifndef CF_RUNTIME_THREAD_H
#define CF_RUNTIME_THREAD_H

#include <pthread.h>

#include <collforge/status.h>

/* `name` has up to 15 characters. */
cf_status cf_thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *argument);

#endif
