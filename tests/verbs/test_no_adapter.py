"""The IB variant on a node that has no adapter, or no libibverbs, or an old one."""

import json
import re
from pathlib import Path

import pytest
from harness import SOURCE, dynamic, run, write
from verbs.variant import BENCH, BUILD, needs_ib

pytestmark = needs_ib


def expect_tcp_because(reason, **env):
    command = [
        BENCH,
        "allreduce",
        "--memory=host",
        "--ranks=2",
        "--nodes=2",
        "--max=8",
        "--json",
    ]
    env["COLLFORGE_IFNAME"] = "lo"
    quiet = run(*command, env=env)
    assert [row["transport"] for row in json.loads(quiet.stdout)] == ["tcp"]
    assert "InfiniBand" not in quiet.stderr
    forced = run(*command, env={**env, "COLLFORGE_TRANSPORT": "ib"}, status=1)
    assert reason in forced.stderr


def old_library(folder, version):
    """Has what rdma-core 31 has of our functions, under `version`. It finds no adapter."""
    header = (SOURCE / "runtime/net/verbs/library.h").read_text()
    names = re.findall(r'X\((\w+), "1\.1"\)', header)
    first = ["create_comp_channel", "destroy_comp_channel"]
    source = "".join(
        f"void *ibv_{name}(void) {{ static void *no; return &no; }}\n" for name in names + first
    )
    blocks = {"1.0": first, version: names}
    versions = "".join(
        f"IBVERBS_{number} {{ {' '.join(f'ibv_{name};' for name in block)} }};\n"
        for number, block in blocks.items()
    )
    run(
        *("cc", "-shared", "-fPIC", write(folder / "old.c", source)),
        f"-Wl,--version-script={write(folder / 'old.map', versions)}",
        *("-o", folder / "libibverbs.so.1"),
    )
    return folder


def test_libibverbs_is_not_linked():
    library = BUILD / "lib/libcollforge.so"
    assert not [name for name in dynamic(library, "NEEDED") if "verbs" in name]
    assert "ibv_" not in run("readelf", "--dyn-syms", "--wide", library).stdout


def test_a_node_with_no_adapter_uses_tcp():
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this machine has an adapter")
    if not Path("/etc/libibverbs.d").exists():
        pytest.skip("rdma-core is not installed")
    expect_tcp_because("libibverbs finds no adapter", COLLFORGE_IB_DEVICE="mlx5_0")


def test_a_node_with_no_library_uses_tcp(tmp_path):
    write(tmp_path / "libibverbs.so.1", "")
    expect_tcp_because("rdma-core's library cannot be opened", LD_LIBRARY_PATH=tmp_path)


def test_the_newer_functions_may_be_missing(tmp_path):
    expect_tcp_because("libibverbs finds no adapter", LD_LIBRARY_PATH=old_library(tmp_path, "1.1"))


def test_functions_of_another_version_are_not_taken(tmp_path):
    expect_tcp_because("@IBVERBS_1.1", LD_LIBRARY_PATH=old_library(tmp_path, "2.0"))
