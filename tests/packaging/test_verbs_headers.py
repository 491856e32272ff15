"""Finding, fetching and doing without rdma-core's headers, by the builder and by plain CMake."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import (
    BUILDER,
    QUICK,
    SOURCE,
    collforge_json,
    hiding_verbs_headers,
    need_namespaces,
    run,
    script,
    toolkit,
    verbs_references,
    write,
)

OLD = "struct ibv_mr *ibv_reg_mr(void);\n"
NEW = OLD + "struct ibv_mr *ibv_reg_mr_iova2(void);\n"
PROBE_PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(probe C)
include([[{SOURCE}/cmake/CollforgeVerbs.cmake]])
add_library(probe OBJECT probe.c)
target_compile_options(probe PRIVATE -g -Wall -Werror)
target_link_libraries(probe PRIVATE cf_verbs_headers)
"""
PROBE = """
#include <infiniband/verbs.h>
#if __has_include(<neighbour.h>)
#error the whole folder is on the include path
#endif
void *probe(void) { return ibv_reg_mr_iova2(); }
"""


class Machine:
    """One with no verbs header and an empty cache."""

    def __init__(self, folder):
        need_namespaces()
        self.folder = folder
        self.env = dict.fromkeys(["CMAKE_PREFIX_PATH", "CPATH", "C_INCLUDE_PATH"])
        self.env.update(QUICK, COLLFORGE_CACHE=folder / "cache")

    def run(self, *command, env=None, **options):
        env = {**self.env, **(env or {})}
        return run(*hiding_verbs_headers(), *command, env=env, cwd=self.folder, **options)

    def collforge(self, *arguments, **options):
        return self.run(BUILDER, *arguments, "--cuda", toolkit(), "--archs=9.0", **options)

    def lose_conda(self):
        for name in ["cmake", "ninja", "rpmbuild", "g++", "as", "sh", "mount", "unshare"]:
            script(self.folder / "bin" / name, f'exec "{shutil.which(name)}" "$@"')
        unset = dict.fromkeys(["MAMBA_EXE", "CONDA_EXE", "COLLFORGE_OFFLINE"])
        self.env.update(unset, PATH=self.folder / "bin")

    def untouched(self):
        return not (self.folder / "build").exists() and not (self.folder / "dist").exists()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def headers(prefix, text):
    write(prefix / "include/infiniband/verbs.h", text)
    return prefix


@pytest.mark.parametrize("flags", [[], ["--ib=on"], ["--ib=off,on"], ["--ib=on", "--package=none"]])
@pytest.mark.parametrize("obstacle", ["there is none", "failed with status 7", "forbids fetching"])
def test_the_builder_names_both_ways_out_before_it_compiles(machine, flags, obstacle):
    machine.lose_conda()
    if obstacle != "there is none":
        script(machine.folder / "bin/micromamba", "exit 7")
    if obstacle == "forbids fetching":
        flags = [*flags, "--offline"]
    error = machine.collforge("build", *flags, status=1).stderr
    assert all(text in error for text in [obstacle, "libibverbs-dev", "--ib off"]), error
    assert machine.untouched()


def test_they_are_missing_only_for_an_ib_variant(machine):
    def missing(*flags):
        plan = json.loads(machine.collforge("build", "--dry-run", "--json", *flags).stdout)
        return any("rdma-core" in title for title in plan["missing"])

    machine.run(BUILDER, "new", "my_op")
    assert missing() and missing("--ib=on")
    assert not missing("--ib=off") and not missing("--package=none") and not missing("--ops=my_op")
    assert machine.untouched()


def test_the_builder_passes_over_old_headers(machine):
    old, new = headers(machine.folder / "old", OLD), headers(machine.folder / "new", NEW)
    env = {"CMAKE_PREFIX_PATH": old}
    error = machine.collforge("build", "--offline", env=env, status=1).stderr
    assert f"{old}/include/infiniband/verbs.h, which is older than rdma-core 28" in error
    assert "--ib off" in error
    assert "older than rdma-core 28" in " ".join(
        machine.collforge("report", env=env).stdout.split()
    )
    report = machine.collforge("report", "--json", env={**env, "CPATH": new / "include"})
    assert json.loads(report.stdout)["ib_header"] == f"{new}/include/infiniband/verbs.h"


