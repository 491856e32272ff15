#include "builder/options.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "builder/util/file.h"

#define FIELD(name) offsetof(struct cf_options, name)

enum flag_kind {
    SWITCH,
    SINGLE, /* the last one given counts */
    LIST    /* all that are given count */
};

static const struct flag {
    const char *name;
    enum flag_kind kind;
    const char *value;
    size_t offset;
    const char *help;
} flags[] = {
    {"--archs", LIST, "LIST", FIELD(archs), "what to build for, as in \"8.0;9.0+PTX\""},
    {"--cuda", LIST, "X.Y|DIR", FIELD(cuda), "the toolkit; build and fetch take one per major"},
    {"--op", SINGLE, "NAME|DIR", FIELD(op), "apply this op's limits"},
    {"--ops", LIST, "NAME|DIR,...", FIELD(ops), "the ops to build (all built-in ones)"},
    {"--format", SINGLE, "FORMAT", FIELD(format), "targets, nvcc, cmake or torch (targets)"},
    {"--ib", LIST, "on,off", FIELD(ib), "build with InfiniBand, without, or both (both)"},
    {"--cpu", LIST, "CPU,...", FIELD(cpu), "x86_64, aarch64; the default is this machine's"},
    {"--package", LIST, "FORMAT,...", FIELD(package), "wheel, rpm, deb, tgz, or none (all four)"},
    {"--mpi", SINGLE, "MPICC", FIELD(mpi), "also package the adapter for this mpicc's MPI"},
    {"--release", SINGLE, "N", FIELD(release), "the package release (1)"},
    {"--build-dir", SINGLE, "DIR", FIELD(build_dir), "where to work (build)"},
    {"--out", SINGLE, "DIR", FIELD(out), "where the results go (dist)"},
    {"-j", SINGLE, "N", FIELD(jobs), "steps at once (as many as cores and memory allow)"},
    {"--gpu", SINGLE, "CC|NAME", FIELD(gpu), "judge for this GPU, as in 9.0 or H100"},
    {"--driver", SINGLE, "VERSION", FIELD(driver), "judge for this driver version"},
    {"--min-cc", SINGLE, "CC", FIELD(min_cc), "the oldest compute capability to support (7.0)"},
    {"--strict", SWITCH, "", FIELD(strict), "fail where a target would be dropped"},
    {"--offline", SWITCH, "", FIELD(offline), "fetch nothing; list what is missing"},
    {"--dry-run", SWITCH, "", FIELD(dry_run), "show the plan and change nothing"},
    {"--json", SWITCH, "", FIELD(json), "write the result as JSON"},
    {"--help", SWITCH, "", FIELD(help), "show this help"},
};

/* Where a flag means something else to one command. */
static const struct {
    const char *command;
    const char *flag;
    const char *help;
} other_help[] = {
    {"check", "--ops", "the folders of outside ops, to check their exports"},
    {"check", "--build-dir", "the build folder, whose paths no package may hold"},
};

static struct cf_strings accepted_names(struct cf_arena *arena, const char *accepted)
{
    return cf_strings_split(arena, cf_format(arena, "%s --json --help", accepted), " ");
}

static const struct flag *find_flag(const struct cf_strings *names, const char *name)
{
    for (size_t i = 0; i < CF_COUNT_OF(flags); i++)
        if (strcmp(flags[i].name, name) == 0 && cf_strings_contain(names, name))
            return &flags[i];
    return NULL;
}

/* Splits "--name=value" and "-jvalue". `value` is NULL if the argument holds none. */
static const char *split_argument(struct cf_arena *arena, const char *argument, const char **value)
{
    const char *equals = strchr(argument, '=');

    *value = equals ? equals + 1 : NULL;
    if (strcmp(argument, "-h") == 0)
        return "--help";
    if (!equals && cf_starts_with(argument, "-j") && argument[2]) {
        *value = argument + 2;
        return "-j";
    }
    return cf_copy(arena, argument, strcspn(argument, "="));
}

static void store(struct cf_arena *arena, const struct flag *flag, const char *value,
                  struct cf_options *options)
{
    void *field = (char *)options + flag->offset;
    const char **text = field;

    if (flag->kind == SWITCH)
        *(bool *)field = true;
    else if (flag->kind == LIST && *text)
        *text = cf_format(arena, "%s,%s", *text, value);
    else
        *text = value;
}

