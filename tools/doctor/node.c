#include "tools/doctor/node.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/doctor/apart.h"
#include "tools/doctor/collective.h"

/* Enough for the driver to compile PTX, and less than anyone would wait for COLLFORGE_TIMEOUT. */
#define PATIENCE_NS (120 * CF_SECOND)
#define FALLBACK_DETECTION_NS (15 * CF_SECOND)

struct cf_node *cf_node_open(void)
{
    struct cf_node *node = cf_apart_memory(sizeof *node);
    struct cf_settings *settings = &node->settings;
    const char *timeout = getenv("COLLFORGE_TIMEOUT");
    struct rlimit limit = {0};

    gethostname(node->host, sizeof node->host - 1);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    node->memlock = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): they are bits */
    if (cf_settings_read(CF_SETTINGS_BUILDER | CF_SETTINGS_RUNTIME, settings) != CF_OK)
        cf_node_find(node, true, "%s", cf_last_error());
    if (!settings->detection_timeout_ns)
        settings->detection_timeout_ns = FALLBACK_DETECTION_NS;
    node->patience_ns =
        timeout && *timeout && settings->timeout_ns ? settings->timeout_ns : PATIENCE_NS;
    if (cf_package_read(&node->package) != CF_OK)
        cf_node_unfit(node, cf_last_error());
    return node;
}

void cf_node_examine(struct cf_node *node)
{
    cf_node_ask_driver(node);
    cf_node_list_ports(node);
    cf_node_try_ports(node);
    if (node->has_library)
        cf_collective_run_on_node(node);
}

void cf_node_find(struct cf_node *node, bool is_problem, const char *format, ...)
{
    struct cf_finding *finding = &node->findings[CF_FINDINGS_MAX - 1];
    va_list arguments;

    /* In a full list, a problem takes the last place. */
    if (node->finding_count < CF_FINDINGS_MAX)
        finding = &node->findings[node->finding_count++];
    else if (!is_problem)
        return;
    finding->is_problem = is_problem;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
}

void cf_node_unfit(struct cf_node *node, const char *text)
{
    if (!node->is_unfit)
        snprintf(node->unfit, sizeof node->unfit, "%s", text);
    node->is_unfit = true;
    cf_node_find(node, true, "%s", text);
}

const char *cf_node_problem(const struct cf_node *node)
{
    for (int i = 0; i < node->finding_count; i++)
        if (node->findings[i].is_problem)
            return node->findings[i].text;
    return NULL;
}

bool cf_node_is_silent(const struct cf_node *node)
{
    return node->settings.log_level < CF_LOG_INFO;
}

const char *cf_node_fabric(const struct cf_node *node)
{
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].is_used)
            return node->ports[i].fabric;
    return NULL;
}
