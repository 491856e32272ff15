/* collforge-doctor: tells whether this package works on this node. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/doctor/job.h"
#include "tools/doctor/launcher.h"
#include "tools/doctor/library.h"
#include "tools/doctor/report.h"

enum {
    NOT_UNDERSTOOD = 2
};

static const char usage[] =
    "usage: collforge-doctor [--json]\n"
    "       collforge-doctor --fit\n"
    "       collforge-doctor --exec PROGRAM [ARGUMENT...]\n"
    "\n"
    "Tells whether this package works on this node, or under mpirun or srun on all of a job's.\n"
    "The exit status is 1 if something that is present cannot be used.\n"
    "\n"
    "  --json   print the report as JSON\n"
    "  --fit    print \"SCORE REASON\": the variant with the highest score suits this node best\n"
    "  --exec   start PROGRAM on the libcuda that this package would take\n";

static int fit(struct cf_node *node)
{
    cf_node_ask_driver(node);
    cf_node_list_ports(node);
    cf_node_print_fit(node);
    return EXIT_SUCCESS;
}

static int report(struct cf_node *node, bool json)
{
    bool in_job = false;

    node->has_library = !node->is_unfit && cf_library_open(&node->package) == CF_OK;
    if (!node->is_unfit && !node->has_library)
        cf_node_unfit(node, cf_last_error());
    if (cf_doctor_is_in_job(&in_job) != CF_OK)
        cf_node_find(node, true, "%s", cf_last_error());
    if (node->has_library && in_job)
        return cf_job_examine(node, json);
    cf_node_examine(node);
    (json ? cf_report_print_json : cf_report_print)(node);
    return cf_node_problem(node) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int reject(const char *what, const char *word)
{
    fprintf(stderr, "error: %s \"%s\"\n%s", what, word, usage);
    return NOT_UNDERSTOOD;
}

static int run(int argc, char **argv)
{
    if (argc < 2)
        return report(cf_node_open(), false);
    if (strcmp(argv[1], "--exec") == 0) {
        int first = argc > 2 && strcmp(argv[2], "--") == 0 ? 3 : 2;

        return argc > first ? cf_node_exec(cf_node_open(), &argv[first])
                            : reject("a program must follow", argv[1]);
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--json") != 0 && strcmp(argv[1], "--fit") != 0)
        return reject("there is no option", argv[1]);
    if (argc > 2)
        return reject("only one option can be given, and the second is", argv[2]);
    return strcmp(argv[1], "--fit") == 0 ? fit(cf_node_open()) : report(cf_node_open(), true);
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "error: the report cannot be written\n");
    return EXIT_FAILURE;
}
