/* The collforge command. Each subcommand is a function here and a row in the table in cli.c. */
#ifndef CF_BUILDER_CLI_H
#define CF_BUILDER_CLI_H

#include "builder/context.h"

/* `argv` starts after the program's name. Returns 0, 2 for CF_ERROR_ARGUMENT, and else 1. */
int cf_cli_main(const char *const *argv);

cf_status cf_command_archs(struct cf_context *context);
cf_status cf_command_build(struct cf_context *context);
cf_status cf_command_check(struct cf_context *context);
cf_status cf_command_fetch(struct cf_context *context);
cf_status cf_command_index(struct cf_context *context);
cf_status cf_command_inspect(struct cf_context *context);
cf_status cf_command_new(struct cf_context *context);
cf_status cf_command_report(struct cf_context *context);

/* For Collforge's CMake files only. */
cf_status cf_command_cmake_plan(struct cf_context *context);
cf_status cf_command_cmake_check(struct cf_context *context);
cf_status cf_command_cmake_settle(struct cf_context *context);

#endif
