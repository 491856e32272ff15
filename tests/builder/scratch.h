/* One arena and one temporary folder for all tests of a program. */
#ifndef CF_TESTS_BUILDER_SCRATCH_H
#define CF_TESTS_BUILDER_SCRATCH_H

#include "tests/unit.h"

#include "builder/util/file.h"

static struct cf_arena arena;
static const char *scratch;

static inline const char *scratch_path(const char *name)
{
    if (!scratch)
        assert_int_equal(cf_folder_create_temporary(&arena, NULL, &scratch), CF_OK);
    return cf_path_join(&arena, cf_path_resolve(&arena, scratch), name);
}

static inline const char *scratch_file(const char *name, const char *text)
{
    assert_int_equal(cf_file_write(&arena, scratch_path(name), text), CF_OK);
    return scratch_path(name);
}

static inline int remove_scratch(void **state)
{
    cf_status status = scratch ? cf_path_remove(scratch) : CF_OK;

    (void)state;
    cf_arena_free(&arena);
    return (int)status;
}

#endif
