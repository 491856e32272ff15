#include "runtime/host/signal.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void wake(struct cf_signal *signal)
{
    if (__atomic_load_n(&signal->sleepers, __ATOMIC_SEQ_CST) != 0)
        syscall(SYS_futex, &signal->value, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void cf_signal_set(struct cf_signal *signal, uint64_t value)
{
    __atomic_store_n(&signal->value, (uint32_t)value, __ATOMIC_SEQ_CST);
    wake(signal);
}

void cf_signal_raise(struct cf_signal *signal)
{
    __atomic_add_fetch(&signal->value, 1, __ATOMIC_SEQ_CST);
    wake(signal);
}

void cf_signal_sleep(struct cf_signal *signal, uint64_t value, uint64_t ns)
{
    struct timespec limit = {.tv_nsec = (long)ns};
    uint32_t seen;

    __atomic_add_fetch(&signal->sleepers, 1, __ATOMIC_SEQ_CST);
    seen = __atomic_load_n(&signal->value, __ATOMIC_SEQ_CST);
    if ((int32_t)(seen - (uint32_t)value) < 0)
        syscall(SYS_futex, &signal->value, FUTEX_WAIT, seen, &limit, NULL, 0);
    __atomic_sub_fetch(&signal->sleepers, 1, __ATOMIC_RELAXED);
}