@pytest.mark.parametrize("old", [None, "CMAKE_PREFIX_PATH", "COLLFORGE_VERBS_INCLUDE_DIR"])
def test_plain_cmake_names_both_ways_out_and_never_downloads(machine, old):
    prefix = headers(machine.folder / "old", OLD)
    flags = [f"-D{old}={prefix}/include"] if old else []
    result = machine.run(
        "cmake", "-S", SOURCE, "-B", "b", "-DCOLLFORGE_USE_IB=ON", *flags, status=1
    )
    for way_out in ["libibverbs-dev", "-DCOLLFORGE_VERBS_INCLUDE_DIR=", "-DCOLLFORGE_USE_IB=OFF"]:
        assert way_out in result.stderr
    assert not (machine.folder / "cache").exists()


def test_a_cross_build_sees_neither_their_neighbours_nor_their_path_nor_older_ones(machine):
    old = headers(machine.folder / "old", OLD)
    new = headers(machine.folder / "the prefix", NEW + "static int unused;\n")
    write(new / "include/neighbour.h", "")
    write(machine.folder / "CMakeLists.txt", PROBE_PROJECT)
    write(machine.folder / "probe.c", PROBE)
    machine.env.update(CMAKE_PREFIX_PATH=f"{old}:{new}", CPATH=old / "include")
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_FIND_ROOT_PATH={machine.folder}/sysroot"]
    machine.run("cmake", "-B", "b", "-GNinja", *cross, "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    machine.run("cmake", "--build", "b")
    [compiled] = machine.folder.glob("b/**/probe.c.o")
    assert b"the prefix" not in compiled.read_bytes()

    headers(new, NEW + "#error upgraded\n")
    assert "upgraded" in machine.run("cmake", "--build", "b", status=1).stdout


def test_off_builds_without_them_and_on_with_fetched_ones(machine):
    def library(ib, variant):
        flags = ["--ib", ib, "--ops=allgather", "--package=tgz", "--offline"]
        machine.collforge("build", *flags)
        run("tar", "-xf", *machine.folder.glob(f"dist/*-{variant}-*.tar.gz"), cwd=machine.folder)
        [found] = machine.folder.glob(f"*/cu*-{variant}/lib/libcollforge.so.1")
        return found

    assert verbs_references(library("off", "noib")) == set()

    # The cache has no sysroot either, so that was built against the local glibc, and says so.
    versions = run(
        "readelf",
        "--version-info",
        *machine.folder.glob("*/cu*-noib/[bl]i[nb]*/*forge*"),
        status=None,
    )
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions.stdout)))
    index = json.loads((machine.folder / "dist/index.json").read_text())
    assert [file["glibc"] for file in index["files"] if "-noib-" in file["name"]] == [f"2.{newest}"]
    machine.env["COLLFORGE_SYSROOT"] = "none"

    fetched = machine.collforge("fetch", "--package=tgz", status=None)
    if fetched.returncode == 1 and "fetch" in fetched.stderr.splitlines()[-1]:
        pytest.skip(fetched.stderr.splitlines()[-1])
    assert f"rdma-core 28 or newer into {machine.folder}/cache/rdma-core-" in fetched.stderr
    machine.env["COLLFORGE_CACHE"] = (machine.folder / "cache").rename(machine.folder / "it moved")
    with_ib = library("on", "ib")
    assert "libibverbs.so.1" in verbs_references(with_ib)
    assert b"it moved" not in with_ib.read_bytes()


def test_the_runtime_compiles_with_the_oldest_headers_that_are_accepted(tmp_path):
    database = Path(os.environ["CF_TEST_BUILD"]) / "compile_commands.json"
    entries = json.loads(database.read_text()) if database.exists() else []
    commands = [entry["command"] for entry in entries if "runtime/net/verbs/" in entry["file"]]
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if not commands or not conda or os.environ.get("COLLFORGE_OFFLINE"):
        pytest.skip("this takes a build with IB on, and conda")
    create = [conda, "create", "--yes", "--override-channels", "--channel=conda-forge"]
    if run(*create, "--prefix", tmp_path / "old", "rdma-core=28", status=None).returncode:
        pytest.skip("rdma-core 28 cannot be fetched")

    header = f"{tmp_path}/old/include/infiniband/verbs.h"
    report = collforge_json("report", "--archs=9.0", env={"CMAKE_PREFIX_PATH": tmp_path / "old"})
    assert report["ib_header"] == header
    read = ""
    for compiler, *flags in map(shlex.split, commands):
        flags[flags.index("-o") + 1] = tmp_path / "out.o"
        read += run(compiler, f"-I{tmp_path}/old/include", *flags, "-O0", "-H").stderr
    assert header in read
