/* A counter that other threads or processes watch, and may sleep on. It wraps around. */
#ifndef CF_RUNTIME_HOST_SIGNAL_H
#define CF_RUNTIME_HOST_SIGNAL_H

#include <stdbool.h>
#include <stdint.h>

struct cf_signal {
    uint32_t value;
    uint32_t sleepers;
};

/* Releases all that the thread wrote before. */
void cf_signal_set(struct cf_signal *signal, uint64_t value);

/* The same for a signal that several threads raise, by one each time. */
void cf_signal_raise(struct cf_signal *signal);

/* Sleeps for up to `ns`, below a second, unless the signal has reached the value. */
void cf_signal_sleep(struct cf_signal *signal, uint64_t value, uint64_t ns);

static inline uint32_t cf_signal_get(const struct cf_signal *signal)
{
    return __atomic_load_n(&signal->value, __ATOMIC_ACQUIRE);
}

static inline bool cf_signal_has_reached(const struct cf_signal *signal, uint64_t value)
{
    return (int32_t)(cf_signal_get(signal) - (uint32_t)value) >= 0;
}

#endif
