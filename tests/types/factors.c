/* Pre-multiplied sums: their values, when their factors are read, and bad ones. */
#include "tests/types/scenarios.h"

/* Counts that ride on the agreement of the host's engine, and that do not. */
enum {
    FEW = 301,
    MANY = 17011
};

static const struct layout apart = {0};

static struct cf_workload premul(cf_dtype dtype, size_t count)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, count, 0);

    workload.data.dtype = dtype;
    workload.redop = CF_PREMUL_SUM;
    workload.canonical_nan = true;
    return workload;
}

static void run_factors(struct rig *rig)
{
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++) {
        struct cf_workload workload = premul(dtype, FEW);

        workload.data.specials = true;
        rig_run(rig, workload, (struct layout){dtype % 2, 1, 3});
        workload.count = MANY;
        rig_run(rig, workload, (struct layout){.in_place = dtype % 2 == 0});
        rig_run(rig, reducing(rig, workload, 1 + dtype % 2), (struct layout){dtype % 4 < 2, 3, 1});
    }
    rig_run(rig, premul(CF_BF16, (size_t)3 * LARGE), (struct layout){.in_place = true});
#ifdef KERNELS
    /* Several steps of the kernel's pipeline. */
    for (size_t which = 0; which < 3; which++)
        rig_run(rig, reducing(rig, premul(CF_F32, rig->arena_bytes / sizeof(float) - 1001), which),
                apart);
#endif
}

void factors(struct rig *rig)
{
    also_registered(rig, run_factors);
}

static cf_status call_with(const struct rig *rig, const struct cf_workload *workload,
                           const cf_factor *factor)
{
    return cf_workload_call_premul(workload, factor, rig->comm, rig->seat.stream);
}

/* The last element of an arena, where no workload's buffer reaches. */
static char *spare(const struct rig *rig, cf_dtype dtype)
{
    return rig->arena[1] + rig->arena_bytes - cf_dtype_size(dtype);
}

static void write_factor(const struct rig *rig, const struct cf_data *data)
{
    uint64_t bits = cf_reference_factor(data, rig->rank);

    cf_seat_write(&rig->seat, spare(rig, data->dtype), &bits, cf_dtype_size(data->dtype));
}

/* The factor lies where the buffers do, but on rank 1 in a variable that changes after the call. */
void gpu_factors(struct rig *rig)
{
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++) {
        struct cf_workload workload = reducing(rig, premul(dtype, dtype % 4 ? FEW : MANY), dtype);
        volatile uint64_t bits = cf_reference_factor(&workload.data, rig->rank);
        cf_factor factor = CF_FACTOR(spare(rig, dtype), rig_memory);

        if (rig->rank == 1)
            factor = (cf_factor)CF_FACTOR((void *)&bits, CF_MEMORY_HOST);
        rig_place(rig, &workload, apart);
        rig_prepare(rig, &workload);
        write_factor(rig, &workload.data);
        if (rig->rank == 0)
            cf_sleep(2e-3);
        OK(rig, call_with(rig, &workload, &factor));
        bits = 0;
        OK(rig, cf_comm_sync(rig->comm));
        rig_verify(rig, &workload);
    }
}

void factors_in_graphs(struct rig *rig)
{
    struct cf_workload workload = premul(CF_F32, MANY);
    cf_factor factor = CF_FACTOR(spare(rig, CF_F32), CF_MEMORY_GPU);
    CUgraphExec graph;

    rig_place(rig, &workload, apart);
    CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(rig, call_with(rig, &workload, &factor));
    graph = cf_cuda_end_capture(rig->seat.stream);
    rig_barrier(rig);
    for (int launch = 0; launch < 3; launch++) {
        /* This changes the factors too. */
        workload.data.any_order = launch % 2;
        rig_prepare(rig, &workload);
        write_factor(rig, &workload.data);
        CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
        OK(rig, cf_comm_sync(rig->comm));
        rig_verify(rig, &workload);
    }
    CF_CUDA(cf_cuda.free_replay(graph));
}

/* The error of a call that has returned `status`, whether it blocks or not. */
static cf_status finish(const struct rig *rig, cf_status status)
{
    return rig_memory == CF_MEMORY_HOST ? status : cf_comm_sync(rig->comm);
}

/* Rank 1 has `status` from a call of its own, and the others make the good one. */
static void expect_failure(struct rig *rig, struct cf_workload *good, cf_status status,
                           cf_status wanted, const char *text)
{
    if (rig->rank != 1)
        status = cf_workload_call(good, rig->comm, rig->seat.stream);
    status = finish(rig, status);
    EXPECT(rig, status, wanted, "rank 1 (");
    EXPECT(rig, status, wanted, text);
    rig_verify_no_output(rig, good);
}

static void expect_refusal(struct rig *rig, struct cf_workload *good, const cf_factor *bad,
                           const char *text)
{
    expect_failure(rig, good, rig->rank == 1 ? call_with(rig, good, bad) : CF_OK, CF_ERROR_REFUSED,
                   text);
}

static void expect_without_factor(struct rig *rig, struct cf_workload *good, cf_redop redop,
                                  cf_status wanted, const char *text)
{
    cf_status status = CF_OK;

    if (rig->rank == 1)
        status = cf_allreduce(rig->comm, good->send, good->recv, good->count, CF_F32, redop,
                              rig_memory, rig->seat.stream);
    expect_failure(rig, good, status, wanted, text);
}

void bad_factors(struct rig *rig)
{
    struct cf_workload good = premul(CF_F32, FEW);
    float one = 1;

    rig_place(rig, &good, apart);
    rig_prepare(rig, &good);
    expect_refusal(rig, &good, NULL, "the factor is NULL");
    expect_refusal(rig, &good, &(cf_factor)CF_FACTOR(NULL, CF_MEMORY_HOST), "value is NULL");
    expect_refusal(rig, &good, &(cf_factor){0, &one, CF_MEMORY_HOST}, "sizeof(cf_factor)");
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the fault */
    expect_refusal(rig, &good, &(cf_factor)CF_FACTOR(&one, (cf_memory)7), "no cf_memory");
    if (rig_memory == CF_MEMORY_HOST) {
        expect_refusal(rig, &good, &(cf_factor)CF_FACTOR(&one, CF_MEMORY_GPU),
                       "needs its factor in host memory");
    } else {
        expect_refusal(rig, &good, &(cf_factor)CF_FACTOR(good.send + 2, CF_MEMORY_GPU),
                       "is not aligned for f32");
        expect_refusal(rig, &good,
                       &(cf_factor)CF_FACTOR(good.recv + (FEW - 1) * sizeof one, CF_MEMORY_GPU),
                       "lies in recv");
    }
    expect_without_factor(rig, &good, CF_PREMUL_SUM, CF_ERROR_REFUSED, "needs a factor");
    expect_without_factor(rig, &good, CF_SUM, CF_ERROR_MISMATCH, "reduction premul");
    rig_run(rig, good, apart);
}
