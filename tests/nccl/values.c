/* That each call, type and reduction means what it does in NCCL. */
#include <stdlib.h>
#include <string.h>

#include "tests/nccl/crew.h"
#include "tests/runtime/fake_cuda.h"

#define ROOT 1

/* Waits, checks the first `count` elements of each rank `r` and the one after, and starts afresh.
 */
#define OUTPUTS(count, wanted)                                                                     \
    do {                                                                                           \
        crew_finish();                                                                             \
        EACH_RANK (r) {                                                                            \
            OK(crew_async_error(crew[r].comm));                                                    \
            VALUES(crew[r].recv, (count) + 1, i < (size_t)(count) ? (wanted) : UNTOUCHED);         \
        }                                                                                          \
        crew_reset_buffers();                                                                      \
    } while (0)

/* Makes a collective plainly, and then with a config. The last arguments follow the type. */
#define BOTH(name, send, recv, count, wanted, ...)                                                 \
    do {                                                                                           \
        ALL(name(send, recv, COUNT, ncclInt32, __VA_ARGS__));                                      \
        OUTPUTS(count, wanted);                                                                    \
        ALL(name##Config(send, recv, COUNT, ncclInt32, __VA_ARGS__, r ? &config : NULL));          \
        OUTPUTS(count, wanted);                                                                    \
    } while (0)

static const ncclCollConfig_t config = {.size = sizeof config, .magic = NCCL_API_MAGIC};

static void reductions(void)
{
    BOTH(ncclAllReduce, m->send, m->recv, COUNT, sum_of_inputs(i), ncclSum, m->comm, m->stream);
    BOTH(ncclReduce, m->send, r == ROOT ? m->recv : NULL, r == ROOT ? COUNT : 0, sum_of_inputs(i),
         ncclSum, ROOT, m->comm, m->stream);
    BOTH(ncclReduceScatter, m->send, m->recv, COUNT, sum_of_inputs((size_t)r * COUNT + i), ncclSum,
         m->comm, m->stream);
}

static void copies(void)
{
    BOTH(ncclBroadcast, r == ROOT ? m->send : NULL, m->recv, COUNT, input(ROOT, i), ROOT, m->comm,
         m->stream);
    BOTH(ncclAllGather, m->send, m->recv, RANKS * COUNT, input((int)(i / COUNT), i % COUNT),
         m->comm, m->stream);
    BOTH(ncclGather, m->send, r == ROOT ? m->recv : NULL, r == ROOT ? RANKS * COUNT : 0,
         input((int)(i / COUNT), i % COUNT), ROOT, m->comm, m->stream);
    BOTH(ncclScatter, r == ROOT ? m->send : NULL, m->recv, COUNT,
         input(ROOT, (size_t)r * COUNT + i), ROOT, m->comm, m->stream);
    BOTH(ncclAlltoAll, m->send, m->recv, RANKS * COUNT,
         input((int)(i / COUNT), (size_t)r * COUNT + i % COUNT), m->comm, m->stream);

    memcpy(crew[ROOT].recv, crew[ROOT].send, COUNT * sizeof(int32_t));
    ALL(ncclBcast(m->recv, COUNT, ncclInt32, ROOT, m->comm, m->stream));
    OUTPUTS(COUNT, input(ROOT, i));
}

/* NCCL's own tests time these, and ignore what comes out. Empty calls have no buffers. */
static void odd_calls(void)
{
    ALL(ncclAlltoAll(m->recv, m->recv, COUNT, ncclInt32, m->comm, m->stream));
    OK(ncclGroupStart());
    ALL(ncclSend(m->recv, COUNT, ncclInt32, (r + 1) % RANKS, m->comm, m->stream));
    ALL(ncclRecv(m->recv, COUNT, ncclInt32, (r + RANKS - 1) % RANKS, m->comm, m->stream));
    OK(ncclGroupEnd());
    ALL(ncclAllReduce(NULL, NULL, 0, ncclInt32, ncclSum, m->comm, m->stream));
    ALL(ncclAlltoAll(NULL, NULL, 0, ncclInt32, m->comm, m->stream));
    OUTPUTS(COUNT, UNTOUCHED);
}

struct example {
    ncclDataType_t type;
    ncclRedOp_t op;
    size_t size;
    uint64_t inputs[RANKS];
    uint64_t output;
};

/* Each would come out otherwise in any other type of its size, or by another reduction. */
static void types_and_reductions(void)
{
    static const struct example examples[] = {
        {ncclInt8, ncclAvg, 1, {0xf7, 2, 1}, 0xfe},
        {ncclUint8, ncclAvg, 1, {0xf7, 2, 1}, 83},
        {ncclInt32, ncclMin, 4, {(uint32_t)-5, 2, 1}, (uint32_t)-5},
        {ncclUint32, ncclMax, 4, {0x80000005, 2, 1}, 0x80000005},
        {ncclInt64, ncclMax, 8, {(uint64_t)-5, 2, 1}, 2},
        {ncclUint64, ncclMin, 8, {(uint64_t)-5, 2, 1}, 1},
        {ncclInt32, ncclProd, 4, {2, 3, 5}, 30},
        /* 1 + 1 + 2 */
        {ncclFloat16, ncclSum, 2, {0x3c00, 0x3c00, 0x4000}, 0x4400},
        {ncclBfloat16, ncclSum, 2, {0x3f80, 0x3f80, 0x4000}, 0x4080},
        {ncclFloat32, ncclSum, 4, {0x3f800000, 0x3f800000, 0x40000000}, 0x40800000},
        {ncclFloat64, ncclSum, 8, {0x3ffULL << 52, 0x3ffULL << 52, 0x400ULL << 52}, 0x401ULL << 52},
        {ncclFloat8e4m3, ncclSum, 1, {0x38, 0x38, 0x40}, 0x48},
        {ncclFloat8e5m2, ncclSum, 1, {0x3c, 0x3c, 0x40}, 0x44},
    };

    for (const struct example *e = examples; e < examples + sizeof examples / sizeof *e; e++) {
        EACH_RANK (r) {
            memcpy(crew[r].send, &e->inputs[r], e->size);
            memset(crew[r].recv, 0, sizeof e->output);
        }
        ALL(ncclAllReduce(m->send, m->recv, 1, e->type, e->op, m->comm, m->stream));
        crew_finish();
        if (memcmp(crew[0].recv, &e->output, sizeof e->output) != 0)
            cf_die("type %d with reduction %d gives %#x", e->type, e->op, crew[0].recv[0]);
    }
}

static int32_t weighted(size_t i)
{
    return 2 * input(0, i) + 3 * input(1, i) + 4 * input(2, i);
}

/* The scalar and the reduction may both be gone before the group ends. */
static void host_factors(void)
{
    ncclRedOp_t ops[RANKS];
    ncclRedOp_t spare;
    int32_t scalar = 9;

    OK(ncclRedOpCreatePreMulSum(&spare, &scalar, ncclInt32, ncclScalarHostImmediate, crew[0].comm));
    ALL((scalar = r + 2,
         ncclRedOpCreatePreMulSum(&ops[r], &scalar, ncclInt32, ncclScalarHostImmediate, m->comm)));
    ALL(ncclReduceScatter(m->send, m->recv, COUNT, ncclInt32, ops[r], m->comm, m->stream));
    OUTPUTS(COUNT, weighted((size_t)r * COUNT + i));
    ALL(ncclReduce(m->send, m->recv, COUNT, ncclInt32, ops[r], ROOT, m->comm, m->stream));
    OUTPUTS(r == ROOT ? COUNT : 0, weighted(i));

    OK(ncclGroupStart());
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ops[r], m->comm, m->stream));
    ALL(ncclRedOpDestroy(ops[r], m->comm));
    OK(ncclRedOpCreatePreMulSum(&spare, &scalar, ncclInt32, ncclScalarHostImmediate, crew[0].comm));
    OK(ncclGroupEnd());
    OUTPUTS(COUNT, weighted(i));
    EXPECT(ncclRedOpDestroy(ops[1], crew[1].comm), ncclInvalidArgument, "is no reduction");
    EXPECT(ncclRedOpDestroy(ncclSum, crew[0].comm), ncclInvalidArgument, "is no reduction");
}

