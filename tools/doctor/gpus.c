/* The driver, and what each GPU would run. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/modules.h"
#include "tools/doctor/apart.h"
#include "tools/doctor/node.h"

/* The vendor is NVIDIA and the class a display controller, which includes those with no output. */
static bool is_gpu(const char *modalias_path)
{
    FILE *file = fopen(modalias_path, "re");
    char line[128] = "";
    bool found;

    if (!file)
        return false;
    found = fgets(line, sizeof line, file) && strstr(line, "pci:v000010DE") && strstr(line, "bc03");
    fclose(file);
    return found;
}

static int count_on_pci(void)
{
    glob_t found = {0};
    int count = 0;

    if (glob("/sys/bus/pci/devices/*/modalias", 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            count += is_gpu(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

/* No variant does better than another here, but an admin wants to know of GPUs that lie idle. */
static void explain_absence(struct cf_node *node, const char *error)
{
    const struct cf_libcuda *libcuda = &node->libcuda;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int present = count_on_pci();

    if (present && visible && (!*visible || *visible == '-'))
        cf_node_find(node, false, "CUDA_VISIBLE_DEVICES hides all GPUs: unset it to check them");
    else if (present && !libcuda->kernel.parts[0])
        cf_node_find(node, true,
                     "the node has %d NVIDIA GPU%s, but the kernel module nvidia is not loaded: "
                     "install NVIDIA's driver, or run `modprobe nvidia`",
                     present, present == 1 ? "" : "s");
    else if (present)
        cf_node_find(node, true,
                     "the node has %d NVIDIA GPU%s and this process can use none (a container or "
                     "a batch job must ask for GPUs): %s",
                     present, present == 1 ? "" : "s", error);
    else if (libcuda->source == CF_LIBCUDA_STUB)
        cf_node_find(node, false, "%s", error);
}

/* A login node may have the GPU nodes' libcuda, or a copy of the stub, with nothing to drive. */
static bool has_nothing_to_drive(const struct cf_libcuda *libcuda)
{
    CUresult result;

    if (!cf_cu.init || libcuda->source == CF_LIBCUDA_SETTING || libcuda->kernel.parts[0] ||
        count_on_pci() > 0)
        return false;
    result = cf_cu.init(0);
    return result == CUDA_ERROR_UNKNOWN || result == CUDA_ERROR_STUB_LIBRARY;
}

/* Only a note: a GPU that the driver has lost looks like one that the job was not given. */
static void note_unseen(struct cf_node *node, int seen)
{
    int present = count_on_pci();

    if (seen < present)
        cf_node_find(node, false,
                     "the node has %d NVIDIA GPUs and this process sees %d: unless "
                     "CUDA_VISIBLE_DEVICES, a container or a batch job hides the rest, look for "
                     "NVRM errors in dmesg",
                     present, seen);
}

static cf_status find_code(const struct cf_package *package, const struct cf_gpu *gpu,
                           struct cf_seen_gpu *seen)
{
    for (size_t i = 0; i < package->op_count; i++) {
        struct cf_target code;
        cf_status status = cf_module_find_code(package->ops[i], gpu, &code);

        if (status != CF_OK)
            return status;
        if (i == 0 || code.kind == CF_TARGET_PTX)
            seen->code = code;
    }
    seen->has_code = package->op_count > 0;
    return CF_OK;
}

static cf_status look_at(const struct cf_package *package, int ordinal, struct cf_seen_gpu *seen)
{
    struct cf_gpu gpu = {0};
    cf_status status = cf_driver_check(cf_cu.device_get(&gpu.device, ordinal), "open the GPU");

    if (status == CF_OK)
        status = cf_gpu_describe(&gpu);
    snprintf(seen->name, sizeof seen->name, "%s", *gpu.name ? gpu.name : "unnamed GPU");
    snprintf(seen->bus_id, sizeof seen->bus_id, "%s", gpu.bus_id);
    seen->cc = gpu.cc;
    if (status != CF_OK)
        return cf_fail(status, "GPU %d: %s; look for Xid errors in dmesg", ordinal,
                       cf_last_error());
    return find_code(package, &gpu, seen);
}

static void ask(void *context)
{
    struct cf_node *node = context;
    bool absent = false;
    int count = 0;
    cf_status status = cf_driver_open_chosen(&node->libcuda, &absent);

    if (status == CF_OK)
        status = cf_driver_check(cf_cu.device_count(&count), "count the GPUs");
    if (status == CF_OK && count == 0) {
        absent = true;
        status = cf_driver_check(CUDA_ERROR_NO_DEVICE, "find a GPU");
    }
    if (status != CF_OK && absent)
        explain_absence(node, cf_last_error());
    else if (status != CF_OK && has_nothing_to_drive(&node->libcuda))
        cf_node_find(node, false, "the node has no GPU, so it does no harm that %s does not start",
                     node->libcuda.path);
    else if (status != CF_OK)
        cf_node_unfit(node, cf_last_error());
    if (status != CF_OK)
        return;
    node->has_driver = true;
    cf_cu.version(&node->driver_cuda);
    note_unseen(node, count);
    for (int i = 0; i < count && i < CF_SEEN_MAX; i++)
        if (look_at(&node->package, i, &node->gpus[node->gpu_count++]) != CF_OK)
            cf_node_unfit(node, cf_last_error());
}

cf_status cf_node_choose_driver(struct cf_node *node)
{
    return cf_libcuda_choose(node->settings.libcuda, node->package.ops, node->package.op_count,
                             &node->libcuda);
}

void cf_node_ask_driver(struct cf_node *node)
{
    if (cf_node_choose_driver(node) != CF_OK) {
        cf_node_unfit(node, cf_last_error());
        return;
    }
    if (cf_apart_finish(cf_apart_start(ask, node, cf_node_is_silent(node)),
                        node->settings.detection_timeout_ns) == CF_OK)
        return;
    cf_error_set("%s %s when asked for the GPUs: try nvidia-smi and look for Xid errors in dmesg; "
                 "a driver that is only slow to start needs nvidia-persistenced or a larger "
                 "COLLFORGE_DETECTION_TIMEOUT",
                 node->libcuda.path, cf_last_error());
    cf_node_unfit(node, cf_last_error());
}
