#include "tools/doctor/summary.h"

#include <string.h>

#include "base/text.h"
#include "tools/doctor/plain.h"

#define SAY(summary, trait, ...) cf_text_append((summary)->traits[trait], CF_WORDS_MAX, __VA_ARGS__)

static const struct {
    const char *key;
    const char *label; /* stands before the value */
} traits[CF_TRAITS] = {
    {"variant", ""},
    {"cpu", ""},
    {"kernel_driver", "kernel driver "},
    {"libcuda", "libcuda "},
    {"gpus", "GPUs "},
    {"network", "network "},
    {"gpudirect", "GPUDirect "},
    {"memlock", "memlock "},
};

static bool are_alike(const struct cf_seen_gpu *a, const struct cf_seen_gpu *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(cf_report_code(a), cf_report_code(b)) == 0;
}

static void describe_gpus(const struct cf_node *node, struct cf_summary *summary)
{
    summary->gpus_work = node->gpu_count > 0;
    if (node->gpu_count == 0)
        SAY(summary, CF_TRAIT_GPUS, "none");
    for (int i = 0; i < node->gpu_count; i++) {
        const struct cf_seen_gpu *gpu = &node->gpus[i];
        bool is_first = true;
        int count = 0;

        for (int j = 0; j < node->gpu_count; j++) {
            count += are_alike(gpu, &node->gpus[j]);
            is_first &= j >= i || !are_alike(gpu, &node->gpus[j]);
        }
        if (is_first)
            SAY(summary, CF_TRAIT_GPUS, "%s%d x %s (%s)", i ? " + " : "", count, gpu->name,
                cf_report_code(gpu));
        if (gpu->check.outcome != CF_RIGHT)
            summary->gpus_work = false;
    }
}

static void describe_network(const struct cf_node *node, struct cf_summary *summary)
{
    const char *method = NULL;
    int ports = 0;
    int direct = 0;

    for (int i = 0; i < node->port_count; i++)
        ports += node->ports[i].is_used;
    if (ports)
        SAY(summary, CF_TRAIT_NETWORK, "%d x %s", ports, cf_node_fabric(node));
    else
        SAY(summary, CF_TRAIT_NETWORK, "TCP");
    for (int i = 0; i < node->gpu_count; i++) {
        if (*node->gpus[i].direct) {
            method = node->gpus[i].direct;
            direct++;
        }
    }
    if (method)
        SAY(summary, CF_TRAIT_GPUDIRECT, "%d x %s", direct, method);
    else
        SAY(summary, CF_TRAIT_GPUDIRECT, "none");
}

void cf_summary_make(const struct cf_node *node, struct cf_summary *summary)
{
    const struct cf_libcuda *libcuda = &node->libcuda;

    *summary = (struct cf_summary){0};
    snprintf(summary->host, sizeof summary->host, "%s",
             node->settings.host_id ? node->settings.host_id : node->host);
    SAY(summary, CF_TRAIT_VARIANT, CF_VARIANT);
    SAY(summary, CF_TRAIT_CPU, CF_CPU);
    SAY(summary, CF_TRAIT_KERNEL, "%s", libcuda->kernel.parts[0] ? libcuda->kernel.text : "none");
    SAY(summary, CF_TRAIT_LIBCUDA, "%s%s%s", cf_report_source(libcuda),
        libcuda->version.parts[0] ? " " : "", libcuda->version.text);
    describe_gpus(node, summary);
    describe_network(node, summary);
    cf_report_memlock(node, summary->traits[CF_TRAIT_MEMLOCK]);
    for (int i = 0; i < node->finding_count; i++)
        summary->problem_count += node->findings[i].is_problem;
    if (summary->problem_count)
        cf_text_append(summary->problem, sizeof summary->problem, "%s", cf_node_problem(node));
}

/* The most common value of each trait. Between equally common ones, that of the earliest node. */
struct norm {
    const char *values[CF_TRAITS];
    int counts[CF_TRAITS];
};

static struct norm find_norm(const struct cf_job_report *report)
{
    struct norm norm = {0};

    for (int trait = 0; trait < CF_TRAITS; trait++) {
        norm.values[trait] = "";
        for (int i = 0; report->node_count - i > norm.counts[trait]; i++) {
            const char *value = report->nodes[i].traits[trait];
            int count = 0;

            for (int j = i; j < report->node_count; j++)
                count += strcmp(report->nodes[j].traits[trait], value) == 0;
            if (count > norm.counts[trait]) {
                norm.values[trait] = value;
                norm.counts[trait] = count;
            }
        }
    }
    return norm;
}

