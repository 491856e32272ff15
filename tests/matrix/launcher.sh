#!/bin/sh
# The matrix's C compiler launcher. Only the runtime and the tools for aarch64 are optimised as in a
# release, since the other tests run the optimised builder, reduction loops and x86_64 code.
case "$*" in
*/cf_builder.dir/*) set -- "$@" -O0 ;;
*aarch64-*) ;;
*) set -- "$@" -O0 ;;
esac
exec "$@" -DCF_ONE_REDUCTION_LOOP
