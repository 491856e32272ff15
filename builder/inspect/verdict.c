#include "builder/inspect/verdict.h"

#include "base/cuda_table.h"
#include "builder/archs/dialect.h"
#include "builder/inspect/links.h"

enum {
    GAPS_NAMED = 4
};

/* The fatbins with something to launch, by what one GPU makes of them. */
struct tally {
    size_t served;
    size_t alternatives;
    bool broken;            /* some gap is certain to matter */
    struct cf_strings gaps; /* a clause for each kind that leaves the GPU without code */
};

static bool serves(const struct cf_code *code, unsigned cc)
{
    return cf_target_set_best(&code->targets, cc) != NULL;
}

static bool has_only_suffixed_targets(const struct cf_code *code)
{
    for (size_t i = 0; i < code->targets.count; i++)
        if (!code->targets.items[i].suffix)
            return false;
    return true;
}

static bool no_gpu_loads_all(const struct cf_binary *binary)
{
    for (size_t row = 0; row < cf_cc_count; row++) {
        bool all = true;

        for (size_t i = 0; all && i < binary->code_count; i++)
            all = binary->codes[i].empty || serves(&binary->codes[i], cf_cc_table[row].cc);
        if (all)
            return false;
    }
    return true;
}

/* Whether one fatbin serves both this GPU and one of those that `special` is for. */
static bool has_general_code(const struct cf_binary *binary, const struct cf_code *special,
                             unsigned cc)
{
    for (size_t i = 0; i < binary->code_count; i++) {
        const struct cf_code *general = &binary->codes[i];

        if (general->empty || !serves(general, cc))
            continue;
        for (size_t j = 0; j < special->targets.count; j++)
            if (serves(general, special->targets.items[j].cc))
                return true;
    }
    return false;
}

/*
 * cuBLAS, NCCL and their like hold kernels tuned for one generation beside kernels for all, and
 * pick at run time, so a GPU may do without some fatbins. An op has no one to pick for it.
 */
static bool may_be_unused(const struct cf_binary *binary, const struct cf_code *code, unsigned cc)
{
    return binary->cpu && binary->op_count == 0 && has_general_code(binary, code, cc);
}

/* Objects built with uneven arch lists look just the same, so only the library's name can tell. */
static bool is_tuned_for_others(const struct cf_binary *binary, const struct cf_code *code)
{
    return cf_library_chooses_by_gpu(binary->soname) &&
           (has_only_suffixed_targets(code) || no_gpu_loads_all(binary));
}

static const char *describe_gap(struct cf_arena *arena, const struct cf_binary *binary,
                                const struct cf_code *code)
{
    struct cf_buffer text = {.arena = arena};
    bool several = code->count > 1;

    if (code->op)
        cf_buffer_printf(&text, "the op %s", code->op);
    else if (several)
        cf_buffer_printf(&text, "%zu fatbins", code->count);
    else if (code->member)
        cf_buffer_printf(&text, "%s", code->member);
    else if (binary->code_count > 1)
        cf_buffer_printf(&text, "one fatbin");
    if (*binary->path)
        cf_buffer_printf(&text, "%s%s", text.length ? " in " : "", binary->path);
    return cf_format(arena, "%s %s only %s", text.length ? text.text : "it",
                     several ? "have" : "has",
                     code->targets.count ? cf_targets_text(arena, &code->targets)
                                         : "LTO IR, which must be linked first");
}

static void judge_binary(struct cf_arena *arena, const struct cf_binary *binary,
                         struct cf_verdict *verdict, struct tally *tally)
{
    unsigned cc = verdict->machine.gpu_cc;

    for (size_t i = 0; i < binary->code_count; i++) {
        const struct cf_code *code = &binary->codes[i];
        const struct cf_target *best = cf_target_set_best(&code->targets, cc);

        if (code->empty)
            continue;
        if (best) {
            tally->served += code->count;
            cf_target_set_add(&verdict->loaded, *best);
            cf_driver_need_raise(arena, binary, code, best->kind, &verdict->driver);
        } else if (!may_be_unused(binary, code, cc)) {
            tally->broken = true;
            cf_strings_add(arena, &tally->gaps, describe_gap(arena, binary, code));
        } else if (is_tuned_for_others(binary, code)) {
            tally->alternatives += code->count;
        } else {
            cf_strings_add(arena, &tally->gaps, describe_gap(arena, binary, code));
        }
    }
}

static const char *describe_gaps(struct cf_arena *arena, struct cf_strings gaps)
{
    size_t more = gaps.count > GAPS_NAMED ? gaps.count - GAPS_NAMED : 0;

    gaps.count -= more;
    return cf_format(arena, "%s%s", cf_strings_join(arena, &gaps, "; "),
                     more ? cf_format(arena, "; and %zu more", more) : "");
}

static const char *describe_loaded(struct cf_arena *arena, const struct cf_target_set *loaded,
                                   const struct tally *tally)
{
    struct cf_buffer text = {.arena = arena};

    cf_buffer_printf(&text, "it loads %s", cf_targets_text(arena, loaded));
    if (loaded->items[loaded->count - 1].kind == CF_TARGET_PTX)
        cf_buffer_printf(&text, " (the driver compiles PTX on first use)");
    if (tally->alternatives)
        cf_buffer_printf(&text, "; %zu of %zu fatbins are taken to be tuned for other GPUs",
                         tally->alternatives, tally->alternatives + tally->served);
    return text.text;
}

