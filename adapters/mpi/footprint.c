#include "adapters/mpi/footprint.h"

#include <stdlib.h>

#include "adapters/mpi/datatype.h"

static const char no_memory[] = "there is no memory to take its datatype apart";

static struct cf_mpi_footprint of_type(MPI_Datatype type);

static void add(struct cf_mpi_footprint *to, struct cf_mpi_patch patch)
{
    struct cf_mpi_patch *last = to->count ? &to->patches[to->count - 1] : NULL;

    if (last && last->rows == 1 && patch.rows == 1 && last->offset + last->bytes == patch.offset) {
        last->bytes += patch.bytes;
        return;
    }
    if (to->count == to->capacity) {
        size_t capacity = 2 * to->capacity + 4;
        struct cf_mpi_patch *patches = reallocarray(to->patches, capacity, sizeof patch);

        if (!patches) {
            to->failure = no_memory;
            return;
        }
        to->patches = patches;
        to->capacity = capacity;
    }
    to->patches[to->count++] = patch;
}

/* Each patch costs a copy, so the longer of two directions becomes the rows. */
static void add_copies(struct cf_mpi_footprint *to, struct cf_mpi_patch patch, MPI_Count count,
                       MPI_Count step)
{
    if (count == 1 || step == 0) {
        add(to, patch);
    } else if (patch.rows == 1 && step <= patch.bytes) {
        add(to, (struct cf_mpi_patch){patch.offset, (count - 1) * step + patch.bytes, 0, 1});
    } else if (patch.rows == 1) {
        add(to, (struct cf_mpi_patch){patch.offset, patch.bytes, step, count});
    } else if (step == patch.rows * patch.stride) {
        add(to, (struct cf_mpi_patch){patch.offset, patch.bytes, patch.stride, patch.rows * count});
    } else if (count > patch.rows) {
        for (MPI_Count row = 0; row < patch.rows && !to->failure;
             row++, patch.offset += patch.stride)
            add_copies(to, (struct cf_mpi_patch){patch.offset, patch.bytes, 0, 1}, count, step);
    } else {
        for (MPI_Count copy = 0; copy < count && !to->failure; copy++, patch.offset += step)
            add(to, patch);
    }
}

/* Adds `count` copies of `from`, the first at `offset`. */
static void repeat(struct cf_mpi_footprint *to, const struct cf_mpi_footprint *from,
                   MPI_Count offset, MPI_Count count, MPI_Count step)
{
    if (from->failure)
        to->failure = from->failure;
    for (size_t i = 0; count > 0 && i < from->count && !to->failure; i++) {
        struct cf_mpi_patch patch = from->patches[i];

        patch.offset += offset + (step < 0 ? (count - 1) * step : 0);
        add_copies(to, patch, count, step < 0 ? -step : step);
    }
}

/* The indices that a type takes along one axis: `length` of them at every `period`, up to `end`. */
struct axis {
    MPI_Count size, start, length, period, end;
};

static struct axis axis_of_subarray(const MPI_Count *numbers, MPI_Count index)
{
    MPI_Count axes = numbers[0];
    MPI_Count size = numbers[1 + index];
    MPI_Count length = numbers[1 + axes + index];
    MPI_Count start = numbers[1 + 2 * axes + index];

    return (struct axis){size, start, length, size, start + length};
}

static struct axis axis_of_darray(const MPI_Count *numbers, MPI_Count index)
{
    MPI_Count axes = numbers[2];
    MPI_Count size = numbers[3 + index];
    MPI_Count distribution = numbers[3 + axes + index];
    MPI_Count length = numbers[3 + 2 * axes + index];
    const MPI_Count *grid = &numbers[3 + 3 * axes];
    MPI_Count place = numbers[1];

    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct axis){size, 0, size, size, size};
    if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + grid[index] - 1) / grid[index];
    /* The grid of processes is in C's order, whatever the array's. */
    for (MPI_Count later = index + 1; later < axes; later++)
        place /= grid[later];
    return (struct axis){size, place % grid[index] * length, length, grid[index] * length, size};
}

static struct cf_mpi_footprint along(const struct cf_mpi_footprint *inner, struct axis axis,
                                     MPI_Count step)
{
    struct cf_mpi_footprint block = {0};
    struct cf_mpi_footprint all = {0};
    MPI_Count room = axis.end - axis.start - axis.length;
    MPI_Count whole = room < 0 || axis.period == 0 ? 0 : room / axis.period + 1;
    MPI_Count rest = axis.start + whole * axis.period;

    repeat(&block, inner, 0, axis.length, step);
    repeat(&all, &block, axis.start * step, whole, axis.period * step);
    repeat(&all, inner, rest * step, axis.end - rest, step);
    free(block.patches);
    return all;
}

static struct cf_mpi_footprint of_array(const struct cf_mpi_recipe *recipe)
{
    const MPI_Count *numbers = recipe->numbers;
    bool distributed = recipe->combiner == MPI_COMBINER_DARRAY;
    MPI_Count axes = numbers[distributed ? 2 : 0];
    MPI_Count order = numbers[distributed ? 3 + 4 * axes : 1 + 3 * axes];
    MPI_Count step = cf_mpi_measure(recipe->types[0]).extent;
    struct cf_mpi_footprint inner = of_type(recipe->types[0]);

