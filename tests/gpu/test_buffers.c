/* Where buffers lie: any alignment, any kind of memory, and registered on some ranks or all. */
#include <stdlib.h>
#include <string.h>

#include "runtime/communicator.h"
#include "tests/gpu/rig.h"

static const struct layout apart = {0};

/* Runs a large call and tells whether it left this rank's staging area alone, as zero-copy does. */
static bool stays_off_scratch(struct rig *rig, enum cf_collective collective)
{
    const struct cf_window *window = &rig->comm->window;
    char *staging =
        (char *)(uintptr_t)(window->base + (size_t)rig->rank * window->stride + sizeof(cf_scratch));
    size_t bytes = CF_STAGING_PIECES(rig->ranks) * rig->comm->limits.piece_max;
    unsigned char *copy = malloc(bytes);
    bool untouched = true;

    CHECK(copy, "out of memory");
    rig_barrier(rig);
    cf_seat_fill(&rig->seat, staging, 0x5a, bytes);
    CF_CUDA(cf_cuda.finish(rig->seat.stream));
    rig_barrier(rig);
    rig_run(rig, rig_workload(collective, LARGE, 0), apart);
    cf_seat_read(&rig->seat, copy, staging, bytes);
    for (size_t i = 0; i < bytes; i++)
        untouched &= copy[i] == 0x5a;
    free(copy);
    return cf_team_max(rig->seat.member, !untouched) == 0;
}

static void run_skews(struct rig *rig)
{
    static const cf_dtype dtypes[] = {CF_I8, CF_BF16, CF_F32, CF_F64};
    static const size_t counts[] = {3, SMALL, MEDIUM_BYTES / 6, LARGE};
    size_t rank = (size_t)rig->rank;
    size_t round = 0;

    for (size_t i = 0; i < CF_COUNT_OF(dtypes) * CF_COUNT_OF(counts); i++) {
        for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++) {
            struct cf_workload workload =
                rig_workload(collective, counts[i % 4], (int)i % rig->ranks);

            workload.data.dtype = dtypes[i / 4];
            for (int in_place = 0; in_place < 2; in_place++, round++)
                rig_run(rig, workload,
                        (struct layout){in_place, (rank + round) % 16,
                                        (3 * rank + 5 * round + 1) % 16});
        }
    }
}

/* Each start within a 16-byte word and in each word of a line, alike on all ranks, and each end. */
static void run_common_skews(struct rig *rig)
{
    for (size_t skew = 0; skew < 128; skew += 7) {
        struct cf_workload workload = rig_workload(CF_ALLREDUCE, LARGE + 2 * skew / 7, 0);

        workload.data.dtype = CF_U8;
        rig_run(rig, workload, (struct layout){skew % 3 == 0, skew % 2 ? skew : 0, skew});
    }
}

static void alignment(struct rig *rig)
{
    cf_region *regions[2];

    for (int registered = 0; registered < 2; registered++) {
        if (registered)
            rig_register(rig, true, regions);
        run_skews(rig);
        run_common_skews(rig);
    }
}

static void run_short_pipelines(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, 0, 0);

    workload.data.dtype = CF_U8;
    for (workload.count = 1; workload.count < 70; workload.count++)
        rig_run(rig, workload,
                (struct layout){workload.count % 2, workload.count % 5, workload.count * 3 % 16});
}

/* A setting can give the pipeline messages that are all head and tail. */
static void short_pipelines(struct rig *rig)
{
    cf_region *regions[2];

    for (size_t i = 0; i < rig->comm->modules.count; i++)
        memset(rig->comm->modules.items[i].switch_points, 0, 2 * sizeof(size_t));
    run_short_pipelines(rig);
    rig_register(rig, true, regions);
    run_short_pipelines(rig);
}

/* With nothing allocated around them, compute-sanitizer sees any stray read. */
static void exact_allocations(struct rig *rig)
{
    static const size_t counts[] = {SMALL, MEDIUM_BYTES, LARGE};

    for (size_t i = 0; i < CF_COUNT_OF(counts) * CF_COLLECTIVES; i++) {
        struct cf_workload workload =
            rig_workload(i % CF_COLLECTIVES, counts[i / CF_COLLECTIVES], 0);
        size_t skew = (size_t)rig->rank + 1;
        char *send;
        char *recv;

        workload.data.dtype = CF_U8;
        send =
            cf_seat_alloc(&rig->seat, skew + cf_workload_send_bytes(&workload, rig->seat.member));
        recv =
            cf_seat_alloc(&rig->seat, skew + cf_workload_recv_bytes(&workload, rig->seat.member));
        workload.send = send + skew;
        workload.recv = recv + skew;
        cf_workload_load(&workload, &rig->seat);
        rig_barrier(rig);
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        CHECK(cf_workload_output_is_right(&workload, &rig->seat), "%s", cf_failure());
        rig_barrier(rig);
        cf_seat_free(&rig->seat, send);
        cf_seat_free(&rig->seat, recv);
    }
}

