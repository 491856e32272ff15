/*
 * 8-bit floats and factors, which have no vector loops of their own. They are converted or
 * multiplied in tiles that stay in the first-level cache, and a flavour's loops do the arithmetic.
 */
#include "runtime/reduce/f8.h"
#include "runtime/reduce/flavour.h"
#include "runtime/reduce/reduce.h"

enum {
    TILE_BYTES = 4096,
    TILE_FLOATS = TILE_BYTES / sizeof(float)
};

/* By integers, since `first` or `own` need not point at anything. */
static void *moved(const void *array, uint64_t bytes)
{
    return (void *)((uintptr_t)array + bytes);
}

static const void *source_of(const cf_combine *job, int source)
{
    return source == job->own_index ? job->own
                                    : moved(job->first, (uint64_t)source * (uint64_t)job->stride);
}

/* The job's elements from `at`, but no more than `most`. */
static cf_combine tile_of(const cf_combine *job, uint64_t at, uint64_t most)
{
    cf_combine tile = *job;

    tile.to = moved(job->to, at * cf_element_size(job->to_type));
    tile.first = moved(job->first, at * cf_element_size(job->from_type));
    tile.own = moved(job->own, at * cf_element_size(job->from_type));
    tile.count = job->count - at < most ? job->count - at : most;
    return tile;
}

/* Combines the tile's sources into `total`. Returns the step that is left, which reads that. */
static cf_combine accumulate(cf_loops *loops, const cf_combine *tile, float *total)
{
    _Alignas(64) float next[TILE_FLOATS];
    cf_combine step = {.to = total,
                       .first = next,
                       .own = total,
                       .count = tile->count,
                       .sources = 2,
                       .divisor = 1,
                       .to_type = CF_F32,
                       .from_type = CF_F32,
                       .redop = tile->redop};

    cf_f8_widen(tile->from_type, total, source_of(tile, 0), tile->count);
    for (int source = 1; source < tile->sources; source++) {
        cf_f8_widen(tile->from_type, next, source_of(tile, source), tile->count);
        loops(&step);
    }
    step.first = total;
    step.sources = 1;
    step.divisor = tile->divisor;
    return step;
}

static void convert_tile(cf_loops *loops, const cf_combine *tile)
{
    _Alignas(64) float total[TILE_FLOATS];
    cf_combine last = cf_is_f8(tile->from_type) ? accumulate(loops, tile, total) : *tile;

    last.to = cf_is_f8(tile->to_type) ? total : tile->to;
    last.to_type = CF_F32;
    loops(&last);
    if (cf_is_f8(tile->to_type))
        cf_f8_narrow(tile->to_type, tile->to, total, tile->count);
}

void cf_reduce_converting(cf_loops *loops, const cf_combine *combine)
{
    if (!cf_is_f8(combine->from_type) && !cf_is_f8(combine->to_type)) {
        loops(combine);
        return;
    }
    for (uint64_t at = 0; at < combine->count; at += TILE_FLOATS) {
        cf_combine tile = tile_of(combine, at, TILE_FLOATS);

        convert_tile(loops, &tile);
    }
}

/* `sum` is a tile of a CF_SUM, whose `own` has yet to be multiplied by `factors`. */
static void multiply_tile(cf_loops *loops, cf_combine sum, const void *factors)
{
    _Alignas(64) char products[TILE_BYTES];
    bool is_all = sum.sources == 1 && sum.to_type == sum.from_type;

    cf_reduce_converting(loops, &(cf_combine){.to = is_all ? sum.to : products,
                                              .first = factors,
                                              .own = sum.own,
                                              .count = sum.count,
                                              .sources = 2,
                                              .divisor = 1,
                                              .to_type = sum.from_type,
                                              .from_type = sum.from_type,
                                              .redop = CF_PROD});
    sum.own = products;
    if (!is_all)
        cf_reduce_converting(loops, &sum);
}

void cf_reduce_multiplying(cf_loops *loops, const cf_combine *combine)
{
    _Alignas(64) uint64_t factors[TILE_BYTES / sizeof(uint64_t)];
    size_t size = cf_element_size(combine->from_type);
    uint64_t word = combine->factor & UINT64_MAX >> (64 - 8 * size);
    cf_combine sum = *combine;

    sum.redop = CF_SUM;
    if (sum.own_index < 0) {
        cf_reduce_converting(loops, &sum);
        return;
    }
    for (size_t bits = 8 * size; bits < 64; bits *= 2)
        word |= word << bits;
    for (size_t i = 0; i < sizeof factors / sizeof word && i * sizeof word < sum.count * size; i++)
        factors[i] = word;
    for (uint64_t at = 0; at < sum.count; at += TILE_BYTES / size)
        multiply_tile(loops, tile_of(&sum, at, TILE_BYTES / size), factors);
}
