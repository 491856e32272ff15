"""Our declarations of PMIx, against its own header."""

import subprocess
from pathlib import Path

import pytest
from launch.jobs import PROGRAMS, tool

SOURCE = Path(__file__).parents[2]
CHECKS = """
#include <pmix.h>
#include "runtime/launch/pmix_abi.h"

#define SAME(a, b) _Static_assert((a) == (b), #a);
#define CONSTANT(name) SAME(CF_PMIX_##name, PMIX_##name)
#define KEY(name) SAME(__builtin_strcmp(CF_PMIX_##name, PMIX_##name), 0)
#define SIZE(name) SAME(sizeof(struct cf_pmix_##name), sizeof(pmix_##name##_t))
#define FIELD(name, field) \\
    SAME(offsetof(struct cf_pmix_##name, field), offsetof(pmix_##name##_t, field)) \\
    SAME(sizeof(((struct cf_pmix_##name *)0)->field), sizeof(((pmix_##name##_t *)0)->field))
#define FUNCTION(result, name, parameters) \\
    _Static_assert(__builtin_types_compatible_p(result parameters, __typeof__(PMIx_##name)), #name);

CONSTANT(SUCCESS) CONSTANT(OPERATION_SUCCEEDED) CONSTANT(RANK_WILDCARD) CONSTANT(GLOBAL)
CONSTANT(BOOL) CONSTANT(STRING) CONSTANT(UINT32)
KEY(JOB_SIZE) KEY(COLLECT_DATA) KEY(IMMEDIATE)
SIZE(proc) FIELD(proc, nspace) FIELD(proc, rank)
SIZE(value) FIELD(value, type)
FIELD(value, data.flag) FIELD(value, data.string) FIELD(value, data.uint32)
SIZE(info) FIELD(info, key) FIELD(info, flags) FIELD(info, value)
CF_PMIX_FUNCTIONS(FUNCTION, pmix_proc_t, pmix_value_t, pmix_info_t)
"""


def output(*command, text=None):
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, timeout=60, check=True
    ).stdout


def test_the_declarations_match_the_real_header():
    try:
        flags = output(tool("pkg-config"), "--cflags", "pmix").split()
    except subprocess.CalledProcessError:
        pytest.skip("pkg-config found no pmix")
    output("cc", "-w", "-fsyntax-only", f"-I{SOURCE}", *flags, "-x", "c", "-", text=CHECKS)


def test_the_library_links_neither_pmix_nor_mpi():
    dynamic = output("readelf", "-dW", "--dyn-syms", PROGRAMS / "../../lib/libcollforge.so.1")
    assert "cf_comm_init_env" in dynamic
    assert [word for word in ("PMI", "MPI_", "libpmi", "libmpi") if word in dynamic] == []