static void registration(struct rig *rig)
{
    cf_region *some[2];
    cf_region *all[2];

    for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++)
        CHECK(!stays_off_scratch(rig, collective), "plain buffers are staged");

    rig_register(rig, rig->rank != 1, some);
    CHECK(cf_region_is_shared(some[0]) == (rig->rank != 1), "rank %d", rig->rank);
    CHECK(!stays_off_scratch(rig, CF_ALLREDUCE), "one rank's buffers are not registered");
    CHECK(stays_off_scratch(rig, CF_SCATTER), "only the root's buffer need be registered");
    rig_run_each(rig, apart);
    for (enum cf_collective collective = CF_SCATTER; collective <= CF_REDUCE; collective++)
        rig_run(rig, rig_workload(collective, LARGE, 1), apart);

    rig_register(rig, true, all);
    for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++)
        CHECK(stays_off_scratch(rig, collective), "registered buffers are zero-copy");

    /* Alone, while the others stand at a barrier: it waits for none of them. */
    if (rig->rank == 0)
        OK(rig, cf_comm_deregister(rig->comm, some[0]));
    CHECK(!stays_off_scratch(rig, CF_ALLREDUCE), "the ranks' registrations differ");
    if (rig->rank != 0)
        OK(rig, cf_comm_deregister(rig->comm, some[0]));
    CHECK(stays_off_scratch(rig, CF_ALLREDUCE), "they are equal again");
    EXPECT(rig, cf_comm_deregister(rig->comm, some[0]), CF_ERROR_ARGUMENT, "no longer");

    EXPECT(rig,
           cf_comm_register(rig->comm, rig->arena[0], rig->arena_bytes + (rig->rank == 1), some),
           CF_ERROR_ARGUMENT, "rank 1");
    CHECK(stays_off_scratch(rig, CF_ALLREDUCE), "a failed registration changes nothing");
}

static char *map_memory(const struct rig *rig, CUmemAllocationHandleType sharing, size_t pieces)
{
    PFN_cuMemCreate_v10020 create;
    PFN_cuMemAddressReserve_v10020 reserve;
    PFN_cuMemMap_v10020 map;
    PFN_cuMemSetAccess_v10020 set_access;
    CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cf_comm_device(rig->comm)};
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = sharing, .location = gpu};
    CUmemAccessDesc access = {gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t size = rig->arena_bytes / pieces;
    CUdeviceptr base;

    cf_cuda_load("cuMemCreate", (void *)&create);
    cf_cuda_load("cuMemAddressReserve", (void *)&reserve);
    cf_cuda_load("cuMemMap", (void *)&map);
    cf_cuda_load("cuMemSetAccess", (void *)&set_access);
    CF_CUDA(reserve(&base, rig->arena_bytes, 0, 0, 0));
    for (size_t i = 0; i < pieces; i++) {
        CUmemGenericAllocationHandle handle;

        CF_CUDA(create(&handle, size, &properties, 0));
        CF_CUDA(map(base + i * size, size, 0, handle, 0));
    }
    CF_CUDA(set_access(base, rig->arena_bytes, &access, 1));
    return (char *)(uintptr_t)base;
}

enum kind {
    MAPPED_SHAREABLE,
    MAPPED_PRIVATE,
    MAPPED_IN_PIECES,
    POOL,
    MANAGED,
    PINNED_HOST,
    KINDS
};

static char *allocate(const struct rig *rig, enum kind kind)
{
    PFN_cuMemAllocAsync_v11020 alloc_pooled;
    PFN_cuMemAllocManaged_v6000 alloc_managed;
    CUdeviceptr buffer = 0;
    void *host = NULL;

    cf_cuda_load("cuMemAllocAsync", (void *)&alloc_pooled);
    cf_cuda_load("cuMemAllocManaged", (void *)&alloc_managed);
    if (kind == MAPPED_PRIVATE)
        return map_memory(rig, CU_MEM_HANDLE_TYPE_NONE, 1);
    if (kind == MAPPED_SHAREABLE || kind == MAPPED_IN_PIECES)
        return map_memory(rig, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                          kind == MAPPED_IN_PIECES ? rig->arena_bytes >> 21 : 1);
    if (kind == POOL)
        CF_CUDA(alloc_pooled(&buffer, rig->arena_bytes, rig->seat.stream));
    else if (kind == MANAGED)
        CF_CUDA(alloc_managed(&buffer, rig->arena_bytes, CU_MEM_ATTACH_GLOBAL));
    else
        CF_CUDA(cf_cuda.alloc_pinned(&host, rig->arena_bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    CF_CUDA(cf_cuda.finish(rig->seat.stream));
    return host ? host : (char *)(uintptr_t)buffer;
}

static void kinds(struct rig *rig)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        bool shareable =
            kind == MAPPED_SHAREABLE || rig->comm->context_ranks == (unsigned)rig->ranks;
        cf_region *regions[2];

        rig_barrier(rig);
        rig->arena[0] = allocate(rig, kind);
        rig->arena[1] = allocate(rig, kind);
        rig_barrier(rig);
        rig_run_each(rig, apart);
        rig_register(rig, true, regions);
        CHECK(cf_region_is_shared(regions[0]) == shareable, "kind %d", kind);
        CHECK(stays_off_scratch(rig, CF_ALLREDUCE) == shareable, "kind %d", kind);
        rig_run_each(rig, apart);
        OK(rig, cf_comm_deregister(rig->comm, regions[0]));
        OK(rig, cf_comm_deregister(rig->comm, regions[1]));
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"alignment", alignment, 2, THREADS, 0, NULL},
        {"alignment", alignment, 5, THREADS, 0, NULL},
        {"short_pipelines", short_pipelines, 3, THREADS, 0, NULL},
        {"exact_allocations", exact_allocations, 3, PROCESSES, 0, NULL},
        {"registration", registration, 3, THREADS, 0, NULL},
        {"registration", registration, 3, PROCESSES, 0, NULL},
        {"kinds", kinds, 2, THREADS, 16 << 20, NULL},
        {"kinds", kinds, 2, PROCESSES, 16 << 20, NULL},
    };

    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