static void add_two(void *scalar)
{
    *(int32_t *)scalar += 2;
}

/* It is read when the call runs. */
static void device_factors(void)
{
    ncclRedOp_t ops[RANKS];

    EACH_RANK (r) {
        int32_t *scalar = &crew[r].send[ROOM - 1];

        *scalar = r;
        OK(ncclRedOpCreatePreMulSum(&ops[r], scalar, ncclInt32, ncclScalarDevice, crew[r].comm));
        crew_later(crew[r].stream, add_two, scalar);
    }
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ops[r], m->comm, m->stream));
    OUTPUTS(COUNT, weighted(i));
}

enum {
    WINDOW_COUNT = 1 << 20,
    WINDOW_BYTES = WINDOW_COUNT * sizeof(int32_t)
};

static void windows(void)
{
    void *memory[RANKS];
    ncclWindow_t handles[RANKS];
    void *found = NULL;

    EACH_RANK (r) {
        OK(ncclMemAlloc(&memory[r], WINDOW_BYTES));
        CF_CUDA(cf_cuda.set((CUdeviceptr)memory[r], r + 1, WINDOW_BYTES, crew[r].stream));
    }
    ALL(ncclCommWindowRegister(m->comm, memory[r], WINDOW_BYTES, &handles[r], 1));
    ALL(ncclAllReduce(memory[r], memory[r], WINDOW_COUNT, ncclInt32, ncclSum, m->comm, m->stream));
    crew_finish();
    EACH_RANK (r)
        CF_CUDA(cf_cuda.copy((CUdeviceptr)crew[r].recv,
                             (CUdeviceptr)((int32_t *)memory[r] + WINDOW_COUNT - COUNT),
                             COUNT * sizeof(int32_t), crew[r].stream));
    OUTPUTS(COUNT, 0x06060606);

    OK(ncclWinGetUserPtr(crew[1].comm, handles[1], &found));
    CHECK(found == memory[1]);
    EXPECT(ncclWinGetUserPtr(crew[0].comm, handles[1], &found), ncclInvalidArgument, "is not");
    /* PyTorch's order. */
    ALL(ncclCommFinalize(m->comm));
    EACH_RANK (r) {
        OK(ncclCommWindowDeregister(crew[r].comm, handles[r]));
        OK(ncclMemFree(memory[r]));
    }
    EXPECT(ncclCommWindowDeregister(crew[0].comm, handles[0]), ncclInvalidArgument, "no longer");
    EXPECT(ncclMemFree(memory[0]), ncclInvalidArgument, "from ncclMemAlloc");
}