/* Reads the flag at `*argv`, and leaves `*argv` at the last argument that it used. */
static cf_status parse_flag(struct cf_arena *arena, const struct cf_strings *names,
                            const char *const **argv, struct cf_options *options)
{
    const char *argument = **argv;
    const char *next = (*argv)[1];
    const char *value;
    const char *name = split_argument(arena, argument, &value);
    const struct flag *flag = find_flag(names, name);

    if (!flag)
        return cf_fail(CF_ERROR_ARGUMENT, "\"%s\" is not a flag of this command; the nearest is %s",
                       argument, cf_strings_nearest(names, name));
    if (flag->kind == SWITCH && value)
        return cf_fail(CF_ERROR_ARGUMENT, "\"%s\": %s takes no value", argument, name);
    if (flag->kind != SWITCH && !value && next && !find_flag(names, next))
        value = *++*argv;
    /* An empty list is an absent one, as it is in the variables. */
    if (flag->kind != SWITCH && (!value || (!*value && flag->offset != FIELD(archs))))
        return cf_fail(CF_ERROR_ARGUMENT, "%s needs a value: %s", name, flag->value);
    store(arena, flag, value, options);
    return CF_OK;
}

cf_status cf_options_parse(struct cf_arena *arena, const char *accepted, const char *const *argv,
                           struct cf_options *options)
{
    struct cf_strings names = accepted_names(arena, accepted);
    bool only_operands = false;
    cf_status status = CF_OK;

    *options = (struct cf_options){0};
    for (; status == CF_OK && *argv; argv++) {
        if (only_operands || (*argv)[0] != '-')
            cf_strings_add(arena, &options->operands, *argv);
        else if (strcmp(*argv, "--") == 0)
            only_operands = true;
        else
            status = parse_flag(arena, &names, &argv, options);
    }
    return status;
}

static const char *help_for(const char *command, const struct flag *flag)
{
    for (size_t i = 0; i < CF_COUNT_OF(other_help); i++)
        if (strcmp(other_help[i].command, command) == 0 &&
            strcmp(other_help[i].flag, flag->name) == 0)
            return other_help[i].help;
    return flag->help;
}

void cf_options_print_help(struct cf_arena *arena, const char *command, const char *accepted)
{
    struct cf_strings names = accepted_names(arena, accepted);

    for (size_t i = 0; i < CF_COUNT_OF(flags); i++)
        if (cf_strings_contain(&names, flags[i].name))
            printf("  %-22s %s\n", cf_format(arena, "%s %s", flags[i].name, flags[i].value),
                   help_for(command, &flags[i]));
}

cf_status cf_option_number(const char *flag, const char *text, unsigned most, unsigned *number)
{
    uint64_t value;

    if (!text)
        return CF_OK;
    if (!cf_text_to_number(text, &value) || value == 0 || value > most)
        return cf_fail(CF_ERROR_ARGUMENT, "%s is \"%s\": expected a whole number from 1 to %u",
                       flag, text, most);
    *number = (unsigned)value;
    return CF_OK;
}

cf_status cf_option_choice(struct cf_arena *arena, const char *flag, const char *text,
                           const char *choices, size_t *index)
{
    struct cf_strings names = cf_strings_split(arena, choices, " ");

    for (*index = 0; *index < names.count; ++*index)
        if (strcasecmp(names.items[*index], text) == 0)
            return CF_OK;
    return cf_fail(CF_ERROR_ARGUMENT, "%s does not take \"%s\": expected one of %s", flag, text,
                   cf_strings_join(arena, &names, ", "));
}

cf_status cf_option_choices(struct cf_arena *arena, const char *flag, const char *text,
                            const char *choices, unsigned *chosen)
{
    struct cf_strings items = cf_strings_split(arena, text, ",; ");

    if (items.count == 0)
        cf_strings_add(arena, &items, text);
    *chosen = 0;
    for (size_t i = 0; i < items.count; i++) {
        size_t index;
        cf_status status = cf_option_choice(arena, flag, items.items[i], choices, &index);

        if (status != CF_OK)
            return status;
        *chosen |= 1U << index;
    }
    return CF_OK;
}

cf_status cf_option_items(struct cf_arena *arena, const char *flag, const char *text,
                          struct cf_strings *items)
{
    struct cf_strings pieces =
        cf_strings_split(arena, text, text && cf_path_is_folder(text) ? "" : ",");

    *items = (struct cf_strings){0};
    for (size_t i = 0; i < pieces.count; i++) {
        const char *item = pieces.items[i];

        item = cf_path_is_folder(item) ? item : cf_trim(arena, item);
        if (*item && !cf_strings_contain(items, item))
            cf_strings_add(arena, items, item);
    }
    if (text && items->count == 0)
        return cf_fail(CF_ERROR_ARGUMENT, "%s is \"%s\", which names nothing", flag, text);
    return CF_OK;
}
