#include "runtime/registry.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const cf_op *known[CF_MAX_OPS];
static size_t known_count;

static cf_status insert(const cf_op *op)
{
    size_t at = 0;

    while (at < known_count && strcmp(known[at]->name, op->name) < 0)
        at++;
    if (at < known_count && strcmp(known[at]->name, op->name) == 0)
        return known[at] == op
                   ? CF_OK
                   : cf_fail(CF_ERROR_ARGUMENT, "two ops are named %s: rename the folder of one",
                             op->name);
    if (known_count == CF_MAX_OPS)
        return cf_fail(CF_ERROR_UNSUPPORTED, "cannot register %s: a process holds at most %d ops",
                       op->name, CF_MAX_OPS);
    for (size_t i = known_count++; i > at; i--)
        known[i] = known[i - 1];
    known[at] = op;
    return CF_OK;
}

static void lock_with_builtins(void)
{
    pthread_mutex_lock(&lock);
    if (known_count == 0)
        for (const cf_op *const *op = cf_builtin_ops; *op; op++)
            insert(*op);
}

cf_status cf_registry_check(const cf_op *op)
{
    if (!op || !op->name)
        return cf_fail(CF_ERROR_ARGUMENT, "no op is given: define one with CF_OP_DEFINE");
    if (op->abi != CF_OP_ABI)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "the op %s was built for op ABI %u and this library has %d: rebuild it "
                       "against this Collforge",
                       op->name, op->abi, CF_OP_ABI);
    if (op->size > sizeof *op)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "the op %s was built against a later Collforge than this library: update "
                       "the library, or rebuild the op",
                       op->name);
    if (op->size < offsetof(cf_op, switch_points) + sizeof op->switch_points || !op->image ||
        !op->plan || !op->kernels || !op->kernels[0])
        return cf_fail(CF_ERROR_ARGUMENT,
                       "the op %s is incomplete: give CF_OP_DEFINE its .kernels and its .plan",
                       op->name);
    return CF_OK;
}

cf_status cf_op_register(const cf_op *op)
{
    cf_status status = cf_registry_check(op);

    if (status != CF_OK)
        return status;
    lock_with_builtins();
    status = insert(op);
    pthread_mutex_unlock(&lock);
    return status;
}

size_t cf_registry_list(const cf_op *ops[CF_MAX_OPS])
{
    size_t count;

    lock_with_builtins();
    count = known_count;
    for (size_t i = 0; i < count; i++)
        ops[i] = known[i];
    pthread_mutex_unlock(&lock);
    return count;
}