static bool is_offered_to_peers(void *memory)
{
    const struct fake_launch *(*last_launch)(void);

    cf_cuda_load("fake_last_launch", (void *)&last_launch);
    OK(ncclAllReduce(memory, memory, WINDOW_COUNT, ncclInt32, ncclSum, crew[0].comm,
                     crew[0].stream));
    return last_launch()->launch.signature[CF_FIELD_RECV] != CF_PLACE_PRIVATE;
}

/* The stand-in runs none of the ops' own kernels, but shows what they are launched with. */
static void windows_lead_to_zero_copy(void)
{
    ncclComm_t comms[RANKS];
    void *memory[RANKS];
    ncclWindow_t handles[RANKS];
    void *hint = NULL;

    setenv("COLLFORGE_PEER_ACCESS", "on", 1);
    crew_join(comms);
    setenv("COLLFORGE_PEER_ACCESS", "off", 1);
    EACH_RANK (r) {
        crew[r].comm = comms[r];
        OK(ncclMemAlloc(&memory[r], WINDOW_BYTES));
    }
    OK(ncclCommRegister(comms[0], memory[0], WINDOW_BYTES, &hint));
    CHECK(hint && !is_offered_to_peers(memory[0]));
    OK(ncclCommDeregister(comms[0], hint));

    ALL(ncclCommWindowRegister(m->comm, memory[r], WINDOW_BYTES, &handles[r], 1));
    CHECK(is_offered_to_peers(memory[0]));
    OK(ncclCommWindowDeregister(comms[0], handles[0]));
    CHECK(!is_offered_to_peers(memory[0]));
    EACH_RANK (r)
        OK(ncclMemFree(memory[r]));
}

static void allocation_unwinds(void)
{
    struct fake_cuda *driver;
    void *memory;
    int failures = 0;

    cf_cuda_load("fake_cuda", (void *)&driver);
    for (int live = driver->live; driver->fail_in == 0; failures++) {
        driver->fail_in = failures + 1;
        if (ncclMemAlloc(&memory, 1) == ncclSuccess)
            OK(ncclMemFree(memory));
        else
            CHECK(!memory && strstr(ncclGetLastError(NULL), "cannot allocate GPU memory"));
        CHECK(driver->live == live);
    }
    driver->fail_in = 0;
    CHECK(failures > 4);
    EXPECT(ncclMemAlloc(&memory, SIZE_MAX), ncclUnhandledCudaError, "cannot allocate");
}

const struct scenario value_scenarios[] = {
    {"reductions", reductions, JOINED},
    {"copies", copies, JOINED},
    {"odd_calls", odd_calls, JOINED},
    {"types_and_reductions", types_and_reductions, JOINED},
    {"host_factors", host_factors, JOINED},
    {"device_factors", device_factors, JOINED},
    {"windows", windows, JOINED},
    {"windows_lead_to_zero_copy", windows_lead_to_zero_copy, NEEDS_STAND_IN},
    {"allocation_unwinds", allocation_unwinds, NEEDS_STAND_IN},
    {0},
};
