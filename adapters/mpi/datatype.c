#include "adapters/mpi/datatype.h"

#include <stdlib.h>

struct envelope {
    MPI_Count integers, addresses, counts, types;
    int combiner;
};

struct cf_mpi_measure cf_mpi_measure(MPI_Datatype type)
{
    struct cf_mpi_measure measure = {0};
    MPI_Count lower;

    PMPI_Type_size_x(type, &measure.size);
    PMPI_Type_get_extent_x(type, &lower, &measure.extent);
    PMPI_Type_get_true_extent_x(type, &measure.first, &measure.span);
    return measure;
}

enum cf_mpi_content cf_mpi_content_of(const struct cf_mpi_buffer *buffer)
{
    int parts = buffer->uneven ? buffer->parts : buffer->parts > 0;
    MPI_Count size = 0;
    bool any = false;

    if (parts > 0 && (buffer->address == MPI_IN_PLACE ||
                      (buffer->uneven && (!buffer->counts || !buffer->displacements))))
        return CF_MPI_INVALID;
    for (int i = 0; i < parts; i++) {
        MPI_Count count = cf_mpi_part_of(buffer, i).count;

        if (count < 0)
            return CF_MPI_INVALID;
        any = any || count > 0;
    }
    if (!any)
        return CF_MPI_NOTHING;
    if (!buffer->type || buffer->type == MPI_DATATYPE_NULL ||
        PMPI_Type_size_x(buffer->type, &size) != MPI_SUCCESS)
        return CF_MPI_INVALID;
    return size > 0 ? CF_MPI_DATA : CF_MPI_NOTHING;
}

/* MPI 4's older functions fail on a type that was made with large counts. */
static struct envelope envelope_of(MPI_Datatype type)
{
    struct envelope envelope = {.combiner = MPI_COMBINER_NAMED};
#if MPI_VERSION >= 4
    PMPI_Type_get_envelope_c(type, &envelope.integers, &envelope.addresses, &envelope.counts,
                             &envelope.types, &envelope.combiner);
#else
    int integers = 0;
    int addresses = 0;
    int types = 0;

    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &envelope.combiner);
    envelope = (struct envelope){integers, addresses, 0, types, envelope.combiner};
#endif
    return envelope;
}

static int get_contents(MPI_Datatype type, const struct envelope *sizes, int *integers,
                        MPI_Aint *addresses, MPI_Count *counts, MPI_Datatype *types)
{
#if MPI_VERSION >= 4
    return PMPI_Type_get_contents_c(type, sizes->integers, sizes->addresses, sizes->counts,
                                    sizes->types, integers, addresses, counts, types);
#else
    (void)counts;
    return PMPI_Type_get_contents(type, (int)sizes->integers, (int)sizes->addresses,
                                  (int)sizes->types, integers, addresses, types);
#endif
}

/* How many of the integers come before the large counts, among the constructor's arguments. */
static MPI_Count leading_integers(const struct envelope *sizes)
{
    if (sizes->counts > 0 && sizes->combiner == MPI_COMBINER_SUBARRAY)
        return 1;
    return sizes->counts > 0 && sizes->combiner == MPI_COMBINER_DARRAY ? 3 : sizes->integers;
}

bool cf_mpi_recipe_read(MPI_Datatype type, struct cf_mpi_recipe *recipe)
{
    struct envelope sizes = envelope_of(type);

    *recipe = (struct cf_mpi_recipe){.combiner = sizes.combiner};
    if (sizes.types == 0)
        return true;

    MPI_Count leading = leading_integers(&sizes);
    MPI_Count total = sizes.integers + sizes.addresses + sizes.counts;
    int *integers = calloc((size_t)sizes.integers + 1, sizeof *integers);
    MPI_Aint *addresses = calloc((size_t)sizes.addresses + 1, sizeof *addresses);

    recipe->numbers = calloc((size_t)total + 1, sizeof *recipe->numbers);
    recipe->types = calloc((size_t)sizes.types, sizeof(MPI_Datatype));
    if (integers && addresses && recipe->numbers && recipe->types &&
        get_contents(type, &sizes, integers, addresses, recipe->numbers + leading, recipe->types) ==
            MPI_SUCCESS) {
        recipe->type_count = sizes.types;
        for (MPI_Count i = 0; i < sizes.integers; i++)
            recipe->numbers[i < leading ? i : i + sizes.counts] = integers[i];
        for (MPI_Count i = 0; i < sizes.addresses; i++)
            recipe->numbers[sizes.integers + sizes.counts + i] = addresses[i];
    }
    free(addresses);
    free(integers);
    return recipe->type_count > 0;
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

void cf_mpi_recipe_free(struct cf_mpi_recipe *recipe)
{
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        if (!is_predefined(envelope_of(recipe->types[i]).combiner))
            PMPI_Type_free(&recipe->types[i]);
    free((void *)recipe->types);
    free(recipe->numbers);
}

bool cf_mpi_shape_repeat(struct cf_mpi_shape *shape, MPI_Count count, MPI_Count step)
{
    MPI_Count span;

    if (count == 1)
        return true;
    if (count < 1 || __builtin_mul_overflow(count, step, &span))
        return false;
    if (shape->blocks == 1 && step == shape->block)
        *shape = (struct cf_mpi_shape){span, span, 1};
    else if (shape->blocks == 1 && step > shape->block)
        *shape = (struct cf_mpi_shape){shape->block, step, count};
    else if (step == shape->blocks * shape->stride)
        shape->blocks *= count;
    else
        return false;
    return true;
}

static bool follow(const struct cf_mpi_recipe *recipe, struct cf_mpi_shape *shape)
{
    const MPI_Count *numbers = recipe->numbers;
    MPI_Count extent;

    if (recipe->type_count != 1 || !cf_mpi_shape_of(recipe->types[0], shape))
        return false;
    extent = cf_mpi_measure(recipe->types[0]).extent;
    if (recipe->combiner == MPI_COMBINER_CONTIGUOUS)
        return cf_mpi_shape_repeat(shape, numbers[0], extent);
    if (recipe->combiner == MPI_COMBINER_VECTOR || recipe->combiner == MPI_COMBINER_HVECTOR)
        return cf_mpi_shape_repeat(shape, numbers[1], extent) &&
               cf_mpi_shape_repeat(shape, numbers[0],
                                   numbers[2] *
                                       (recipe->combiner == MPI_COMBINER_VECTOR ? extent : 1));
    return true;
}

bool cf_mpi_shape_of(MPI_Datatype type, struct cf_mpi_shape *shape)
{
    int combiner = envelope_of(type).combiner;
    struct cf_mpi_recipe recipe;
    bool found;

    if (is_predefined(combiner)) {
        struct cf_mpi_measure measure = cf_mpi_measure(type);

        *shape = (struct cf_mpi_shape){measure.size, measure.size, 1};
        return measure.size > 0 && measure.size == measure.span;
    }
    if (combiner != MPI_COMBINER_DUP && combiner != MPI_COMBINER_RESIZED &&
        combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_VECTOR &&
        combiner != MPI_COMBINER_HVECTOR)
        return false;
    found = cf_mpi_recipe_read(type, &recipe) && follow(&recipe, shape);
    cf_mpi_recipe_free(&recipe);
    return found;
}
