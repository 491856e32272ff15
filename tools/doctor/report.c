#include "tools/doctor/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include <collforge/version.h>

#include "base/cuda_table.h"
#include "base/text.h"
#include "tools/doctor/plain.h"

static void row(const char *label, const char *format, ...) CF_PRINTF(2, 3);

static void row(const char *label, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("%-12s", label);
    cf_print_plain(text);
    putchar('\n');
}

const char *cf_report_source(const struct cf_libcuda *libcuda)
{
    static const char *const names[] = {
        [CF_LIBCUDA_SYSTEM] = "system",   [CF_LIBCUDA_COMPAT] = "compat",
        [CF_LIBCUDA_SETTING] = "setting", [CF_LIBCUDA_LOADED] = "loaded",
        [CF_LIBCUDA_STUB] = "stub",       [CF_LIBCUDA_NONE] = "none"};

    return names[libcuda->source];
}

const char *cf_report_code(const struct cf_seen_gpu *gpu)
{
    if (!gpu->has_code)
        return "nothing";
    return gpu->code.kind == CF_TARGET_PTX ? "PTX" : "cubin";
}

const char *cf_report_memlock(const struct cf_node *node, char words[CF_WORDS_MAX])
{
    if (node->memlock == UINT64_MAX)
        snprintf(words, CF_WORDS_MAX, "unlimited");
    else
        snprintf(words, CF_WORDS_MAX, "%" PRIu64 " KiB", node->memlock / 1024);
    return words;
}

void cf_report_print_check(const char *memory, const struct cf_check *check)
{
    if (check->outcome == CF_RIGHT)
        row("collective", "%s: right, by %s", memory, check->transport);
    else if (check->outcome == CF_JOINED)
        row("collective", "%s: init works, and this package has no allreduce to run", memory);
    else if (check->outcome == CF_FAILED)
        row("collective", "%s: failed", memory);
}

static void print_driver(const struct cf_node *node)
{
    const struct cf_libcuda *libcuda = &node->libcuda;
    char facts[CF_WORDS_MAX] = "";

    if (libcuda->version.parts[0])
        cf_text_append(facts, sizeof facts, ", version %s", libcuda->version.text);
    if (node->has_driver)
        cf_text_append(facts, sizeof facts, ", for CUDA %u.%u",
                       CF_CUDA_PARTS((unsigned)node->driver_cuda));
    if (libcuda->kernel.parts[0])
        row("kernel", "NVIDIA driver %s", libcuda->kernel.text);
    else
        row("kernel", "no NVIDIA driver is seen");
    if (libcuda->source != CF_LIBCUDA_NONE)
        row("libcuda", "%s%s", libcuda->path, facts);
    row(libcuda->source == CF_LIBCUDA_NONE ? "libcuda" : "", "%s", libcuda->why);
}

static void print_gpus(const struct cf_node *node)
{
    if (node->gpu_count == 0)
        row("GPUs", "none");
    for (int i = 0; i < node->gpu_count; i++) {
        const struct cf_seen_gpu *gpu = &node->gpus[i];
        char target[CF_TARGET_NAME_MAX];
        char label[16];

        snprintf(label, sizeof label, "GPU %d", i);
        row(label, "%s, CC %u.%u, %s: %s %s", gpu->name, CF_CC_PARTS(gpu->cc), gpu->bus_id,
            cf_report_code(gpu), gpu->has_code ? cf_target_name(gpu->code, target) : "runs on it");
    }
}

static void print_ports(const struct cf_node *node)
{
    char words[CF_WORDS_MAX];

    for (int i = 0; i < node->port_count; i++) {
        const struct cf_seen_port *port = &node->ports[i];

        if (*port->flaw)
            row("port", "%s %s", port->name, port->flaw);
        else
            row("port", "%s is active, %s%s", port->name, port->fabric,
                port->is_used ? "" : ", and not used");
    }
    if (!cf_node_fabric(node))
        row("network", "TCP, with no GPUDirect");
    for (int i = 0; i < node->gpu_count; i++) {
        const struct cf_seen_gpu *gpu = &node->gpus[i];

        if (*gpu->direct)
            row("GPUDirect", "GPU %d and %s: works through %s%s", i, gpu->port, gpu->direct,
                node->settings.gpudirect ? "" : ", and is unused until COLLFORGE_GPUDIRECT=on");
        else if (*gpu->why_not_direct)
            row("GPUDirect", "GPU %d and %s: none, since %s", i, gpu->port, gpu->why_not_direct);
    }
    row("memlock", "%s", cf_report_memlock(node, words));
}

void cf_report_print(const struct cf_node *node)
{
    row("host", "%s", node->host);
    row("package", "Collforge " CF_VERSION_STRING ", " CF_VARIANT ", " CF_CPU ", CUDA %u.%u",
        CF_CUDA_PARTS(CF_CUDA_VERSION));
    row("", "%s", node->package.path);
    print_driver(node);
    print_gpus(node);
    print_ports(node);
    cf_report_print_check("host memory", &node->host_check);
    for (int i = 0; i < node->gpu_count; i++) {
        char memory[16];

        snprintf(memory, sizeof memory, "GPU %d", i);
        cf_report_print_check(memory, &node->gpus[i].check);
    }
    for (int i = 0; i < node->finding_count; i++)
        row(node->findings[i].is_problem ? "problem" : "note", "%s", node->findings[i].text);
    row("result", "%s",
        cf_node_problem(node) ? "something on this node cannot be used"
                              : "this package works on this node");
}

