#include "builder/toolchain/mpi.h"

#include <string.h>

#include "builder/cmake/plan_file.h"
#include "builder/toolchain/cross.h"
#include "builder/util/process.h"

#define WAY_OUT "name the mpicc of Open MPI or MPICH"

static bool defines(struct cf_arena *arena, const char *macros, const char *name)
{
    return strstr(macros, cf_format(arena, "#define %s ", name)) != NULL;
}

/* The compiler's complaint stands among the macros that it had got to. */
static const char *complaint_in(struct cf_arena *arena, const char *output)
{
    struct cf_strings lines = cf_strings_split(arena, output, "\n");

    for (size_t i = 0; i < lines.count; i++)
        if (lines.items[i][0] != '#' && !cf_starts_with(lines.items[i], "In file included"))
            return lines.items[i];
    return cf_format(arena, "%s", cf_last_error());
}

cf_status cf_mpi_find(struct cf_arena *arena, const char *name, struct cf_mpi *mpi)
{
    const char *compiler = cf_program_find(arena, name);
    const char *const *argv =
        CF_ARGV(compiler, "-E", "-dM", "-include", "mpi.h", "-xc", "/dev/null");
    const char *macros = "";

    if (!compiler)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "--mpi is \"%s\", but there is no such program: " WAY_OUT
                       ", by path or as it is on PATH",
                       name);
    if (cf_path_check_buildable("--mpi", compiler) != CF_OK)
        return CF_ERROR_UNSUPPORTED;
    if (cf_process_run(arena, &(struct cf_process){.argv = argv, .folder = "/"}, &macros) != CF_OK)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "--mpi is \"%s\", which cannot compile mpi.h (%s): " WAY_OUT
                       ", and install its headers",
                       name, complaint_in(arena, macros));
    *mpi = (struct cf_mpi){.compiler = compiler};
    if (defines(arena, macros, "OPEN_MPI"))
        mpi->flavour = "openmpi";
    else if (defines(arena, macros, "MPICH_VERSION"))
        mpi->flavour = "mpich";
    else
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "--mpi is \"%s\", which is no compiler of a known MPI: " WAY_OUT
                       ", or of an MPI that is derived from one",
                       name);
    mpi->cpu = "another CPU";
    for (size_t i = 0; i < CF_CPU_COUNT; i++)
        if (defines(arena, macros, cf_format(arena, "__%s__", cf_cpu_names[i])))
            mpi->cpu = cf_cpu_names[i];
    return CF_OK;
}
