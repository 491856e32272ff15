"""What the tests of cross builds share."""

import functools
import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from harness import collforge, collforge_json, run

on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host is not x86_64")
MACHINES = {"x86_64": "X86-64", "aarch64": "AArch64"}


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def dist():
    return Path(os.environ["CF_TEST_DIST"])


def from_matrix(pattern):
    return next(iter(sorted(dist().glob(pattern))), None) or pytest.skip(f"no {pattern} was built")


@functools.cache
def sysroot(cpu):
    """The glibc 2.28 sysroot. Fetches it if need be, or skips."""
    flags = ["fetch", "--archs=9.0", "--ib=off", "--package=tgz", f"--cpu={cpu}"]
    if collforge(*flags, status=None).returncode == 1:
        pytest.skip(f"nothing can be built for {cpu}")
    [toolchain] = collforge_json(*flags, "--offline")["toolchains"]
    return Path(toolchain["sysroot"] or pytest.skip(f"there is no sysroot for {cpu}"))


def emulator(*flags):
    need("qemu-aarch64")
    return ["qemu-aarch64", "-L", sysroot("aarch64"), *flags]


def glibc_needed(*files):
    versions = run("readelf", "--version-info", *files).stdout
    return max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions))


def is_for(cpu, path):
    return MACHINES[cpu] in run("readelf", "--file-header", path).stdout


def programs_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
