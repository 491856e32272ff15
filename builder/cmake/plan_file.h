/* A plan as variables for Collforge's CMake files, which hold no rules about targets themselves. */
#ifndef CF_BUILDER_CMAKE_PLAN_FILE_H
#define CF_BUILDER_CMAKE_PLAN_FILE_H

#include "builder/plan.h"

/* Refuses a path with a character that CMake, Ninja or nvcc would not pass on as text. */
cf_status cf_path_check_buildable(const char *what, const char *path);

/* The same for the toolkit, the host compiler and the ops' files. */
cf_status cf_plan_check_paths(struct cf_arena *arena, const struct cf_build_plan *plan);

/* The file's text. The plan needs its `host`. */
const char *cf_plan_file_text(struct cf_arena *arena, const struct cf_build_plan *plan);

#endif
