/* collforge-vs-nccl: ranks that time both libraries with the same code, as against.py asks. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "bench/nccl/nccl.h"
#include "bench/nccl/probe.h"

static const char usage[] =
    "usage: collforge-vs-nccl RANKS LARGEST_SIZE\n\n"
    "The ranks of bench/nccl/against.py. They answer each line of input with one of JSON:\n"
    "  open collforge | open nccl LEAST_BLOCKS MOST_BLOCKS\n"
    "  time CASE eager|graph NANOSECONDS_TO_BEAT\n"
    "  grid CASE\n"
    "  memory\n"
    "  close\n"
    "A CASE is OP TYPE plain|registered BYTES OFFSET_IN_ELEMENTS.\n";

enum {
    MIB = 1 << 20,
    PAGE = 2 * MIB, /* the GPU's, so that a buffer takes just what it asks for */
    PATIENCE_S = 5
};

struct session {
    struct cf_seat seat;
    size_t capacity;
    char *words;                   /* the rest of the request */
    struct cf_contender contender; /* with no state while none is open */
    char *buffers[2][2];           /* plain and registered; send and recv */
    double other_bytes;            /* of the GPU's memory, what is not the open library's */
};

CF_PRINTF(2, 3) static void answer(const struct session *session, const char *format, ...)
{
    va_list arguments;

    if (session->seat.member->rank != 0)
        return;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    fflush(stdout);
}

static _Noreturn void refuse(const struct session *session)
{
    cf_team_die(session->seat.member, "the request is wrong or out of turn: see --help");
}

/* Takes the next word if it is this one. */
static bool takes(struct session *session, const char *word)
{
    const char *next = session->words;

    if (!next || strcspn(next, " ") != strlen(word) || strncmp(next, word, strlen(word)) != 0)
        return false;
    strsep(&session->words, " ");
    return true;
}

static bool takes_second(struct session *session, const char *first, const char *second)
{
    if (takes(session, second))
        return true;
    if (!takes(session, first))
        refuse(session);
    return false;
}

static size_t take_number(struct session *session, uint64_t most)
{
    uint64_t number;

    if (!session->words || !cf_text_to_bytes(strsep(&session->words, " "), &number) ||
        number > most)
        refuse(session);
    return number;
}

static int ranks_per_gpu(const struct cf_seat *seat)
{
    return (seat->member->ranks + seat->gpus - 1) / seat->gpus;
}

static void choose_buffers(struct session *session, bool registered, size_t offset)
{
    struct cf_contender *contender = &session->contender;
    char **pair = session->buffers[registered];

    for (int i = 0; i < 2 && !pair[i]; i++) {
        pair[i] = contender->new_buffer(contender, session->capacity, registered);
        session->other_bytes += (double)session->capacity * ranks_per_gpu(&session->seat);
    }
    contender->send = pair[0] + offset;
    contender->recv = pair[1] + offset;
}

static struct cf_workload take_case(struct session *session)
{
    struct cf_workload load = {.data.any_order = true, .redop = CF_SUM};
    size_t element, bytes, offset;
    bool registered;

    while (!takes(session, cf_collective_names[load.collective]))
        if (++load.collective == CF_COLLECTIVES)
            refuse(session);
    while (!takes(session, cf_dtype_name(load.data.dtype)))
        if (++load.data.dtype > CF_F64)
            refuse(session);
    element = cf_dtype_size(load.data.dtype);
    registered = takes_second(session, "plain", "registered");
    bytes = take_number(session, session->capacity);
    offset = take_number(session, (session->capacity - bytes) / element);
    choose_buffers(session, registered, offset * element);
    load.count = bytes / element;
    if (cf_collective_has_parts(load.collective))
        load.count /= (size_t)session->seat.member->ranks;
    return load;
}

static double library_mib(const struct session *session)
{
    const struct cf_seat *seat = &session->seat;

    return (cf_probe_used_bytes(seat) - session->other_bytes) / ranks_per_gpu(seat) / MIB;
}

/* A library may put off connecting, and loading its code, until then. */
static double time_first_call(const struct cf_contender *contender)
{
    const struct cf_seat *seat = contender->seat;
    const struct cf_workload workload = {
        .data.dtype = CF_F32, .count = 2, .send = contender->send, .recv = contender->recv};
    double start;

    cf_team_barrier(seat->member);
    start = cf_now();
    contender->call(contender->state, &workload, seat->stream);
    cf_seat_finish(seat);
    contender->check(contender->state);
    return cf_team_max(seat->member, cf_now() - start);
}

