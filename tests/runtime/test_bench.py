"""collforge-bench on host memory, and on GPU memory as far as it goes with no GPU."""

import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from harness import run, write

BUILD = Path(os.environ["CF_TEST_BUILD"])
BENCH = BUILD / "bin/collforge-bench"
FAKE = str(BUILD / "tests/runtime/libcf_fake_cuda.so")
NO_DRIVER = {"COLLFORGE_LIBCUDA": "/no/such/file"}
OPS = ["allreduce", "scatter", "gather", "broadcast", "reduce", "allgather", "reduce_scatter"]

# Flips the last bit of rank 1's sums of f32. The bench's own collectives use other types.
SPOILER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
typedef int allreduce(void *, void *, char *, size_t, int, int, int, void *);
int cf_comm_rank(void *comm);
int cf_allreduce(void *comm, void *send, char *recv, size_t count, int dtype, int redop,
                 int memory, void *stream)
{
    allreduce *real = (allreduce *)dlsym(RTLD_NEXT, "cf_allreduce");
    int status = real(comm, send, recv, count, dtype, redop, memory, stream);
    if (dtype == 8 && cf_comm_rank(comm) == 1)
        recv[4 * (count - 1)] ^= 1;
    return status;
}
"""

# Prints where the buffers of a sum of f32 lie. With CF_TEST_SLOW it moves the bench's clock on by a
# minute for each switch point, at 256 elements and at that many, that parts such a call's size from
# its algorithm.
SPY = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
typedef int allreduce(void *, size_t, size_t, size_t, int, int, int, void *);
typedef int init(void *, int, int, void *, void **);
static void *one_shot, *halving;
static _Thread_local long lost_s;
int cf_comm_init(void *id, int rank, int ranks, void *config, void **comm)
{
    int status = ((init *)dlsym(RTLD_NEXT, "cf_comm_init"))(id, rank, ranks, config, comm);
    const char *points = getenv("COLLFORGE_SWITCH_POINTS");
    if (points && strstr(points, "allreduce=1G:1G:1G"))
        one_shot = *comm;
    if (points && strstr(points, "allreduce=0:1G:0:1G"))
        halving = *comm;
    return status;
}
int cf_allreduce(void *comm, size_t send, size_t recv, size_t count, int dtype, int redop,
                 int memory, void *stream)
{
    allreduce *real = (allreduce *)dlsym(RTLD_NEXT, "cf_allreduce");
    int algorithm = comm == one_shot ? 0 : comm == halving ? 1 : 2;
    if (dtype == 8 && !getenv("CF_TEST_SLOW"))
        fprintf(stderr, "at %zu and %zu\\n", send % 256, recv % 256);
    else if (dtype == 8)
        lost_s += 60 * abs(algorithm - (count > 256) - (count > atol(getenv("CF_TEST_SLOW"))));
    return real(comm, send, recv, count, dtype, redop, memory, stream);
}
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = ((int (*)(clockid_t, void *))dlsym(RTLD_NEXT, "clock_gettime"))(clock, now);
    Dl_info caller;
    if (lost_s && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "collforge-bench"))
        now->tv_sec += lost_s;
    return status;
}
"""


def bench(*arguments, **environment):
    environment = {"COLLFORGE_LIBCUDA": FAKE, "COLLFORGE_TIMEOUT": 90, **environment}
    return run(BENCH, *arguments, env=environment, status=None, timeout=100)


def rows_of(*arguments, **environment):
    result = bench(*arguments, "--json", **environment)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def job(ranks, *arguments, **environment):
    """Each rank's result, started with the variables that torchrun would set."""
    with socket.socket() as held, TemporaryDirectory() as folder, ThreadPoolExecutor(ranks) as pool:
        held.bind(("127.0.0.1", 0))
        environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": held.getsockname()[1]}
        environment |= {"WORLD_SIZE": ranks, "COLLFORGE_JOIN_DIR": folder}

        def start(rank):
            node = f"node{rank % 2}"
            return bench(*arguments, RANK=rank, COLLFORGE_HOST_ID=node, **environment)

        return list(pool.map(start, range(ranks)))


def library(folder, source):
    run("cc", "-shared", "-fPIC", write(folder / "it.c", source), "-o", folder / "it.so", "-ldl")
    return folder / "it.so"