void cf_report_put_check(struct cf_json_out *out, const char *key, const struct cf_check *check)
{
    static const char *const outcomes[] = {
        [CF_RIGHT] = "right", [CF_JOINED] = "joined", [CF_FAILED] = "failed"};

    if (check->outcome == CF_NOT_RUN) {
        cf_put_text(out, key, NULL);
        return;
    }
    cf_put_open(out, key, '{');
    cf_put_text(out, "result", outcomes[check->outcome]);
    cf_put_text(out, "transport", check->transport);
    cf_put_text(out, "error", check->error);
    cf_put_close(out, '}');
}

static void put_cuda(struct cf_json_out *out, unsigned version)
{
    char text[16] = "";

    if (version)
        snprintf(text, sizeof text, "%u.%u", CF_CUDA_PARTS(version));
    cf_put_text(out, "cuda", text);
}

static void put_driver(struct cf_json_out *out, const struct cf_node *node)
{
    const struct cf_libcuda *libcuda = &node->libcuda;

    cf_put_text(out, "kernel_driver", libcuda->kernel.text);
    cf_put_open(out, "libcuda", '{');
    cf_put_text(out, "source", cf_report_source(libcuda));
    cf_put_text(out, "path", libcuda->source == CF_LIBCUDA_NONE ? NULL : libcuda->path);
    cf_put_text(out, "version", libcuda->version.text);
    put_cuda(out, (unsigned)node->driver_cuda);
    cf_put_text(out, "why", libcuda->why);
    cf_put_close(out, '}');
}

static void put_gpu(struct cf_json_out *out, const struct cf_seen_gpu *gpu)
{
    char target[CF_TARGET_NAME_MAX];
    char cc[16];

    snprintf(cc, sizeof cc, "%u.%u", CF_CC_PARTS(gpu->cc));
    cf_put_open(out, NULL, '{');
    cf_put_text(out, "name", gpu->name);
    cf_put_text(out, "cc", cc);
    cf_put_text(out, "bus_id", gpu->bus_id);
    cf_put_text(out, "code", cf_report_code(gpu));
    cf_put_text(out, "target", gpu->has_code ? cf_target_name(gpu->code, target) : NULL);
    cf_put_text(out, "port", gpu->port);
    cf_put_text(out, "gpudirect", gpu->direct);
    cf_put_text(out, "why_no_gpudirect", gpu->why_not_direct);
    cf_report_put_check(out, "collective", &gpu->check);
    cf_put_close(out, '}');
}

static void put_port(struct cf_json_out *out, const struct cf_seen_port *port)
{
    cf_put_open(out, NULL, '{');
    cf_put_text(out, "name", port->name);
    cf_put_text(out, "fabric", port->fabric);
    cf_put_text(out, "flaw", port->flaw);
    cf_put_bool(out, "used", port->is_used);
    cf_put_close(out, '}');
}

static void put_findings(struct cf_json_out *out, const struct cf_node *node, bool problems)
{
    cf_put_open(out, problems ? "problems" : "notes", '[');
    for (int i = 0; i < node->finding_count; i++)
        if (node->findings[i].is_problem == problems)
            cf_put_text(out, NULL, node->findings[i].text);
    cf_put_close(out, ']');
}

void cf_report_print_json(const struct cf_node *node)
{
    struct cf_json_out out = {0};

    cf_put_open(&out, NULL, '{');
    cf_put_number(&out, "format", CF_REPORT_FORMAT);
    cf_put_bool(&out, "ok", !cf_node_problem(node));
    cf_put_text(&out, "host", node->host);
    cf_put_text(&out, "version", CF_VERSION_STRING);
    cf_put_text(&out, "variant", CF_VARIANT);
    cf_put_text(&out, "cpu", CF_CPU);
    put_cuda(&out, CF_CUDA_VERSION);
    cf_put_text(&out, "library", node->package.path);
    put_driver(&out, node);
    cf_put_open(&out, "gpus", '[');
    for (int i = 0; i < node->gpu_count; i++)
        put_gpu(&out, &node->gpus[i]);
    cf_put_close(&out, ']');
    cf_put_open(&out, "ports", '[');
    for (int i = 0; i < node->port_count; i++)
        put_port(&out, &node->ports[i]);
    cf_put_close(&out, ']');
    if (node->memlock == UINT64_MAX)
        cf_put_text(&out, "memlock", NULL);
    else
        cf_put_number(&out, "memlock", node->memlock);
    cf_report_put_check(&out, "collective", &node->host_check);
    put_findings(&out, node, true);
    put_findings(&out, node, false);
    cf_put_close(&out, '}');
}
