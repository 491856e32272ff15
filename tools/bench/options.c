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
    "  OP               allreduce, scatter, gather, broadcast, reduce, allgather or\n"
    "                   reduce_scatter\n"
    "  --ranks N        local ranks to start, 1 to 1024; without it, join the launcher's job\n"
    "  --threads        make them threads, not processes\n"
    "  --nodes M        deal them over M pretend nodes\n"
    "  --memory KIND    where the buffers are: host or gpu (gpu if there is one)\n"
    "  --min SIZE       the first size in bytes, with K, M or G (8)\n"
    "  --max SIZE       the last (256M, or less for many ranks on host memory); sizes are\n"
    "                   those of the op's longer buffer\n"
    "  --factor N       from one size to the next (2)\n"
    "  --sizes LIST     exactly these, as 65536,65540,1M, in place of those three flags\n"
    "  --offset N       start the buffers N elements past an aligned address (0)\n"
    "  --type TYPE      i8, u8, i32, u32, i64, u64, f16, bf16, f32, f64, f8e4m3 or f8e5m2 (f32)\n"
    "  --reduction OP   sum, prod, min, max, avg or premul (sum)\n"
    "  --root RANK      for scatter, gather, broadcast and reduce (0)\n"
    "  --graph          launch the calls from a CUDA graph\n"
    "  --registered     register the buffers, for zero-copy\n"
    "  --json           print the results as JSON\n"
    "  --tune           measure the switch points of OP, or with no OP of all, and print them\n"
    "                   as a setting\n";

static const struct option flags[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"threads", no_argument, NULL, 't'},
    {"nodes", required_argument, NULL, 'N'},
    {"memory", required_argument, NULL, 'm'},
    {"min", required_argument, NULL, 'b'},
    {"max", required_argument, NULL, 'e'},
    {"factor", required_argument, NULL, 'f'},
    {"sizes", required_argument, NULL, 's'},
    {"offset", required_argument, NULL, 'O'},
    {"tune", no_argument, NULL, 'T'},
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

static uint64_t size(const char *flag, const char *text)
{
    uint64_t bytes;

    if (!cf_text_to_bytes(text, &bytes) || bytes == 0 || bytes > SIZE_LIMIT)
        cf_bench_reject("%s is \"%s\": expected a size above zero, such as 8, 64K or 256M", flag,
                        text);
    return bytes;
}

static void list_sizes(char *list, struct cf_bench_options *options)
{
    while (list) {
        uint64_t bytes = size("a size of --sizes", strsep(&list, ","));
        size_t at = options->listed_count++;

        if (at == CF_BENCH_SIZES_MAX)
            cf_bench_reject("--sizes takes up to %d: split the run", CF_BENCH_SIZES_MAX);
        for (; at > 0 && options->listed[at - 1] > bytes; at--)
            options->listed[at] = options->listed[at - 1];
        options->listed[at] = bytes;
    }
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
        options->min = size("--min", optarg);
        break;
    case 'e':
        options->max = size("--max", optarg);
        break;
    case 'f':
        options->factor = (uint64_t)number("--factor", 2, 1 << 15);
        break;
    case 's':
        list_sizes(optarg, options);
        break;
    case 'O':
        options->offset = (size_t)number("--offset", 0, 1 << 16);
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
        options->tune |= flag == 'T';
        options->json |= flag == 'j';
    }
}

void cf_bench_check_root(const struct cf_bench_options *options)
{
    if (options->workload.root >= options->ranks)
        cf_bench_reject("--root is %d, but the ranks are 0 to %d", options->workload.root,
                        options->ranks - 1);
}

static void check_sizes(struct cf_bench_options *options)
{
    bool has_range = options->min || options->max || options->factor;

    if (options->tune && (has_range || options->listed_count || options->offset || options->json))
        cf_bench_reject("--tune chooses its sizes and prints a setting: leave out --min, --max, "
                        "--factor, --sizes, --offset and --json");
    if (options->listed_count && has_range)
        cf_bench_reject("--sizes takes the place of --min, --max and --factor: leave those out");
    if (options->max && options->min > options->max)
        cf_bench_reject("--min is above --max: swap them");
    if (options->listed_count)
        options->max = options->listed[options->listed_count - 1];
    if (!options->factor)
        options->factor = 2;
}

static void check_together(struct cf_bench_options *options)
{
    const char *for_gpu = options->graph ? "--graph" : options->registered ? "--registered" : NULL;
    cf_dtype dtype = options->workload.data.dtype;

    check_sizes(options);
    if (options->tune &&
        (dtype == CF_F8_E4M3 || dtype == CF_F8_E5M2 || options->workload.redop == CF_PREMUL_SUM))
        cf_bench_reject("8-bit floats and premul do not have every algorithm: tune with another "
                        "type and reduction");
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

    *options = (struct cf_bench_options){.workload.data.dtype = CF_F32};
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
    options->every_op = optind == argc;
    if (options->every_op && !options->tune)
        cf_bench_reject("name an op, such as allreduce");
    if (optind + 1 < argc)
        cf_bench_reject("\"%s\" is one argument too many: name one op", argv[optind + 1]);
    if (!options->every_op)
        options->workload.collective =
            (enum cf_collective)choice("OP", argv[optind], collective_name);
    check_together(options);
}
