#include "tests/gpu/rig.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    POISON = 0xa5,
    SHARED_REFERENCE_FROM = 10000,
    SKIPPED = 77,
    TIMEOUT_S = 20
};

bool rig_may_lack_code;
cf_memory rig_memory = CF_MEMORY_GPU;

void rig_fail(const char *file, int line, const char *condition, const char *format, ...)
{
    char message[CF_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cf_die("%s:%d: expected %s: %s", file, line, condition, message);
}

void rig_expect(const struct rig *rig, cf_status status, cf_status wanted, const char *text,
                const char *file, int line)
{
    const char *message = status == CF_OK ? "" : cf_comm_error(rig->comm);

    if (status != wanted || !strstr(message, text))
        rig_fail(file, line, cf_status_string(wanted), "rank %d wanted \"%s\" and got %s: \"%s\"",
                 rig->rank, text, cf_status_string(status), message);
}

void rig_barrier(const struct rig *rig)
{
    cf_team_barrier(rig->seat.member);
}

void rig_rejoin(struct rig *rig, double timeout)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;

    cf_comm_destroy(rig->comm);
    config.timeout = timeout;
    config.device = rig_memory == CF_MEMORY_HOST ? CF_DEVICE_NONE : CF_DEVICE_AUTO;
    OK(rig, cf_team_join(rig->seat.member, &config, &rig->comm));
}

void rig_register(struct rig *rig, bool offer, cf_region *regions[2])
{
    for (int i = 0; i < 2; i++)
        OK(rig, cf_comm_register(rig->comm, offer ? rig->arena[i] : NULL,
                                 offer ? rig->arena_bytes : 0, &regions[i]));
}

struct cf_workload rig_workload(enum cf_collective collective, size_t count, int root)
{
    return (struct cf_workload){.collective = collective,
                                .data.dtype = CF_F32,
                                .count = count,
                                .root = root,
                                .memory = rig_memory};
}

void rig_place(const struct rig *rig, struct cf_workload *workload, struct layout layout)
{
    size_t size = cf_dtype_size(workload->data.dtype);
    size_t send_bytes = cf_workload_send_bytes(workload, rig->seat.member);
    size_t recv_bytes = cf_workload_recv_bytes(workload, rig->seat.member);
    size_t own_part = (size_t)rig->rank * workload->count * size;
    size_t send_at = RIG_GUARD + layout.send_skew * size;
    size_t recv_at = RIG_GUARD + layout.recv_skew * size;

    CHECK(send_at + send_bytes + RIG_GUARD <= rig->arena_bytes &&
              recv_at + recv_bytes + RIG_GUARD <= rig->arena_bytes,
          "%zu elements do not fit", workload->count);
    workload->memory = rig->seat.memory;
    workload->send = send_bytes ? rig->arena[0] + send_at : NULL;
    workload->recv = recv_bytes ? rig->arena[1] + recv_at : NULL;
    if (!layout.in_place || !send_bytes || !recv_bytes)
        return;
    if (send_bytes == recv_bytes)
        workload->send = workload->recv;
    else if (send_bytes > recv_bytes)
        workload->recv = workload->send + own_part;
    else
        workload->send = workload->recv + own_part;
}

struct span {
    char *start;
    size_t bytes;
};

static bool lies_in(const char *address, struct span span)
{
    return (uintptr_t)address - (uintptr_t)span.start < span.bytes;
}

/* The output, or the input where the output is a part of it. */
static struct span guarded(const struct rig *rig, const struct cf_workload *workload)
{
    struct span send = {workload->send, cf_workload_send_bytes(workload, rig->seat.member)};
    struct span recv = {workload->recv, cf_workload_recv_bytes(workload, rig->seat.member)};

    return send.bytes > recv.bytes && lies_in(recv.start, send) ? send : recv;
}

void rig_prepare(struct rig *rig, struct cf_workload *workload)
{
    struct span span = guarded(rig, workload);

    workload->data.seed = ++rig->seed;
    if (span.start)
        cf_seat_fill(&rig->seat, span.start - RIG_GUARD, POISON,
                     span.bytes + (size_t)2 * RIG_GUARD);
    cf_workload_load(workload, &rig->seat);
}

void rig_verify_untouched(const struct rig *rig, const char *buffer, size_t bytes)
{
    unsigned char *copy = malloc(bytes + 1);

    CHECK(copy, "out of memory");
    cf_seat_read(&rig->seat, copy, buffer, bytes);
    for (size_t i = 0; i < bytes; i++)
        CHECK(copy[i] == POISON, "rank %d: byte %zu at %p was written", rig->rank, i,
              (const void *)buffer);
    free(copy);
}

static void verify_the_rest(const struct rig *rig, const struct cf_workload *workload)
{
    struct span span = guarded(rig, workload);

    CHECK(cf_workload_input_is_intact(workload, &rig->seat), "%s", cf_failure());
    if (span.start) {
        rig_verify_untouched(rig, span.start - RIG_GUARD, RIG_GUARD);
        rig_verify_untouched(rig, span.start + span.bytes, RIG_GUARD);
    }
}

void rig_verify(const struct rig *rig, const struct cf_workload *workload)
{
    CHECK(cf_workload_output_is_right(workload, &rig->seat), "%s", cf_failure());
    verify_the_rest(rig, workload);
}

