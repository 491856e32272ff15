#include "tools/bench/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define SIZE_LIMIT (UINT64_C(1) << 48)

static const char usage[] =
    "  OP               allreduce, scatter or gather\n"
    "  --ranks N        local ranks to start, 1 to 1024, spread over the GPUs (1)\n"
    "  --threads        make them threads, not processes\n"
    "  --memory gpu     where the buffers are\n"
    "  --min SIZE       the first size in bytes, with K, M or G (8)\n"
    "  --max SIZE       the last (256M); for scatter and gather, sizes are the root's total\n"
    "  --factor N       from one size to the next (2)\n"
    "  --type TYPE      i8, u8, i32, u32, i64, u64, f16, bf16, f32 or f64 (f32)\n"
    "  --reduction OP   sum, prod, min, max or avg (sum)\n"
    "  --root RANK      for scatter and gather (0)\n"
    "  --graph          launch the calls from a CUDA graph\n"
    "  --registered     register the buffers, for zero-copy\n"
    "  --json           print the results as JSON\n";

static const struct option flags[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"threads", no_argument, NULL, 't'},
    {"memory", required_argument, NULL, 'm'},
    {"min", required_argument, NULL, 'b'},
    {"max", required_argument, NULL, 'e'},
    {"factor", required_argument, NULL, 'f'},
    {"type", required_argument, NULL, 'd'},
    {"reduction", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"graph", no_argument, NULL, 'g'},
    {"registered", no_argument, NULL, 'R'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {NULL, 0, NULL, 0},
};

struct range {
    uint64_t min; /* 0 until given */
    uint64_t max;
    uint64_t factor;
};

static _Noreturn CF_PRINTF(1, 2) void reject(const char *format, ...)
{
    va_list arguments;

    fputs("error: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nSee %s --help.\n", program_invocation_short_name);
    exit(2);
}

static int number(const char *flag, int least, int most)
{
    uint64_t value;

    if (!cf_text_to_number(optarg, &value) || value < (uint64_t)least || value > (uint64_t)most)
        reject("%s is \"%s\": expected a number from %d to %d", flag, optarg, least, most);
    return (int)value;
}

static uint64_t size(const char *flag)
{
    uint64_t bytes;

    if (!cf_text_to_bytes(optarg, &bytes) || bytes == 0 || bytes > SIZE_LIMIT)
        reject("%s is \"%s\": expected a size above zero, such as 8, 64K or 256M", flag, optarg);
    return bytes;
}

/* The value whose name(value) is `text`; name gives NULL past the last. */
static int choice(const char *what, const char *text, const char *(*name)(int))
{
    char names[256] = "";

    for (int value = 0; name(value); value++) {
        if (strcasecmp(text, name(value)) == 0)
            return value;
        cf_text_append(names, sizeof names, " %s", name(value));
    }
    reject("%s is \"%s\": expected one of%s", what, text, names);
}

static const char *collective_name(int value)
{
    return value < CF_COLLECTIVES ? cf_collective_names[value] : NULL;
}

static const char *dtype_name(int value)
{
    return cf_dtype_name((cf_dtype)value);
}

static const char *redop_name(int value)
{
    return cf_redop_name((cf_redop)value);
}

static void take_memory(void)
{
    if (strcasecmp(optarg, "host") == 0)
        cf_die("this version has collectives on GPU memory only: use --memory gpu");
    if (strcasecmp(optarg, "gpu") != 0)
        reject("--memory is \"%s\": expected host or gpu", optarg);
}

static void take_flag(int flag, struct cf_bench_options *options, struct range *range)
{
    switch (flag) {
    case 'n':
        options->ranks = number("--ranks", 1, CF_TEAM_MAX);
        break;
    case 'm':
        take_memory();
        break;
    case 'b':
        range->min = size("--min");
        break;
    case 'e':
        range->max = size("--max");
        break;
    case 'f':
        range->factor = (uint64_t)number("--factor", 2, 1 << 15);
        break;
    case 'd':
        options->workload.data.dtype = (cf_dtype)choice("--type", optarg, dtype_name);
        break;
    case 'o':
        options->workload.redop = (cf_redop)choice("--reduction", optarg, redop_name);
        break;
    case 'r':
        options->workload.root = number("--root", 0, CF_TEAM_MAX - 1);
        break;
    default:
        options->threads |= flag == 't';
        options->graph |= flag == 'g';
        options->registered |= flag == 'R';
        options->json |= flag == 'j';
    }
}

size_t cf_bench_bytes(const struct cf_bench_options *options, size_t count)
{
    size_t parts = options->workload.collective == CF_ALLREDUCE ? 1 : (size_t)options->ranks;

    return parts * count * cf_dtype_size(options->workload.data.dtype);
}

size_t cf_bench_capacity(const struct cf_bench_options *options)
{
    return cf_bench_bytes(options, options->counts[options->size_count - 1]);
}

/* Sizes round down to whole elements on every rank, but never to none. */
static void list_counts(struct cf_bench_options *options, struct range range)
{
    size_t unit = cf_bench_bytes(options, 1);

    if (range.max == 0)
        range.max = range.min > 256 << 20 ? range.min : 256 << 20;
    if (range.min == 0)
        range.min = range.max < 8 ? range.max : 8;
    if (range.min > range.max)
        reject("--min is above --max: swap them");
    for (uint64_t bytes = range.min; bytes <= range.max; bytes *= range.factor) {
        size_t count = bytes < unit ? 1 : bytes / unit;

        if (options->size_count == 0 || options->counts[options->size_count - 1] != count)
            options->counts[options->size_count++] = count;
    }
}

void cf_bench_parse(int argc, char **argv, const char *about, struct cf_bench_options *options)
{
    struct range range = {.factor = 2};
    int flag;

    *options = (struct cf_bench_options){.workload.data.dtype = CF_F32, .ranks = 1};
    while ((flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1) {
        if (flag == 'h')
            printf("usage: %s OP [FLAGS]\n\n%s\n\n%s", program_invocation_short_name, about, usage);
        if (flag == 'v')
            printf("%s %s\n", program_invocation_short_name, cf_version());
        if (flag == 'h' || flag == 'v')
            exit(0);
        if (flag == '?' || flag == ':')
            reject("\"%s\" %s", argv[optind - 1], flag == '?' ? "is not a flag" : "needs a value");
        take_flag(flag, options, &range);
    }
    if (optind == argc)
        reject("name an op: allreduce, scatter or gather");
    if (optind + 1 < argc)
        reject("\"%s\" is one argument too many: name one op", argv[optind + 1]);
    options->workload.collective = (enum cf_collective)choice("OP", argv[optind], collective_name);
    if (options->workload.root >= options->ranks)
        reject("--root is %d, but the ranks are 0 to %d", options->workload.root,
               options->ranks - 1);
    list_counts(options, range);
}