static void open_library(struct session *session)
{
    const struct cf_seat *seat = &session->seat;
    bool is_nccl = takes_second(session, "collforge", "nccl");
    int least = is_nccl ? (int)take_number(session, 1024) : 0;
    int most = is_nccl ? (int)take_number(session, 1024) : 0;
    double start, init_s, first_s, mib;

    session->other_bytes = cf_probe_used_bytes(seat);
    start = cf_now();
    if (is_nccl)
        cf_nccl_join(&session->contender, seat, least, most);
    else
        cf_contender_join(&session->contender, seat);
    init_s = cf_team_max(seat->member, cf_now() - start);
    memset((void *)session->buffers, 0, sizeof session->buffers);
    choose_buffers(session, false, 0);
    first_s = time_first_call(&session->contender);
    mib = library_mib(session);
    answer(session, "{\"init_ms\": %.3f, \"first_call_ms\": %.3f, \"mib\": %.1f}\n", init_s * 1e3,
           first_s * 1e3, mib);
}

static void time_case(struct session *session)
{
    struct cf_workload workload = take_case(session);
    struct cf_method method = {.least_samples = 3, .sampling_s = 0.1, .patience_s = PATIENCE_S};

    method.graph = takes_second(session, "eager", "graph");
    method.to_beat_us = (double)take_number(session, UINT64_MAX) / 1e3;
    answer(session, "{\"us\": %.3f}\n", cf_measure_by(&method, &session->contender, workload));
}

static void serve(struct session *session)
{
    bool opens = takes(session, "open");

    if (opens == (session->contender.state != NULL))
        refuse(session);
    if (opens) {
        open_library(session);
    } else if (takes(session, "time")) {
        time_case(session);
    } else if (takes(session, "grid")) {
        struct cf_grid grid = cf_probe_grid(&session->contender, take_case(session));

        answer(session, "{\"blocks\": %d, \"total\": %d, \"resident\": %d}\n", grid.blocks,
               grid.total, grid.resident);
    } else if (takes_second(session, "close", "memory")) {
        answer(session, "{\"mib\": %.1f}\n", library_mib(session));
    } else {
        session->contender.close(&session->contender);
        session->contender.state = NULL;
        answer(session, "{}\n");
    }
}

static void answer_text(const struct session *session, const char *name, const char *text)
{
    char escaped[CF_JSON_CHARACTER_MAX];

    answer(session, "\"%s\": \"", name);
    while (*text) {
        text += cf_json_escape(text, escaped);
        answer(session, "%s", escaped);
    }
    answer(session, "\", ");
}

static void greet(const struct session *session, size_t largest)
{
    int nccl = cf_nccl_load(&session->seat);
    double rate = cf_probe_copy_rate(&session->seat, largest);
    Dl_info library = {0};

    dladdr(cf_version(), &library);
    answer(session, "{");
    answer_text(session, "gpu", session->seat.gpu_name);
    answer_text(session, "collforge", cf_version());
    answer_text(session, "path", library.dli_fname ? library.dli_fname : "");
    answer(session, "\"gpus\": %d, \"nccl\": %d, \"copy_gb_s\": %.1f}\n", session->seat.gpus, nccl,
           rate);
}

static int run_rank(const struct cf_member *member, void *context)
{
    size_t largest = *(const uint64_t *)context;
    struct session session = {.capacity = cf_round_up(largest + 1, PAGE)};
    char line[CF_TEAM_MESSAGE_MAX] = "";

    cf_seat_take(&session.seat, member, CF_MEMORY_GPU);
    cf_probe_load();
    greet(&session, largest);
    for (;;) {
        if (member->rank == 0 && !fgets(line, sizeof line, stdin))
            line[0] = '\0';
        cf_team_broadcast(member, line, sizeof line);
        if (!*line)
            break;
        line[strcspn(line, "\n")] = '\0';
        session.words = line;
        serve(&session);
    }
    if (session.contender.state)
        session.contender.close(&session.contender);
    cf_seat_leave(&session.seat);
    return 0;
}

int main(int argc, char **argv)
{
    bool helps = argc == 2 && strcmp(argv[1], "--help") == 0;
    uint64_t ranks, largest;

    if (argc != 3 || !cf_text_to_number(argv[1], &ranks) || ranks > CF_TEAM_MAX ||
        !cf_text_to_bytes(argv[2], &largest) || largest == 0) {
        fputs(usage, helps ? stdout : stderr);
        return helps ? 0 : 2;
    }
    return cf_team_run((int)ranks, false, run_rank, &largest);
}