void rig_run(struct rig *rig, struct cf_workload workload, struct layout layout)
{
    rig_place(rig, &workload, layout);
    rig_prepare(rig, &workload);
    OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    OK(rig, cf_comm_sync(rig->comm));
    if (workload.count < SHARED_REFERENCE_FROM) {
        rig_verify(rig, &workload);
        return;
    }
    CHECK(cf_workload_find_wrong_rank(&workload, &rig->seat) != rig->rank, "%s", cf_failure());
    verify_the_rest(rig, &workload);
}

void rig_verify_no_output(const struct rig *rig, const struct cf_workload *workload)
{
    rig_verify_untouched(rig, workload->recv, cf_workload_recv_bytes(workload, rig->seat.member));
}

void rig_run_each(struct rig *rig, struct layout layout)
{
    for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++) {
        rig_run(rig, rig_workload(collective, SMALL, 0), layout);
        rig_run(rig, rig_workload(collective, LARGE, rig->ranks - 1), layout);
    }
}

CUgraphExec rig_capture(const struct rig *rig, const struct cf_workload *workloads, size_t count)
{
    /* The strictest mode: any allocation or wait inside a call would spoil the capture. */
    CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, rig->seat.member->threads
                                                        ? CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
                                                        : CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (size_t i = 0; i < count; i++)
        OK(rig, cf_workload_call(&workloads[i], rig->comm, rig->seat.stream));
    return cf_cuda_end_capture(rig->seat.stream);
}

/* Freeing could wait for a kernel that a scenario left stuck. A leak checker finds them here. */
static char *volatile kept[CF_TEAM_MAX][3];

static int run_rank(const struct cf_member *member, void *context)
{
    const struct scenario *scenario = context;
    struct rig rig = {.rank = member->rank, .ranks = member->ranks};

    cf_seat_take(&rig.seat, member, rig_memory);
    rig.arena_bytes = scenario->arena_bytes ? scenario->arena_bytes : RIG_ARENA;
    rig.arena[0] = cf_seat_alloc(&rig.seat, rig.arena_bytes);
    rig.arena[1] = cf_seat_alloc(&rig.seat, rig.arena_bytes);
    kept[rig.rank][0] = rig.arena[0];
    kept[rig.rank][1] = rig.arena[1];
    kept[rig.rank][2] = rig.seat.pinned;
    rig_rejoin(&rig, getenv("COLLFORGE_TIMEOUT") ? 0 : TIMEOUT_S);
    scenario->run(&rig);
    /* Freeing waits for the whole context, in which other ranks may still be at work. */
    rig_barrier(&rig);
    CHECK(cf_comm_destroy(rig.comm) == CF_OK, "%s", cf_last_error());
    return 0;
}

static int find_gpu(const struct cf_member *member, void *context)
{
    const char *obstacle = cf_cuda_open() > 0 ? NULL : cf_failure();
    cf_comm *comm = NULL;

    (void)context;
    if (!obstacle && rig_may_lack_code && cf_team_join(member, NULL, &comm) == CF_ERROR_NO_CODE)
        obstacle = cf_last_error();
    if (obstacle)
        printf("skipped: %s\n", obstacle);
    cf_comm_destroy(comm);
    return obstacle ? SKIPPED : 0;
}

static bool run_scenario(const struct scenario *scenario)
{
    const char *placement = getenv("CF_TEST_PLACEMENT");
    bool threads = placement ? strcmp(placement, "threads") == 0 : scenario->placement == THREADS;
    const char *letters = scenario->nodes ? scenario->nodes + (scenario->nodes[0] == '!') : NULL;
    int nodes[CF_TEAM_MAX];
    double start = cf_now();
    bool passed;

    for (int rank = 0; letters && rank < scenario->ranks; rank++)
        nodes[rank] = (unsigned char)letters[(size_t)rank % strlen(letters)];
    setenv("COLLFORGE_PEER_ACCESS", letters == scenario->nodes ? "on" : "off", 1);
    passed = cf_team_run_placed(scenario->ranks, threads, letters ? nodes : NULL, run_rank,
                                (void *)scenario) == 0;
    printf("%-4s %s, %d %s%s%s (%.1f s)\n", passed ? "ok" : "FAIL", scenario->name, scenario->ranks,
           threads ? "threads" : "processes", letters ? " on " : "", letters ? scenario->nodes : "",
           cf_now() - start);
    return passed;
}

static bool is_on_wanted_nodes(const struct scenario *scenario)
{
    const char *wanted = getenv("CF_TEST_NODES");

    return !wanted || strcmp(wanted, scenario->nodes ? scenario->nodes : "-") == 0;
}

int rig_main(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
    int status = rig_memory == CF_MEMORY_GPU ? cf_team_run(1, false, find_gpu, NULL) : 0;
    int passed = 0;
    int failed = 0;

    if (status != 0)
        return status;
    for (size_t i = 0; i < count; i++) {
        bool wanted = argc == 1;

        for (int argument = 1; argument < argc; argument++)
            wanted |= strcmp(argv[argument], scenarios[i].name) == 0;
        if (wanted && is_on_wanted_nodes(&scenarios[i]))
            ++*(run_scenario(&scenarios[i]) ? &passed : &failed);
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
