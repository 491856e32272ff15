"""The reductions on CPUs that QEMU emulates."""

import json
import os
import platform
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, run

BUILD = Path(os.environ["CF_TEST_BUILD"])
CROSS = "aarch64-linux-gnu-gcc"
COMMON = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
COMMON += [f"-I{SOURCE}", f"-I{SOURCE}/runtime/include"]
SKIPPED = 77

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host is not x86_64")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def own_flags(source):
    """The -f flags that the build gives a file."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if entry["file"].endswith(source))
    return [word for word in command.split() if word.startswith("-f") and "sanitize" not in word]


def test_neon_is_exact_despite_a_packagers_fast_math(tmp_path):
    need(CROSS, "qemu-aarch64")
    flags = [*COMMON, "-O2", "-ffast-math", *own_flags("runtime/reduce/neon.c")]
    run(CROSS, *flags, "-c", *SOURCE.glob("runtime/reduce/*.c"), cwd=tmp_path)
    sources = [SOURCE / "tests/reduce" / name for name in ("model.c", "test_flavour.c")]
    objects = list(tmp_path.glob("*.o"))
    flags = [*COMMON, "-O2", "-ffp-contract=off", "-static"]
    run(CROSS, *flags, *sources, *objects, "-lm", "-o", tmp_path / "test")
    output = run("qemu-aarch64", "-cpu", "neoverse-n1", tmp_path / "test").stdout
    assert "cf_reduce uses neon" in output
    assert "passed neon" in output
    assert "passed plain" in output


@pytest.mark.parametrize(
    ("cpu", "flavour"),
    [
        ("qemu64", "plain"),
        ("IvyBridge", "plain"),
        ("Haswell,-f16c", "plain"),
        ("Haswell,-xsave", "plain"),
        ("Haswell", "avx2"),
    ],
)
def test_an_older_cpu_gets_only_what_it_has(cpu, flavour):
    need("qemu-x86_64")
    if "COLLFORGE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("ASan does not run under QEMU")
    result = run("qemu-x86_64", "-cpu", cpu, BUILD / "bin/reduce_flavour", "avx512", status=SKIPPED)
    assert f"cf_reduce uses {flavour}" in result.stdout
