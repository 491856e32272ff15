#include <string.h>

#include "runtime/reduce/reduce.h"

/* Inlined with each common size, so that a block is one load and one store. */
static inline void copy_blocks(const cf_combine *copy, size_t block)
{
    size_t to_step = copy->strided == CF_STRIDED_TO ? (size_t)copy->stride : block;
    size_t from_step = copy->strided == CF_STRIDED_TO ? block : (size_t)copy->stride;
    size_t blocks = copy->count / block;
    char *to = copy->to;
    const char *from = copy->first;

    for (size_t i = 0; i < blocks; i++)
        memcpy(to + i * to_step, from + i * from_step, block);
}

void cf_copy(const cf_combine *copy)
{
    if (!copy->strided)
        memcpy(copy->to, copy->first, copy->count);
    else if (copy->block == 2)
        copy_blocks(copy, 2);
    else if (copy->block == 4)
        copy_blocks(copy, 4);
    else if (copy->block == 8)
        copy_blocks(copy, 8);
    else
        copy_blocks(copy, copy->block);
}
