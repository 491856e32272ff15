/* The release check as a step of `collforge build`. */
#ifndef CF_BUILDER_RELEASE_GATE_H
#define CF_BUILDER_RELEASE_GATE_H

#include "builder/build/pack.h"

/* Checks the packages among `results`. Any failure but an interruption is CF_ERROR_SYSTEM. */
cf_status cf_release_gate(const struct cf_packer *packer, const struct cf_results *results);

#endif
