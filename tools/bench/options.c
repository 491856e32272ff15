#include "tools/bench/options.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define SIZE_LIMIT (UINT64_C(1) << 48)

static const char usage[] =
    "  OP               allreduce, scatter or gather\n"
    "  --ranks N        local ranks to start, 1 to 1024; without it, join the launcher's job\n"
    "  --threads        make them threads, not processes\n"
    "  --nodes M        deal them over M pretend nodes\n"
    "  --memory KIND    where the buffers are: host or gpu (gpu if there is one)\n"
    "  --min SIZE       the first size in bytes, with K, M or G (8)\n"
    "  --max SIZE       the last (256M, or less for many ranks on host memory); for scatter\n"
    "                   and gather, sizes are the root's total\n"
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
    {"nodes", required_argument, NULL, 'N'},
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

void cf_bench_reject(const char *format, ...)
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
        cf_bench_reject("%s is \"%s\": expected a number from %d to %d", flag, optarg, least, most);
    return (int)value;
}

static uint64_t size(const char *flag)
{
    uint64_t bytes;

    if (!cf_text_to_bytes(optarg, &bytes) || bytes == 0 || bytes > SIZE_LIMIT)
        cf_bench_reject("%s is \"%s\": expected a size above zero, such as 8, 64K or 256M", flag,
                        optarg);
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
    cf_bench_reject("%s is \"%s\": expected one of%s", what, text, names);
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

static const char *memory_name(int value)
{
    return value == 0 ? "host" : value == 1 ? "gpu" : NULL;
}

static void take_flag(int flag, struct cf_bench_options *options)
{
    switch (flag) {
    case 'n':
        options->ranks = number("--ranks", 1, CF_TEAM_MAX);
        break;
    case 'N':
        options->nodes = number("--nodes", 1, CF_TEAM_MAX);
        break;
    case 'm':
        options->workload.memory =
            choice("--memory", optarg, memory_name) ? CF_MEMORY_GPU : CF_MEMORY_HOST;
        break;
    case 'b':
        options->min = size("--min");
        break;
    case 'e':
        options->max = size("--max");
        break;
    case 'f':
        options->factor = (uint64_t)number("--factor", 2, 1 << 15);
        break;
    case 'd':
        options->workload.data.dtype = (cf_dtype)choice("--type", optarg, dtype_name);
        break;
    case 'o':
        options->workload.redop = (cf_redop)choice("--reduction", optarg, redop_name);
        break;
    case 'r':
        options->workload.root = number("--root", 0, INT_MAX);
        break;
    default:
        options->threads |= flag == 't';
        options->graph |= flag == 'g';
        options->registered |= flag == 'R';
        options->json |= flag == 'j';
    }
}

void cf_bench_check_root(const struct cf_bench_options *options)
{
    if (options->workload.root >= options->ranks)
        cf_bench_reject("--root is %d, but the ranks are 0 to %d", options->workload.root,
                        options->ranks - 1);
}

static void check_together(struct cf_bench_options *options)
{
    const char *for_gpu = options->graph ? "--graph" : options->registered ? "--registered" : NULL;

    if (options->max && options->min > options->max)
        cf_bench_reject("--min is above --max: swap them");
    if (options->ranks == 0 && (options->nodes || options->threads))
        cf_bench_reject("%s is for ranks that this program starts: add --ranks",
                        options->nodes ? "--nodes" : "--threads");
    if (options->nodes > options->ranks)
        cf_bench_reject("--nodes is %d and --ranks is %d: every node needs a rank", options->nodes,
                        options->ranks);
    if (for_gpu && options->workload.memory == CF_MEMORY_HOST)
        cf_bench_reject("%s is for GPU memory: leave it out, or use --memory gpu", for_gpu);
    if (for_gpu)
        options->workload.memory = CF_MEMORY_GPU;
    if (options->ranks > 0)
        cf_bench_check_root(options);
}

void cf_bench_parse(int argc, char **argv, const char *about, struct cf_bench_options *options)
{
    int flag;

    *options = (struct cf_bench_options){.workload.data.dtype = CF_F32, .factor = 2};
    while ((flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1) {
        if (flag == 'h')
            printf("usage: %s OP [FLAGS]\n\n%s\n\n%s", program_invocation_short_name, about, usage);
        if (flag == 'v')
            printf("%s %s\n", program_invocation_short_name, cf_version());
        if (flag == 'h' || flag == 'v')
            exit(0);
        if (flag == '?' || flag == ':')
            cf_bench_reject("\"%s\" %s", argv[optind - 1],
                            flag == '?' ? "is not a flag" : "needs a value");
        take_flag(flag, options);
    }
    if (optind == argc)
        cf_bench_reject("name an op: allreduce, scatter or gather");
    if (optind + 1 < argc)
        cf_bench_reject("\"%s\" is one argument too many: name one op", argv[optind + 1]);
    options->workload.collective = (enum cf_collective)choice("OP", argv[optind], collective_name);
    check_together(options);
}