@pytest.fixture(scope="module")
def spoiled(tmp_path_factory):
    spoiler = library(tmp_path_factory.mktemp("spoiler"), SPOILER)
    return {"LD_PRELOAD": spoiler, "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ([], "name an op"),
        (["alreduce"], '"alreduce": expected one of allreduce scatter gather'),
        (["gather", "scatter"], '"scatter"'),
        (["gather", "--ranks", "1025"], "from 1 to 1024"),
        (["gather", "--ranks"], '"--ranks" needs a value'),
        (["gather", "--rnaks", "2"], '"--rnaks" is not a flag'),
        (["gather", "--ranks", "2", "--root", "2"], "the ranks are 0 to 1"),
        (["gather", "--max", "1.5M"], '"1.5M"'),
        (["gather", "--min", "2K", "--max", "1K"], "--min is above --max"),
        (["gather", "--sizes", "1K,,2K"], 'a size of --sizes is ""'),
        (["gather", "--sizes", ",".join(["8"] * 65)], "up to 64"),
        (["gather", "--sizes", "1K", "--factor", "2"], "takes the place of"),
        (["gather", "--offset", "-1"], '"-1"'),
        (["--tune", "--max", "1K"], "--tune chooses its sizes"),
        (["--tune", "--type", "f8e4m3"], "another type"),
        (["--tune"], "one rank has nothing to tune"),
        (["gather", "--type", "float"], "bf16 f32"),
        (["gather", "--memory", "disk"], '"disk"'),
        (["gather", "--root", "1"], "the ranks are 0 to 0"),
        (["gather", "--nodes", "2"], "add --ranks"),
        (["gather", "--threads"], "add --ranks"),
        (["gather", "--ranks", "2", "--nodes", "3"], "every node needs a rank"),
        (["gather", "--memory", "host", "--graph"], "--graph is for GPU memory"),
        (["gather", "--memory", "host", "--registered"], "--registered is for GPU memory"),
    ],
)
def test_input_that_is_not_understood_is_quoted(arguments, text):
    result = bench(*arguments, **NO_DRIVER)
    assert result.returncode == 2
    assert text in result.stderr
    assert result.stdout == ""


def test_help_needs_no_driver():
    result = bench("--help", **NO_DRIVER)
    assert result.returncode == 0
    assert "--registered" in result.stdout


@pytest.mark.parametrize("flags", [["--memory", "gpu"], ["--graph", "--ranks", "3"]])
def test_no_driver_is_a_plain_error_for_gpu_memory(flags):
    result = bench("allreduce", *flags, **NO_DRIVER)
    assert result.returncode == 1
    assert result.stderr.count("cannot open the NVIDIA driver (/no/such/file") == 1
    assert "this run needs a GPU" in result.stderr


def test_a_gpu_with_no_code_is_told_what_to_add():
    # No build for the tests has Tegra code or PTX this old.
    result = bench("allreduce", "--ranks", "2", CF_TEST_CC="72")
    assert result.returncode == 1
    assert "has no code for GPU 0 (Fake GPU, CC 7.2)" in result.stderr
    assert "built it for sm_" in result.stderr
    assert "Add 7.2 to the arch list" in result.stderr


@pytest.mark.parametrize(("op", "flags"), [*((op, []) for op in OPS), ("allreduce", ["--threads"])])
def test_a_wrong_result_is_exit_1(op, flags):
    """The stand-in driver runs no kernel, so the output keeps its poison."""
    result = bench(op, "--ranks", "4", "--max", "1K", "--json", *flags)
    if "has no code" in result.stderr:
        pytest.skip("this build has no code for CC 9.0")
    assert result.returncode == 1
    assert "wrong result" in result.stderr
    assert "element 0 of recv has the bits 0xa5a5a5a5" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("op", "flags", "nodes", "transport"),
    [
        ("allreduce", [], 1, "shm"),
        ("scatter", ["--threads"], 1, "shm"),
        *((op, ["--nodes", "5"], 5, "tcp") for op in OPS),
    ],
)
def test_host_memory(op, flags, nodes, transport):
    sizes = ["--min", "448", "--max", "448K", "--factor", "1024"]
    flags = ["--memory", "host", "--ranks", "7", "--root", "3", *flags]
    rows = rows_of(op, *sizes, *flags, COLLFORGE_TRANSPORT="tcp")
    assert [row["bytes"] for row in rows] == [448, 448 << 10]
    for row in rows:
        assert (row["ranks"], row["nodes"], row["transport"]) == (7, nodes, transport)
        assert row["memory"] == "host" and row["time_us"] > 0


def test_the_table_names_the_run():
    flags = ["--ranks", "4", "--nodes", "3", "--type", "bf16", "--reduction", "avg", "--max", "16"]
    result = bench("allreduce", *flags, COLLFORGE_TRANSPORT="tcp", **NO_DRIVER)
    heading = "allreduce of bf16 (avg), 4 processes on 3 pretend nodes, host memory, transport tcp"
    assert result.stdout.splitlines()[0] == heading, result.stderr
    assert result.stdout.count("right") == 2


def test_with_no_launcher_and_no_gpu_it_is_one_rank_on_the_host():
    [row] = rows_of("allreduce", "--max", "8", **NO_DRIVER)
    assert (row["ranks"], row["memory"]) == (1, "host")


@pytest.mark.parametrize("flags", [[], ["--ranks", "2"]])
def test_host_memory_loads_no_driver(flags, tmp_path):
    trap = library(tmp_path, "void _exit(int); __attribute__((constructor)) void f() {_exit(9);}")
    assert bench("gather", "--max", "8", *flags, COLLFORGE_LIBCUDA=trap).returncode == 9
    assert rows_of("gather", "--max", "8", "--memory", "host", *flags, COLLFORGE_LIBCUDA=trap)


