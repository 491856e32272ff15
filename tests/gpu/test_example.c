/* The outside op in examples/, from a library of its own, beside the built-in ops. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <collforge/allreduce_rmsnorm.h>

#include "tests/gpu/rig.h"

#define EPSILON 0.25F

static uint16_t *input_of(const struct cf_data *data, int rank, size_t count)
{
    uint16_t *elements = malloc(count * sizeof *elements);

    CHECK(elements, "out of memory");
    cf_reference_input(data, rank, count, elements);
    return elements;
}

static void verify_row(const uint16_t *got, const double *sum, const uint16_t *weight, size_t width)
{
    double squares = 0;

    for (size_t i = 0; i < width; i++)
        squares += sum[i] * sum[i];
    for (size_t i = 0; i < width; i++) {
        double wanted = sum[i] / sqrt(squares / (double)width + EPSILON) *
                        cf_reference_decode(CF_BF16, weight[i]);
        double value = cf_reference_decode(CF_BF16, got[i]);

        /* One rounding to bf16, and a little for the float arithmetic before it. */
        CHECK(fabs(value - wanted) <= fabs(wanted) * (0x1p-8 + 1e-5), "%g is not %g", value,
              wanted);
    }
}

static void run_shape(struct rig *rig, size_t rows, size_t width, bool in_place)
{
    size_t count = rows * width;
    struct cf_data data = {.dtype = CF_BF16, .seed = ++rig->seed};
    uint16_t *weight = input_of(&data, rig->ranks, width);
    uint16_t *own = input_of(&data, rig->rank, count);
    double *sum = calloc(count, sizeof *sum);
    char *gpu_weight = rig->arena[1] + rig->arena_bytes / 2;
    char *recv = rig->arena[in_place ? 0 : 1];

    CHECK(sum, "out of memory");
    for (int rank = 0; rank < rig->ranks; rank++) {
        uint16_t *input = input_of(&data, rank, count);

        for (size_t i = 0; i < count; i++)
            sum[i] += cf_reference_decode(CF_BF16, input[i]);
        free(input);
    }
    cf_seat_write(&rig->seat, gpu_weight, weight, width * sizeof *weight);
    cf_seat_write(&rig->seat, rig->arena[0], own, count * sizeof *own);
    OK(rig, cf_allreduce_rmsnorm(rig->comm, rig->arena[0], recv, gpu_weight, rows, width, EPSILON,
                                 rig->seat.stream));
    OK(rig, cf_comm_sync(rig->comm));
    cf_seat_read(&rig->seat, own, recv, count * sizeof *own);
    for (size_t row = 0; row < rows; row++)
        verify_row(own + row * width, sum + row * width, weight, width);
    free(sum);
    free(own);
    free(weight);
}

static cf_status call_with(const struct rig *rig, size_t rows, size_t width)
{
    return cf_allreduce_rmsnorm(rig->comm, rig->arena[0], rig->arena[0], rig->arena[1], rows, width,
                                EPSILON, rig->seat.stream);
}

static void rmsnorm(struct rig *rig)
{
    run_shape(rig, 1, 8, false);
    run_shape(rig, 7, 4096, true);
    rig_run_each(rig, (struct layout){0});
    run_shape(rig, 150, 8192, false);
    run_shape(rig, 333, 1000, true);

    /* The same count in another shape. */
    OK(rig, rig->rank == 0 ? call_with(rig, 2, 64) : call_with(rig, 4, 32));
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_MISMATCH, "further arguments");
    EXPECT(rig, call_with(rig, 1, 12), CF_ERROR_REFUSED, "multiple of 8");
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED, "rank 0");
    run_shape(rig, 3, 512, false);
}

/* The op has no host algorithm. */
static void between_nodes(struct rig *rig)
{
    EXPECT(rig, call_with(rig, 2, 64), CF_ERROR_REFUSED, "only between GPUs of one node");
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED, "rank 0");
    rig_run_each(rig, (struct layout){0});
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"rmsnorm", rmsnorm, 4, THREADS, 0, NULL},
        {"rmsnorm", rmsnorm, 2, PROCESSES, 0, NULL},
        {"between_nodes", between_nodes, 2, THREADS, 0, "ab"},
    };

    rig_may_lack_code = true;
    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
