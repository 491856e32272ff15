/* A made-up sysfs. */
#ifndef CF_TESTS_VERBS_TREE_H
#define CF_TESTS_VERBS_TREE_H

#include "base/text.h"
#include "tests/unit.h"

extern const char *tree;

/* A cmocka set-up and tear-down. */
int tree_create(void **state);
int tree_remove(void **state);

/* Paths are below `tree`, and their folders are made as needed. */
void tree_write(const char *line, const char *format, ...) CF_PRINTF(2, 3);
void tree_link(const char *target, const char *format, ...) CF_PRINTF(2, 3);

/* An entry of port 1's GID table. */
void tree_gid(const char *device, int index, const char *type, const char *gid);

#define TREE_TEST(name) cmocka_unit_test_setup_teardown(name, tree_create, tree_remove)

#endif