static void judge_gpu(struct cf_arena *arena, const struct cf_inspection *inspection,
                      struct cf_verdict *verdict)
{
    struct tally tally = {0};

    for (size_t i = 0; i < inspection->binary_count; i++)
        judge_binary(arena, &inspection->binaries[i], verdict, &tally);
    if (tally.broken) {
        verdict->reason =
            cf_format(arena, "%s; it needs a build with %u.%u in its arch list",
                      describe_gaps(arena, tally.gaps), CF_CC_PARTS(verdict->machine.gpu_cc));
        verdict->driver = (struct cf_driver_need){0};
    } else if (tally.gaps.count > 0) {
        verdict->outcome = CF_OUTCOME_UNKNOWN;
        verdict->reason =
            cf_format(arena,
                      "%s; launching those kernels here fails with \"no kernel image\" unless they "
                      "are rebuilt for %u.%u; for the rest %s",
                      describe_gaps(arena, tally.gaps), CF_CC_PARTS(verdict->machine.gpu_cc),
                      describe_loaded(arena, &verdict->loaded, &tally));
    } else if (tally.served > 0) {
        verdict->reason = describe_loaded(arena, &verdict->loaded, &tally);
    }
}

static void judge_driver(struct cf_arena *arena, struct cf_verdict *verdict)
{
    const struct cf_driver_need *need = &verdict->driver;
    unsigned driver = verdict->machine.driver;
    const char *text =
        cf_format(arena, "it needs driver %u or newer for %s%s%s", need->version, need->reason,
                  need->doubt ? ", and maybe more, since " : "", need->doubt ? need->doubt : "");

    verdict->reason = verdict->reason ? cf_format(arena, "%s; %s", verdict->reason, text) : text;
    if (driver && driver < need->version)
        verdict->outcome = CF_OUTCOME_FAILS;
    else if (driver && need->doubt)
        verdict->outcome = CF_OUTCOME_UNKNOWN;
}

static void add_ops_beyond_limits(struct cf_arena *arena, const struct cf_binary *binary,
                                  unsigned cc, struct cf_strings *obstacles)
{
    for (size_t i = 0; i < binary->op_count; i++) {
        const struct cf_op_limits *limits = &binary->ops[i].limits;
        bool too_old = cf_cc_chip(cc) < cf_cc_chip(limits->min_cc);
        unsigned limit = too_old ? limits->min_cc : limits->max_cc;

        if (!cf_op_limits_allow(limits, cc))
            cf_strings_add(arena, obstacles,
                           cf_format(arena, "the op %s%s%s needs a GPU of CC %u.%u or %s",
                                     binary->ops[i].name, *binary->path ? " in " : "", binary->path,
                                     CF_CC_PARTS(limit),
                                     too_old ? "newer (its min_cc)" : "older (its max_cc)"));
    }
}

/* What no other arch list or driver would mend; NULL if there is nothing. */
static const char *describe_obstacles(struct cf_arena *arena,
                                      const struct cf_inspection *inspection, unsigned cc)
{
    struct cf_strings obstacles = {0};

    for (size_t i = 0; i < inspection->binary_count; i++) {
        const struct cf_binary *binary = &inspection->binaries[i];

        if (cc)
            add_ops_beyond_limits(arena, binary, cc, &obstacles);
        if (binary->undefined)
            cf_strings_add(arena, &obstacles,
                           cf_format(arena,
                                     "%s is relocatable code that leaves %s undefined: link it "
                                     "with nvcc -dlink first",
                                     *binary->path ? binary->path : "it", binary->undefined));
    }
    return obstacles.count ? describe_gaps(arena, obstacles) : NULL;
}

struct cf_verdict cf_verdict_reach(struct cf_arena *arena, const struct cf_inspection *inspection,
                                   struct cf_machine machine)
{
    struct cf_verdict verdict = {.machine = machine, .outcome = CF_OUTCOME_RUNS};
    const char *obstacles = describe_obstacles(arena, inspection, machine.gpu_cc);

    if (obstacles)
        return (struct cf_verdict){
            .machine = machine, .outcome = CF_OUTCOME_FAILS, .reason = obstacles};
    if (machine.gpu_cc)
        judge_gpu(arena, inspection, &verdict);
    else
        verdict.driver = inspection->driver;
    if (verdict.driver.version) {
        judge_driver(arena, &verdict);
        return verdict;
    }
    verdict.outcome = CF_OUTCOME_FAILS;
    if (!verdict.reason)
        verdict.reason = "no device code was found in it";
    return verdict;
}

const char *cf_verdict_headline(struct cf_arena *arena, const struct cf_verdict *verdict)
{
    static const char *const words[] = {[CF_OUTCOME_RUNS] = "runs",
                                        [CF_OUTCOME_FAILS] = "does not run",
                                        [CF_OUTCOME_UNKNOWN] = "may or may not run"};
    struct cf_buffer text = {.arena = arena};

    cf_buffer_printf(&text, "%s", words[verdict->outcome]);
    if (verdict->machine.gpu_cc)
        cf_buffer_printf(&text, " on CC %u.%u", CF_CC_PARTS(verdict->machine.gpu_cc));
    if (verdict->machine.driver)
        cf_buffer_printf(&text, " with driver %u", verdict->machine.driver);
    return text.text;
}
