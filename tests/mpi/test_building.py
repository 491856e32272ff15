"""--mpi up to the plan, and the CMake route, for which the tests' own build stands."""

import json
import platform
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, collforge, collforge_json, files_in, run, script, write
from mpi.jobs import BUILD, FLAVOURS, adapter, play

CPU = platform.machine()
OTHER_CPU = "aarch64" if CPU == "x86_64" else "x86_64"
VERSION = (SOURCE / "VERSION").read_text().strip()
PLAN = ["build", "--archs=9.0", "--dry-run"]


def mpicc(flavour):
    return shutil.which(f"mpicc.{flavour}") or pytest.skip(f"there is no mpicc.{flavour}")


def pretender(folder, header, flags=""):
    write(folder / "mpi.h", f"{header}\nint PMPI_Finalize(void);\n")
    return script(folder / "mpicc", f'exec cc "-I{folder}" "$@" {flags}')


def configure(folder, compiler):
    """Only the adapter's folder, in a project that has no compiler to test."""
    lists = f"""
        cmake_minimum_required(VERSION 3.25)
        project(probe NONE)
        include("{SOURCE}/adapters/mpi/CMakeLists.txt")
    """
    write(folder / "CMakeLists.txt", lists)
    flags = ["-S", folder, "-B", folder / "b", f"-DCOLLFORGE_MPICC={compiler}"]
    return " ".join(run("cmake", *flags, status=1, cwd=folder).stderr.split())


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_one_variant_builds_the_adapter_for_its_own_cpu(flavour, tmp_path):
    compiler = script(tmp_path / "my mpi's (4.1) & more/mpicc", f'exec {mpicc(flavour)} "$@"')
    flags = [*PLAN, "--cpu=x86_64,aarch64", "--mpi", compiler]
    result = collforge(*flags, cwd=tmp_path)
    assert f"collforge-{flavour} for {CPU}, as rpm, deb, tgz\n" in result.stdout
    assert f"collforge-{flavour} is built only for {CPU}" in result.stderr
    variants = collforge_json(*flags, cwd=tmp_path)["variants"]
    [variant] = [each for each in variants if f"collforge-{flavour}" in each["packages"]]
    assert variant["cpu"] == CPU
    assert [each for each in variants if f"--mpi={compiler}" in each["flags"]] == [variant]


def test_the_builder_refuses_before_it_builds(tmp_path):
    good = pretender(tmp_path / "good", "#define OPEN_MPI 1")
    cases = [
        (["--mpi=mpicc -O2; touch x"], 1, '"mpicc -O2; touch x", but there is no such program'),
        (["--mpi", tmp_path], 1, "there is no such program"),
        (["--mpi", pretender(tmp_path / "a", "#error headless")], 1, "#error headless"),
        (["--mpi=true"], 1, "no compiler of a known MPI"),
        (["--mpi", pretender(tmp_path / "b", "")], 1, "no compiler of a known MPI"),
        (["--mpi", script(tmp_path / "$(touch x)", "")], 1, "has '$' in its path"),
        (["--mpi", good, "--cpu", OTHER_CPU], 1, f"for {CPU}, but the build is for {OTHER_CPU}"),
        (["--mpi", good, "--package=wheel"], 2, "comes only as rpm, deb and tgz"),
        (["--mpi", good, "--package=none"], 2, "comes only as rpm, deb and tgz"),
    ]
    work = tmp_path / "work"
    work.mkdir()
    for flags, status, message in cases:
        assert message in collforge("build", "--archs=9.0", *flags, status=status, cwd=work).stderr
    assert not list(work.iterdir())


def test_so_does_cmake(tmp_path):
    static = write(tmp_path / "static.c", "int PMPI_Finalize(void) { return 0; }")
    cases = {
        "touch;x $(touch x)": '"touch;x $(touch x)" cannot build an MPI program',
        pretender(tmp_path / "a", ""): "belongs to neither Open MPI nor MPICH",
        pretender(
            tmp_path / "b", "#define OPEN_MPI 1", f"| grep -v __{CPU}__"
        ): "is for another CPU",
        pretender(tmp_path / "c", "#define OPEN_MPI 1", static): "links no shared MPI library",
    }
    for compiler, message in cases.items():
        assert message in configure(tmp_path / "project", compiler)
    assert not list(tmp_path.rglob("x"))


def test_cpack_makes_packages_that_pass_the_release_check(tmp_path):
    adapter("mpich")
    out = tmp_path / "out"
    run("cpack", "--config", BUILD / "CPackMpiConfig-mpich.cmake", "-B", out)
    shutil.rmtree(out / "_CPack_Packages")
    assert {Path(name).suffix for name in files_in(out)} - {".rpm"} == {".deb", ".gz"}
    assert collforge_json("check", out, "--build-dir", BUILD)["findings"] == []
    collforge("index", out)
    for entry in json.loads((out / "index.json").read_text())["files"]:
        assert entry["name"].startswith("collforge-mpich") and entry["variant"] is None

    depends = run("dpkg-deb", "--field", *out.glob("*.deb"), "Depends").stdout.strip().split(", ")
    assert depends[1:] == [f"collforge-runtime (>= {VERSION})", "libmpich12"]
    run("tar", "-xf", *out.glob("*.tar.gz"), "-C", tmp_path)
    library = tmp_path / CPU / "mpich/lib/libcollforge-mpi.so"
    play("mpich", "host", "brief", library=library, LD_LIBRARY_PATH=BUILD / "lib")

    # One that exports more than its map.
    source = write(tmp_path / "more.c", "int MPI_Gather, cf_mpi_route;")
    run("cc", "-shared", source, "-o", library)
    assert "it exports cf_mpi_route, which" in collforge("check", tmp_path / CPU, status=1).stderr