static bool differs(const struct cf_summary *node, const struct norm *norm, int trait)
{
    return strcmp(node->traits[trait], norm->values[trait]) != 0;
}

bool cf_job_report_is_ok(const struct cf_job_report *report)
{
    for (int i = 0; i < report->node_count; i++)
        if (report->nodes[i].problem_count)
            return false;
    return report->on_host.outcome != CF_FAILED && report->on_gpus.outcome != CF_FAILED;
}

static void print_trait(const char *before, int trait, const char *value)
{
    printf("%s%s", before, traits[trait].label);
    cf_print_plain(value);
}

static void print_differences(const struct cf_job_report *report, const struct cf_summary *node,
                              const struct norm *norm)
{
    for (int trait = 0; trait < CF_TRAITS; trait++) {
        if (!differs(node, norm, trait))
            continue;
        printf("%-12s", "differs");
        cf_print_plain(node->host);
        print_trait(" has ", trait, node->traits[trait]);
        printf(", where %d of %d nodes %s ", norm->counts[trait], report->node_count,
               norm->counts[trait] == 1 ? "has" : "have");
        cf_print_plain(norm->values[trait]);
        putchar('\n');
    }
}

static void print_problem(const char *where, const char *text, int more)
{
    printf("%-12s", "problem");
    cf_print_plain(where);
    printf(": ");
    cf_print_plain(text);
    if (more)
        printf(" (and %d more: run the doctor there alone)", more);
    putchar('\n');
}

void cf_job_report_print(const struct cf_job_report *report)
{
    struct norm norm = find_norm(report);

    for (int i = 0; i < report->node_count; i++) {
        printf("%-12s", report->nodes[i].problem_count ? "FAILED" : "ok");
        cf_print_plain(report->nodes[i].host);
        for (int trait = 0; trait < CF_TRAITS; trait++)
            print_trait(trait ? ", " : ": ", trait, report->nodes[i].traits[trait]);
        putchar('\n');
    }
    for (int i = 0; i < report->node_count; i++)
        print_differences(report, &report->nodes[i], &norm);
    cf_report_print_check("host memory of all ranks", &report->on_host);
    cf_report_print_check("GPUs of all ranks", &report->on_gpus);
    for (int i = 0; i < report->node_count; i++)
        if (report->nodes[i].problem_count)
            print_problem(report->nodes[i].host, report->nodes[i].problem,
                          report->nodes[i].problem_count - 1);
    if (report->on_host.outcome == CF_FAILED)
        print_problem("the job, on host memory", report->on_host.error, 0);
    if (report->on_gpus.outcome == CF_FAILED)
        print_problem("the job, on GPUs", report->on_gpus.error, 0);
    printf("%-12s%s this job of %d ranks on %d node%s%s\n", "result",
           cf_job_report_is_ok(report) ? "this package works in" : "something in", report->ranks,
           report->node_count, report->node_count == 1 ? "" : "s",
           cf_job_report_is_ok(report) ? "" : " cannot be used");
}

static void put_node(struct cf_json_out *out, const struct cf_summary *node,
                     const struct norm *norm)
{
    cf_put_open(out, NULL, '{');
    cf_put_text(out, "host", node->host);
    cf_put_bool(out, "ok", node->problem_count == 0);
    for (int trait = 0; trait < CF_TRAITS; trait++)
        cf_put_text(out, traits[trait].key, node->traits[trait]);
    cf_put_open(out, "differs", '[');
    for (int trait = 0; trait < CF_TRAITS; trait++)
        if (differs(node, norm, trait))
            cf_put_text(out, NULL, traits[trait].key);
    cf_put_close(out, ']');
    cf_put_number(out, "problem_count", node->problem_count);
    cf_put_text(out, "problem", node->problem);
    cf_put_close(out, '}');
}

void cf_job_report_print_json(const struct cf_job_report *report)
{
    struct norm norm = find_norm(report);
    struct cf_json_out out = {0};

    cf_put_open(&out, NULL, '{');
    cf_put_number(&out, "format", CF_REPORT_FORMAT);
    cf_put_bool(&out, "ok", cf_job_report_is_ok(report));
    cf_put_number(&out, "ranks", (uint64_t)report->ranks);
    cf_put_open(&out, "nodes", '[');
    for (int i = 0; i < report->node_count; i++)
        put_node(&out, &report->nodes[i], &norm);
    cf_put_close(&out, ']');
    cf_report_put_check(&out, "collective", &report->on_host);
    cf_report_put_check(&out, "gpu_collective", &report->on_gpus);
    cf_put_close(&out, '}');
}
