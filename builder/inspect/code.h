/* Adds the device code in fatbins and cubins to what is known of a binary. */
#ifndef CF_BUILDER_INSPECT_CODE_H
#define CF_BUILDER_INSPECT_CODE_H

#include "builder/inspect/binary.h"

struct cf_code_source {
    struct cf_reader *reader;
    struct cf_binary *binary;
    bool thorough;         /* unpack every image, and not only those that an answer rests on */
    const char *member;    /* as in struct cf_code */
    struct cf_strings ops; /* the names of the fatbins to come, in their order */
};

/* `fatbins` is a file or section that holds nothing else. */
cf_status cf_code_add_fatbins(struct cf_code_source *source, struct cf_span fatbins);

/* Looks for fatbins among other data, where bin2c or #embed put them. */
cf_status cf_code_add_embedded(struct cf_code_source *source, struct cf_span data);

cf_status cf_code_add_cubin(struct cf_code_source *source, struct cf_span file);

#endif
