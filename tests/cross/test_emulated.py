"""The aarch64 packages and tests under QEMU, with 4 and 64 KiB pages."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from cross.aarch64 import dist, emulator, from_matrix, need, on_x86_64, sysroot
from harness import BUILDER, SOURCE, collforge_json, run

pytestmark = on_x86_64

# With larger pages than the host's, QEMU 7.2 crashes in the 2.28 loader, so Debian's glibc serves.
PAGES = {4096: [], 65536: ["-p", "65536", "-L", "/usr/aarch64-linux-gnu"]}
# Quick ones. QEMU cannot run those that start programs, make namespaces or need MADV_DONTFORK.
UNIT_TESTS = [
    *["base_error", "base_fatbin", "base_settings", "base_target", "base_text"],
    *["builder_check", "builder_op_ini", "host_tree", "launch_allgather", "runtime_reference"],
]
SCENARIOS = ["cluster", "edges", "mismatch", "refusal"]


@pytest.fixture(params=PAGES, ids=lambda size: f"{size >> 10}KiB")
def qemu(request):
    command = emulator(*PAGES[request.param])
    result = run(*command, sysroot("aarch64") / "usr/bin/getconf", "PAGESIZE", status=None)
    if result.stdout.strip() != str(request.param):
        pytest.skip(f"this QEMU cannot show pages of {request.param} bytes")
    return command


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    run("tar", "-xf", from_matrix("collforge-cu*-ib-*-aarch64.tar.gz"), "-C", folder)
    return next(folder.glob("aarch64/*"))


@pytest.mark.parametrize(
    ("op", "nodes", "transport"),
    [("allreduce", 1, "shm"), ("allreduce", 2, "tcp"), ("gather", 2, "tcp")],
)
def test_the_packaged_bench_gets_right_results(qemu, tree, op, nodes, transport):
    flags = ["--memory=host", "--ranks=3", f"--nodes={nodes}", "--min=16K", "--max=256K", "--json"]
    env = {"COLLFORGE_TRANSPORT": "tcp" if any(Path("/sys/class").glob("infiniband/*")) else None}
    result = run(*qemu, tree / "bin/collforge-bench", op, *flags, env=env, timeout=200)
    rows = json.loads(result.stdout)
    assert len(rows) > 1 and all((row["ranks"], row["transport"]) == (3, transport) for row in rows)


def test_the_packaged_builder_reads_a_library_as_this_one_does(qemu, tree):
    library = tree / "lib/libcollforge.so.1"
    [there] = json.loads(
        run(*qemu, tree / "libexec/collforge", "inspect", "--json", library).stdout
    )
    [here] = collforge_json("inspect", library)
    assert there["targets"] == here["targets"] != []


def fetch_cmocka(folder, scratch):
    """Unpacks Debian's arm64 build, by package lists of our own. Installs nothing."""
    need("apt-get", "dpkg-deb")
    if os.environ.get("COLLFORGE_OFFLINE", "").lower() not in ("", "0", "false", "no", "off"):
        pytest.skip("COLLFORGE_OFFLINE is set, and cmocka for aarch64 is not in the cache")
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
    apt += ["-o", "APT::Architecture=arm64", "-o", "APT::Architectures=arm64"]
    run(*apt, "update", status=None)
    if run(*apt, "download", "libcmocka0", "libcmocka-dev", cwd=scratch, status=None).returncode:
        pytest.skip("apt-get cannot download cmocka for arm64")
    for package in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", package, scratch / "tree")
    new = shutil.copytree(scratch / "tree/usr", f"{folder}.{os.getpid()}", symlinks=True)
    os.replace(new, folder)


@pytest.fixture(scope="module")
def cmocka(tmp_path_factory):
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("COLLFORGE_CACHE") or Path(home) / "collforge") / "cmocka-aarch64"
    if not folder.exists():
        fetch_cmocka(folder, tmp_path_factory.mktemp("apt"))
    return folder


@pytest.fixture(scope="module")
def build(tmp_path_factory, cmocka):
    """The tests of this tree for aarch64, linked with the objects that the matrix has compiled."""
    folder = tmp_path_factory.mktemp("build")
    lender = min((dist().parent / "build").glob("host/*-aarch64"), default=None)
    if not lender:
        pytest.skip("nothing was built for aarch64")
    kept = "COLLFORGE_(PLAN|FATBIN_DIR|SYSROOT)|CMAKE_(TOOLCHAIN_FILE|C_COMPILER)"
    lines = (lender / "CMakeCache.txt").read_text().splitlines()
    run(
        *["cmake", "-S", SOURCE, "-B", folder, "-GNinja", f"-DCOLLFORGE_BUILDER={BUILDER}"],
        *[f"-D{line}" for line in lines if re.match(f"({kept}):", line)],
        *["-DCOLLFORGE_TESTS=ON", "-DCOLLFORGE_WERROR=ON", "-DCOLLFORGE_OUTSIDE_OPS=OFF"],
        *[f"-DCOLLFORGE_REUSE_CPU={lender}", f"-DCOLLFORGE_REUSE_TOOLKIT={lender}"],
        *["-DCMAKE_C_FLAGS_RELEASE=-O0", f"-DCMOCKA_INCLUDE_DIR={cmocka}/include"],
        f"-DCMOCKA_LIBRARY={cmocka}/lib/aarch64-linux-gnu/libcmocka.so",
    )
    run("cmake", "--build", folder, "--target", *UNIT_TESTS, "host_memory")
    return folder


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_a_unit_test_passes(build, name):
    [program] = build.glob(f"tests/*/{name}")
    assert "[  PASSED  ]" in run(*emulator(), program, cwd=program.parent, timeout=200).stderr


def test_the_host_scenarios_pass(build, qemu):
    names = SCENARIOS if "-p" not in qemu else SCENARIOS[:2]
    output = run(*qemu, build / "bin/host_memory", *names, timeout=600).stdout
    assert all(name in output for name in names) and " 0 failed" in output