    for (MPI_Count i = 0; i < axes; i++) {
        MPI_Count index = order == MPI_ORDER_C ? axes - 1 - i : i;
        struct axis axis = (distributed ? axis_of_darray : axis_of_subarray)(numbers, index);
        struct cf_mpi_footprint outer = along(&inner, axis, step);

        free(inner.patches);
        inner = outer;
        step *= axis.size;
    }
    return inner;
}

static struct cf_mpi_footprint of_struct(const struct cf_mpi_recipe *recipe)
{
    const MPI_Count *lengths = &recipe->numbers[1];
    const MPI_Count *offsets = &lengths[recipe->type_count];
    struct cf_mpi_footprint all = {0};

    for (MPI_Count i = 0; i < recipe->type_count; i++) {
        struct cf_mpi_footprint member = of_type(recipe->types[i]);

        repeat(&all, &member, offsets[i], lengths[i], cf_mpi_measure(recipe->types[i]).extent);
        free(member.patches);
    }
    return all;
}

/* Of the constructors that lay out blocks of one type. */
static void add_blocks(struct cf_mpi_footprint *to, const struct cf_mpi_recipe *recipe,
                       const struct cf_mpi_footprint *element, MPI_Count extent)
{
    const MPI_Count *numbers = recipe->numbers;
    int kind = recipe->combiner;
    bool in_bytes = kind == MPI_COMBINER_HVECTOR || kind == MPI_COMBINER_HINDEXED ||
                    kind == MPI_COMBINER_HINDEXED_BLOCK;
    MPI_Count unit = in_bytes ? 1 : extent;
    struct cf_mpi_footprint block = {0};

    if (kind == MPI_COMBINER_DUP || kind == MPI_COMBINER_RESIZED) {
        repeat(to, element, 0, 1, 0);
    } else if (kind == MPI_COMBINER_CONTIGUOUS) {
        repeat(to, element, 0, numbers[0], extent);
    } else if (kind == MPI_COMBINER_VECTOR || kind == MPI_COMBINER_HVECTOR) {
        repeat(&block, element, 0, numbers[1], extent);
        repeat(to, &block, 0, numbers[0], numbers[2] * unit);
    } else if (kind == MPI_COMBINER_INDEXED || kind == MPI_COMBINER_HINDEXED) {
        for (MPI_Count i = 0; i < numbers[0]; i++)
            repeat(to, element, numbers[1 + numbers[0] + i] * unit, numbers[1 + i], extent);
    } else if (kind == MPI_COMBINER_INDEXED_BLOCK || kind == MPI_COMBINER_HINDEXED_BLOCK) {
        for (MPI_Count i = 0; i < numbers[0]; i++)
            repeat(to, element, numbers[2 + i] * unit, numbers[1], extent);
    } else {
        to->failure = "its datatype comes from a constructor that MPI 4.0 does not have";
    }
    free(block.patches);
}

static struct cf_mpi_footprint of_recipe(const struct cf_mpi_recipe *recipe)
{
    struct cf_mpi_footprint all = {0};
    struct cf_mpi_footprint element;

    if (recipe->type_count == 0)
        return (struct cf_mpi_footprint){.failure = "a predefined type in it has unknown gaps"};
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        return of_struct(recipe);
    if (recipe->combiner == MPI_COMBINER_SUBARRAY || recipe->combiner == MPI_COMBINER_DARRAY)
        return of_array(recipe);
    element = of_type(recipe->types[0]);
    add_blocks(&all, recipe, &element, cf_mpi_measure(recipe->types[0]).extent);
    free(element.patches);
    return all;
}

static struct cf_mpi_footprint of_type(MPI_Datatype type)
{
    struct cf_mpi_measure measure = cf_mpi_measure(type);
    struct cf_mpi_footprint all = {0};
    struct cf_mpi_recipe recipe;

    if (measure.size == 0)
        return all;
    if (measure.size == measure.span) {
        add(&all, (struct cf_mpi_patch){measure.first, measure.size, 0, 1});
    } else if (type == MPI_SHORT_INT) {
        add(&all, (struct cf_mpi_patch){0, sizeof(short), 0, 1});
        add(&all, (struct cf_mpi_patch){sizeof(int), sizeof(int), 0, 1});
    } else {
        all.failure = no_memory;
        if (cf_mpi_recipe_read(type, &recipe))
            all = of_recipe(&recipe);
        cf_mpi_recipe_free(&recipe);
    }
    return all;
}

struct cf_mpi_footprint cf_mpi_footprint_of(const struct cf_mpi_buffer *buffer)
{
    MPI_Count extent = cf_mpi_measure(buffer->type).extent;
    struct cf_mpi_footprint element = of_type(buffer->type);
    struct cf_mpi_footprint all = {0};

    for (int i = 0; i < buffer->parts; i++) {
        struct cf_mpi_part part = cf_mpi_part_of(buffer, i);

        repeat(&all, &element, part.first * extent, part.count, extent);
    }
    free(element.patches);
    return all;
}
