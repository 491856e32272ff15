"""libcollforge.so.1 and its headers, seen from outside."""

import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["CF_TEST_BUILD"])
SOURCE = Path(__file__).parents[2]
FOLDERS = [
    BUILD / "include",
    SOURCE / "base/include",
    SOURCE / "runtime/include",
    *sorted(SOURCE.glob("ops/*/include")),
]
HEADERS = [header for folder in FOLDERS for header in sorted(folder.rglob("*.h"))]


def output(*command, text=None):
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, timeout=60, check=True
    ).stdout


def test_exactly_the_declared_functions_are_exported_and_all_are_versioned():
    declared = {
        name
        for header in HEADERS
        for name in re.findall(r"^\w[\w ]*[ *](cf_\w+)\(", header.read_text(), re.MULTILINE)
    }
    symbols = output("nm", "-D", "--defined-only", BUILD / "lib/libcollforge.so.1")
    exported = dict(re.findall(r" [^A ] (\w+)(@@\S+)?$", symbols, re.MULTILINE))
    assert "cf_allreduce" in declared
    assert set(exported) == declared
    assert all(version.startswith("@@COLLFORGE_") for version in exported.values())


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c11"), ("c++", "c++11")])
def test_each_header_stands_alone_without_cuda(compiler, language):
    flags = [f"-std={language}", "-x", language[:-2], "-Wall", "-Wextra", "-pedantic", "-Werror"]
    flags += [f"-I{folder}" for folder in FOLDERS]
    for header in HEADERS:
        text = f'#include "{header}"\nint used;\n'
        read = output(compiler, *flags, "-fsyntax-only", "-MD", "-MF", "-", "-", text=text)
        assert header.name in read
        assert not re.search(r"/cuda\w*\.h", read)


def test_every_setting_is_documented():
    names = re.findall(r'\{PREFIX "(\w+)"', (SOURCE / "base/settings.c").read_text())
    manual = "".join(page.read_text() for page in SOURCE.glob("docs/*.md"))
    assert "TIMEOUT" in names
    assert [name for name in names if f"COLLFORGE_{name}" not in manual] == []


def test_no_program_brings_its_own_copy_of_a_library_function():
    programs = [*BUILD.glob("bin/gpu_*"), BUILD / "bin/collforge-bench"]
    for program in programs:
        assert " cf_" not in output("nm", "-D", "--defined-only", program), program
