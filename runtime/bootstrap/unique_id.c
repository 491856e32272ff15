#include "runtime/bootstrap/unique_id.h"

#include <string.h>
#include <sys/random.h>

#include "base/error.h"

static const char magic[4] = {'C', 'F', 'I', 'D'};

cf_status cf_random_fill(void *bytes, size_t size)
{
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        return cf_fail_errno("cannot get random bytes");
    return CF_OK;
}

cf_status cf_unique_id_create(cf_unique_id *id)
{
    struct cf_id fields;
    cf_status status;

    if (!id)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_unique_id_create: id is NULL");
    status = cf_random_fill(&fields, sizeof fields);
    if (status != CF_OK)
        return status;
    memcpy(fields.magic, magic, sizeof magic);
    fields.wire_version = CF_WIRE_VERSION;
    memset(id, 0, sizeof *id);
    memcpy(id->bytes, &fields, sizeof fields);
    return CF_OK;
}

cf_status cf_id_read(const cf_unique_id *bytes, struct cf_id *id)
{
    memcpy(id, bytes->bytes, sizeof *id);
    if (memcmp(id->magic, magic, sizeof magic) != 0)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "this is no unique id: make one with cf_unique_id_create and give all "
                       "%zu of its bytes to every rank",
                       sizeof *bytes);
    if (id->wire_version != CF_WIRE_VERSION)
        return cf_fail(CF_ERROR_MISMATCH,
                       "the unique id is of wire version %u and this library of %u: use one "
                       "Collforge release on all ranks",
                       id->wire_version, CF_WIRE_VERSION);
    return CF_OK;
}
