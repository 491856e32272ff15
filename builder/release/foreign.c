/* The rules on libraries that must be the node's own: `driver` and `rdma-core`. */
#include "builder/inspect/links.h"
#include "builder/release/labels.h"
#include "builder/release/rules.h"
#include "builder/util/file.h"

#define RDMA_LIBRARIES                                                                             \
    "lib(ibverbs|rdmacm|ibumad|ibmad|ibnetdisc|mlx[45]|efa|mana|hns|[[:alnum:]_]+-rdmav[0-9]+)"

struct stack {
    const char *rule;
    const char *owner;
    bool (*has_library)(struct cf_arena *arena, const char *name);
    const char *symbols; /* a pattern with a group */
    const char *way_out;
};

static bool driver_has_library(struct cf_arena *arena, const char *name)
{
    (void)arena;
    return cf_library_is_driver(name);
}

/* auditwheel puts a hash into the names of what it bundles. */
static bool rdma_core_has_library(struct cf_arena *arena, const char *name)
{
    return cf_match(arena, cf_path_name(name), "^(" RDMA_LIBRARIES ")(-[0-9a-f]+)?\\.(so|a)");
}

static const struct stack driver = {"driver", "NVIDIA's driver", driver_has_library,
                                    "^((cu|nvml)[A-Z].*)",
                                    "open the node's own libcuda.so.1 with dlopen"};

static const struct stack rdma_core = {"rdma-core", "rdma-core", rdma_core_has_library,
                                       "^((ibv|rdma|mlx5dv)_.*)",
                                       "open the node's own libibverbs.so.1 with dlopen"};

static bool check_links(const struct cf_subject *subject, const struct stack *stack)
{
    const struct cf_strings *needed = &subject->binary->needed;

    for (size_t i = 0; i < needed->count; i++) {
        if (stack->has_library(subject->arena, needed->items[i])) {
            cf_finding_add(subject, stack->rule,
                           "it links %s, of %s, and would not load on a node without it: take "
                           "that out of link_flags or LDFLAGS, and %s",
                           needed->items[i], stack->owner, stack->way_out);
            return true;
        }
    }
    return false;
}

static void check_file(const struct cf_subject *subject, const struct stack *stack)
{
    struct cf_arena *arena = subject->arena;
    const struct cf_binary *binary = subject->binary;

    if (!binary && cf_package_holds_as_source(subject->package, subject->file))
        return;
    if (stack->has_library(arena, subject->file) ||
        (binary && binary->soname && stack->has_library(arena, binary->soname))) {
        cf_finding_add(subject, stack->rule,
                       "it is a library of %s, which must match the node's kernel: leave it out, "
                       "and %s",
                       stack->owner, stack->way_out);
        return;
    }
    if (!binary || check_links(subject, stack))
        return;

    const char *symbol =
        cf_match(arena, cf_strings_join(arena, &subject->imported, "\n"), stack->symbols);

    if (symbol)
        cf_finding_add(subject, stack->rule, "it needs the symbol %s, of %s, to load: %s", symbol,
                       stack->owner, stack->way_out);
}

void cf_rule_driver(const struct cf_subject *subject)
{
    const struct cf_labels *relations = &subject->package->relations;

    if (subject->file) {
        check_file(subject, &driver);
        return;
    }
    for (size_t i = 0; i < relations->count; i++) {
        const struct cf_label *relation = &relations->items[i];

        /* NVIDIA's toolkit has packages named nvidia-cuda-*, which are no part of the driver. */
        if (cf_library_is_driver(relation->value) ||
            cf_match(subject->arena, relation->value,
                     "^(libcuda1|cuda-(drivers|compat|runtime))") ||
            (cf_match(subject->arena, relation->value, "^([-a-z0-9]*nvidia)") &&
             !cf_starts_with(relation->value, "nvidia-cuda-") &&
             !cf_starts_with(relation->value, subject->package->name)))
            cf_finding_add(subject, driver.rule,
                           "%s names %s, of NVIDIA's driver, which login nodes and containers do "
                           "not have as a package: take it out",
                           relation->where, relation->value);
    }
}

static void check_rdma_relations(const struct cf_subject *subject)
{
    const struct cf_package *package = subject->package;
    bool wanted = (package->kind == CF_FILE_DEB || package->kind == CF_FILE_RPM) &&
                  cf_package_is_runtime(subject->arena, package) &&
                  cf_ends_with(package->name, "-ib");
    bool recommended = false;

    for (size_t i = 0; i < package->relations.count; i++) {
        const struct cf_label *relation = &package->relations.items[i];

        if (!cf_match(subject->arena, relation->value,
                      "^(rdma-core|ibverbs|pyverbs|" RDMA_LIBRARIES ")([^a-z]|$)"))
            continue;
        if (wanted && strcmp(relation->where, "Recommends") == 0)
            recommended = true;
        else
            cf_finding_add(subject, rdma_core.rule,
                           "%s names %s, but rdma-core may only be a recommendation of the IB "
                           "runtime's RPM and DEB: take it out",
                           relation->where, relation->value);
    }
    if (wanted && !recommended)
        cf_finding_add(subject, rdma_core.rule,
                       "it does not recommend libibverbs, so a new node would fall back to TCP: "
                       "add that to Recommends");
}

/* By its warnings, which survive stripping. In two steps, or the builder would find itself. */
static bool holds_static_libibverbs(struct cf_span rest)
{
    while ((rest = cf_span_after(rest, "libibverbs: ")).data)
        if (cf_span_has(rest, 0, "Warning: ", strlen("Warning: ")))
            return true;
    return false;
}

void cf_rule_rdma_core(const struct cf_subject *subject)
{
    if (!subject->file) {
        check_rdma_relations(subject);
        return;
    }
    check_file(subject, &rdma_core);
    if (subject->binary && !rdma_core_has_library(subject->arena, subject->file) &&
        holds_static_libibverbs(subject->bytes))
        cf_finding_add(subject, rdma_core.rule,
                       "it holds a copy of libibverbs, which must match the node's kernel: take "
                       "libibverbs.a out of link_flags or LDFLAGS, and %s",
                       rdma_core.way_out);
}
