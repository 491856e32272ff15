"""The tarballs on a shared file system: each node's choice, and one job of all variants."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import run, script
from systems import CPU, LAUNCHING, tool, variants

DRIVER = Path(os.environ["CF_TEST_BUILD"]) / "tests/runtime/libcf_fake_cuda.so"
ALL = ["cu12-ib", "cu13-noib", "cu13-ib", "cu12-noib"]
CALLS = {
    "allreduce": ["allreduce"],
    "bf16": ["allreduce", "--type=bf16"],
    "scatter": ["scatter", "--root=1"],
    "gather": ["gather", "--root=2"],
}


@pytest.fixture(scope="module")
def start(shared):
    if sorted(variants()) != sorted(ALL):
        pytest.skip("the matrix lacks a variant")
    return shared / CPU / "cu12-noib/bin/collforge-run"


@pytest.fixture(scope="module")
def on_arm(shared, tmp_path_factory):
    """The variables of an aarch64 node. Scripts stand in for binfmt_misc, which is the host's."""
    if CPU != "x86_64" or len(list(shared.glob("aarch64/cu*"))) < len(ALL):
        pytest.skip("the matrix lacks a variant for another CPU")
    qemu = f"{tool('qemu-aarch64')} -L /usr/aarch64-linux-gnu"
    for name in ["bench", "doctor"]:
        for program in list(shared.glob(f"aarch64/cu*/bin/collforge-{name}")):
            program.rename(f"{program}.arm")
            script(program, f'exec {qemu} "$0.arm" "$@"')
    folder = tmp_path_factory.mktemp("arm")
    script(folder / "uname", f'[ "$1" = -m ] && echo aarch64 || {shutil.which("uname")} "$@"')
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def node(tmp_path, cc=None):
    gpu = {"COLLFORGE_LIBCUDA": DRIVER, "CF_TEST_CC": cc} if cc else {}
    return {"TMPDIR": tmp_path, "COLLFORGE_TRANSPORT": "tcp", **gpu}


@pytest.mark.parametrize(("cc", "variant"), [(70, "cu12-noib"), (90, "cu13-noib")])
def test_a_node_takes_the_newest_cuda_that_serves_its_gpu(start, tmp_path, cc, variant):
    result = run(start, "collforge-doctor", "--fit", env=node(tmp_path, cc))
    assert re.fullmatch(rf"[1-9]\d* {variant}: cubins .*\n", result.stdout)
    assert result.stderr == ""


def test_a_loaded_module_does_not_sway_the_choice(start, shared, tmp_path):
    env = node(tmp_path, 70) | {"LD_LIBRARY_PATH": shared / CPU / "cu13-ib/lib"}
    libraries = run(start, "ldd", shared / CPU / "cu13-ib/bin/collforge-bench", env=env).stdout
    assert f"=> {shared}/{CPU}/cu12-noib/lib/libcollforge.so.1" in libraries


def test_a_gpu_that_no_variant_serves_is_named_and_host_memory_works(start, tmp_path):
    flags = ["allreduce", "--memory=host", "--max=8"]
    error = run(start, "collforge-bench", *flags, env=node(tmp_path, 120)).stderr
    assert "no variant fits" in error and error.count("12.0") >= len(ALL)


def test_an_arm_node_takes_an_arm_variant_from_any_copy(start, shared, on_arm, tmp_path):
    result = run(start, "--prefix", env=node(tmp_path) | on_arm)
    assert (result.stdout, result.stderr) == (f"{shared}/aarch64/cu13-noib\n", "")


def job(launcher, start, ranks, call, tmp_path):
    """Runs the bench, which checks every result. Returns its rows and the ranks' variants."""
    command = []
    for variables in ranks:
        words = [f"{name}={value}" for name, value in (node(tmp_path) | variables).items()]
        command += [":", "-n", "1", "env", "COLLFORGE_LOG=info", *words, start, "collforge-bench"]
        command += [*call, "--memory=host", "--min=40", "--max=1M", "--factor=150", "--json"]
    result = run(tool(launcher), *command[1:], env=LAUNCHING, timeout=300)
    taken = re.findall(r"collforge-run: \S+ takes .*/(\w+/cu\d+-(?:no)?ib)", result.stderr)
    return json.loads(result.stdout), sorted(taken)


# MPICH's launcher, because Open MPI's would need a PMIx library for aarch64.
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("nodes", [1, 3])
def test_one_job_mixes_all_eight_variants(start, on_arm, nodes, call, tmp_path):
    ranks = [cpu | {"COLLFORGE_VARIANT": variant} for variant in ALL for cpu in ({}, on_arm)]
    for rank, variables in enumerate(ranks):
        variables["COLLFORGE_HOST_ID"] = f"node{rank // 3 % nodes}"
    rows, taken = job("mpirun.mpich", start, ranks, CALLS[call], tmp_path)
    assert taken == sorted(f"{cpu}/{variant}" for variant in ALL for cpu in [CPU, "aarch64"])
    transport = "shm" if nodes == 1 else "tcp"
    assert [(row["ranks"], row["nodes"], row["transport"]) for row in rows] == [
        (8, nodes, transport)
    ] * 3


def test_unlike_nodes_choose_for_themselves_under_open_mpi(start, tmp_path):
    ranks = [node(tmp_path, cc) | {"COLLFORGE_HOST_ID": cc} for cc in (70, 70, 90, 90)]
    rows, taken = job("mpirun.openmpi", start, ranks, CALLS["allreduce"], tmp_path)
    assert taken == [f"{CPU}/cu12-noib"] * 2 + [f"{CPU}/cu13-noib"] * 2
    assert {(row["ranks"], row["nodes"]) for row in rows} == {(4, 2)}
