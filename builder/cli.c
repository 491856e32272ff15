#include "builder/cli.h"

#include <collforge/version.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "builder/options.h"
#include "builder/util/process.h"

#define BUILD_FLAGS                                                                                \
    "--archs --cuda --ib --cpu --ops --package --mpi --release --build-dir --out --strict "        \
    "--offline --dry-run -j"

static const struct command {
    const char *name;
    cf_status (*run)(struct cf_context *context);
    const char *flags;
    const char *operand; /* "" for none; one that ends with "..." may be repeated */
    const char *summary; /* NULL keeps the command out of the help */
} commands[] = {
    {"archs", cf_command_archs, "--archs --cuda --op --strict --format", "",
     "Print the targets that an arch list comes to"},
    {"report", cf_command_report, "--archs --cuda --ops", "",
     "Show what a build would do here, and which GPUs would get code"},
    {"build", cf_command_build, BUILD_FLAGS, "", "Build fatbins and packages"},
    {"fetch", cf_command_fetch, BUILD_FLAGS, "",
     "Fetch what that build would need, into the cache"},
    {"inspect", cf_command_inspect, "--gpu --driver", "FILE...",
     "Show what a binary or package holds, and whether it runs on a GPU"},
    {"check", cf_command_check, "--ops --build-dir", "FILE|DIR...",
     "Run the release check on packages or an installed tree"},
    {"new", cf_command_new, "--min-cc", "DIR", "Write a small working op with a test"},
    {"index", cf_command_index, "", "DIR", "Rewrite index.json and SHA256SUMS"},
    {"cmake-plan", cf_command_cmake_plan, "--archs --cuda --op --strict", "FILE", NULL},
    {"cmake-check", cf_command_cmake_check, "--archs --op", "FILE", NULL},
    {"cmake-settle", cf_command_cmake_settle, "", "PATH", NULL},
};

static void print_overview(FILE *stream)
{
    fputs("usage: collforge COMMAND [FLAGS]\n\n", stream);
    for (size_t i = 0; i < CF_COUNT_OF(commands); i++)
        if (commands[i].summary)
            fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`collforge COMMAND --help` lists a command's flags.\n\nVariables:\n", stream);
    for (size_t i = 0; i < cf_setting_count; i++)
        if (cf_setting_table[i].users & CF_SETTINGS_BUILDER)
            fprintf(stream, "  %-32s %s\n", cf_setting_table[i].name, cf_setting_table[i].help);
}

static cf_status check_operands(const struct command *command, const struct cf_strings *operands)
{
    size_t wanted = *command->operand != '\0';

    if (operands->count < wanted || (wanted && !*operands->items[0]))
        return cf_fail(CF_ERROR_ARGUMENT, "usage: collforge %s %s", command->name,
                       command->operand);
    if (operands->count > wanted && !cf_ends_with(command->operand, "..."))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "\"%s\" is one argument too many: put quotes around a list or path that "
                       "has spaces, or see `collforge %s --help`",
                       operands->items[wanted], command->name);
    return CF_OK;
}

static cf_status run_command(struct cf_arena *arena, const struct command *command,
                             const char *const *argv)
{
    struct cf_context context = {.arena = arena};
    cf_status status = cf_options_parse(arena, command->flags, argv, &context.options);

    if (status == CF_OK && context.options.help) {
        printf("usage: collforge %s [FLAGS] %s\n\n%s.\n\n", command->name, command->operand,
               command->summary ? command->summary : "For Collforge's CMake files only");
        cf_options_print_help(arena, command->name, command->flags);
        return CF_OK;
    }
    if (status == CF_OK)
        status = check_operands(command, &context.options.operands);
    if (status == CF_OK)
        status = cf_settings_read(CF_SETTINGS_BUILDER, &context.settings);
    return status == CF_OK ? command->run(&context) : status;
}

static cf_status dispatch(struct cf_arena *arena, const char *const *argv)
{
    struct cf_strings names = {0};
    const char *name = argv[0];

    if (!name) {
        print_overview(stderr);
        return cf_fail(CF_ERROR_ARGUMENT, "name a command");
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_overview(stdout);
        return CF_OK;
    }
    if (strcmp(name, "--version") == 0) {
        puts("collforge " CF_VERSION_STRING);
        return CF_OK;
    }
    for (size_t i = 0; i < CF_COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return run_command(arena, &commands[i], argv + 1);
        if (commands[i].summary)
            cf_strings_add(arena, &names, commands[i].name);
    }
    return cf_fail(CF_ERROR_ARGUMENT, "\"%s\" is not a command; the nearest is %s", name,
                   cf_strings_nearest(&names, name));
}

int cf_cli_main(const char *const *argv)
{
    struct cf_arena arena = {0};
    cf_status status = dispatch(&arena, argv);

    cf_arena_free(&arena);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == CF_OK)
        status = cf_fail_errno("cannot write the result");
    if (status != CF_OK) {
        /* After a signal no tool runs, which its caller may have blamed on the tool. */
        (void)cf_signals_check();
        cf_log(CF_LOG_ERROR, "%s", cf_last_error());
    }
    cf_signals_resend();
    if (status == CF_OK)
        return 0;
    return status == CF_ERROR_ARGUMENT ? 2 : 1;
}