def test_144_ranks():
    [row] = rows_of("allreduce", "--memory", "host", "--ranks", "144", "--min", "4K", "--max", "4K")
    assert row["ranks"] == 144


def test_buffers_that_cannot_fit_are_an_error():
    result = bench("allreduce", "--memory", "host", "--ranks", "4", "--min", "65536G")
    assert result.returncode == 1
    assert result.stderr.count("would take 536870912 MiB") == 1


def test_one_wrong_bit_on_one_rank_is_found(spoiled):
    result = bench("allreduce", "--memory", "host", "--ranks", "3", "--min", "1M", **spoiled)
    assert result.returncode == 1
    assert "wrong result: rank 1 of 3" in result.stderr
    assert "element 262143 of recv" in result.stderr
    assert "right" not in result.stdout


def test_in_a_job_rank_0_alone_prints():
    flags = ["--min", "1K", "--max", "1K", "--json"]
    results = job(5, "allreduce", *flags, COLLFORGE_TRANSPORT="tcp", **NO_DRIVER)
    assert [result.returncode for result in results] == [0] * 5, results[0].stderr
    assert [result.stdout for result in results[1:]] == [""] * 4
    [row] = json.loads(results[0].stdout)
    assert (row["ranks"], row["nodes"], row["transport"]) == (5, 2, "tcp")


def test_in_a_job_a_wrong_result_is_exit_1_on_every_rank(spoiled):
    results = job(3, "allreduce", "--memory", "host", "--json", **spoiled)
    assert [result.returncode for result in results] == [1] * 3
    assert ["wrong result" in result.stderr for result in results] == [False, True, False]
    assert not any(result.stdout for result in results)


def test_in_a_job_gpu_memory_is_the_default_where_there_is_a_gpu():
    """The stand-in driver runs no kernel, so the output keeps its poison."""
    [result] = job(1, "allreduce", "--max", "8")
    if "has no code" in result.stderr:
        pytest.skip("this build has no code for CC 9.0")
    assert "Fake GPU" in result.stdout
    assert "has the bits 0xa5a5a5a5" in result.stderr


def test_ranks_is_for_no_job_of_several_tasks():
    flags = ["--memory", "host", "--ranks", "2", "--max", "8"]
    for result in job(2, "gather", *flags):
        assert result.returncode == 2
        assert "leave out --ranks" in result.stderr
    assert job(1, "gather", *flags)[0].returncode == 0


def test_a_failure_shows_though_the_caller_ignores_its_children(spoiled):
    shell = ["bash", "-c", 'trap "" CHLD; exec "$@"', "-"]
    flags = ["--memory=host", "--ranks=2", "--max=8"]
    run(*shell, BENCH, "allreduce", *flags, env=spoiled, status=1, timeout=100)


def test_listed_sizes_run_in_rising_order():
    flags = ["--memory", "host", "--ranks", "2", "--sizes", "1K,12,1028,1K", "--offset", "3"]
    assert [row["count"] for row in rows_of("allreduce", *flags)] == [3, 256, 257]


@pytest.fixture(scope="module")
def spied(tmp_path_factory):
    spy = library(tmp_path_factory.mktemp("spy"), SPY)
    return {"LD_PRELOAD": spy, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def test_an_offset_moves_both_buffers(spied):
    flags = ["--memory", "host", "--ranks", "1", "--sizes", "8", "--offset", "3"]
    assert "at 12 and 12" in bench("allreduce", *flags, **spied).stderr


def test_tune_prints_a_setting_that_is_accepted():
    flags = ["--memory", "host", "--ranks", "2"]
    result = bench("--tune", "--threads", *flags)
    found = re.fullmatch(r"(COLLFORGE_\w+)=(allreduce=::\d+K?,reduce=:\d+K?)\n", result.stdout)
    assert found, result.stderr
    assert rows_of("allreduce", *flags, "--sizes", "64", **{found[1]: found[2]})


def test_tune_in_a_job_finds_the_planted_crossovers(spied):
    results = job(2, "allreduce", "--tune", "--memory", "host", CF_TEST_SLOW=8192, **spied)
    assert [result.returncode for result in results] == [0, 0], results[0].stderr
    setting = "COLLFORGE_SWITCH_POINTS=allreduce=::1K:32K\n"
    assert [result.stdout for result in results] == [setting, ""]


def test_tune_on_one_node_counts_what_a_rank_reads_of_the_others(spied):
    flags = ["--tune", "--memory", "host", "--ranks", "3"]
    result = bench("allreduce", *flags, CF_TEST_SLOW=256, **spied)
    assert result.stdout == "COLLFORGE_SWITCH_POINTS=allreduce=::2K\n", result.stderr


def test_tune_says_that_an_op_has_no_point():
    result = bench("gather", "--tune", "--memory", "host", "--ranks", "2")
    assert (result.returncode, result.stdout) == (1, "")
    assert "only allreduce and reduce" in result.stderr
