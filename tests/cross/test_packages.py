"""What the matrix gives for each CPU, and the same by plain CMake, by parts and for outside ops."""

import collections
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from cross.aarch64 import (
    dist,
    emulator,
    from_matrix,
    glibc_needed,
    is_for,
    on_x86_64,
    programs_in,
    sysroot,
)
from harness import AS_MATRIX, BUILDER, QUICK, SOURCE, collforge, need_namespaces, run, toolkit

pytestmark = on_x86_64

VERSION = (SOURCE / "VERSION").read_text().strip()
VARIANTS = ["cu12-ib", "cu12-noib", "cu13-ib", "cu13-noib"]


@pytest.mark.parametrize("name", [*VARIANTS, "builder"])
@pytest.mark.parametrize(("cpu", "debian"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_every_program_is_for_its_cpu_and_glibc_2_28(tmp_path, name, cpu, debian):
    run("tar", "-xf", from_matrix(f"collforge-{name}-{VERSION}-{cpu}.tar.gz"), "-C", tmp_path)
    programs = programs_in(tmp_path)
    assert "collforge" in [path.name for path in programs]
    assert all(is_for(cpu, path) for path in programs)
    deb = dist() / f"collforge-{name}_{VERSION}-1_{debian}.deb"
    rpm = dist() / f"collforge-{name}-{VERSION}-1.{cpu}.rpm"
    assert run("dpkg-deb", "-f", deb, "Architecture").stdout.strip() == debian
    assert run("rpm", "-qp", "--qf", "%{arch}", rpm).stdout == cpu
    sysroot(cpu)
    assert glibc_needed(*programs) <= 28
    module = "collforge" if name == "builder" else f"collforge_{name.replace('-', '_')}"
    assert (dist() / f"{module}-{VERSION}-py3-none-manylinux_2_28_{cpu}.whl").exists()


def test_kernels_are_compiled_once_for_a_toolkit_and_host_code_once_for_a_cpu():
    from_matrix("collforge-cu13-noib-*-aarch64.tar.gz")
    build = dist().parent / "build"
    compiled = [path for pattern in ["*.ptx", "*.cubin"] for path in build.rglob(pattern)]
    assert compiled and all(path.is_relative_to(build / "device") for path in compiled)

    copies = collections.Counter()
    for folder in build.glob("host/*-aarch64"):
        commands = run("ninja", "-C", folder, "-t", "commands").stdout
        copies.update(re.findall(r" -o (\S+)\.c\.o -c ", commands))
    variants = len(list(build.glob("host/*-aarch64")))
    assert copies["runtime/CMakeFiles/cf_runtime.dir/net/network"] == variants
    assert copies["runtime/CMakeFiles/cf_runtime.dir/comm"] == len(list(build.glob("device/*")))
    for heavy in ["cf_builder.dir/", "cf_runtime.dir/reduce/"]:
        assert {count for name, count in copies.items() if heavy in name} == {1}


def test_borrowed_objects_read_nothing_that_differs_between_variants():
    folder = min((dist().parent / "build").glob("host/*-ib-*"), default=None)
    last = max((dist().parent / "build").glob(f"host/*-{folder.name.split('-')[-1]}"))
    from_matrix("collforge-cu12-*"), from_matrix("collforge-cu13-*")
    commands = run("ninja", "-C", last, "-t", "commands").stdout
    borrowed = set(re.findall(rf"{folder.name}/(\S+\.o)", commands))
    assert len(borrowed) > 50
    inputs = run("ninja", "-C", folder, "-t", "deps", *borrowed).stdout
    headers = set(re.findall(r"^ +(.*\.h)$", inputs, re.MULTILINE))
    assert not [name for name in headers if re.search(r"include/cuda\.h$|infiniband/", name)]
    own = [(folder / name).resolve() for name in headers]
    own = [path for path in own if path.is_relative_to(SOURCE)]
    assert own and not [path for path in own if re.search("#.*CF_HAVE_IB", path.read_text())]


@pytest.fixture(scope="module")
def packager(tmp_path_factory):
    """The source tarball built for aarch64 with no network, and installed into a prefix."""
    need_namespaces()
    from_matrix("collforge-cu13-noib-*-aarch64.tar.gz")
    folder = tmp_path_factory.mktemp("packager")
    run("tar", "-xf", dist() / f"collforge-{VERSION}.tar.gz", "-C", folder)
    source = folder / f"collforge-{VERSION}"
    flags = [f"-DCOLLFORGE_SYSROOT={sysroot('aarch64')}", f"-DCOLLFORGE_CUDA={toolkit('13.0')}"]
    flags += ["-DCMAKE_CUDA_ARCHITECTURES=90-real", f"-DCOLLFORGE_FATBIN_DIR={dist()}/fatbin/cu13"]
    flags += ["--toolchain", "cmake/toolchains/aarch64-linux-glibc2.28.cmake"]
    for command in [
        ["cmake", "-B", folder / "b", "-GNinja", "-DCOLLFORGE_USE_IB=OFF", *flags],
        ["cmake", "--build", folder / "b"],
        ["cmake", "--install", folder / "b", "--prefix", folder / "any prefix"],
        ["cpack", "--config", folder / "b/CPackConfig.cmake", "-B", folder / "out"],
    ]:
        run("unshare", "--map-root-user", "--net", *command, env=AS_MATRIX, cwd=source)
    return folder


def test_plain_cmake_gives_the_very_packages_of_the_matrix(packager):
    packages = [path for path in packager.glob("out/collforge*") if path.suffix != ".json"]
    assert len(packages) == 6
    differing = [p.name for p in packages if p.read_bytes() != (dist() / p.name).read_bytes()]
    assert differing == []


def test_what_plain_cmake_installs_runs_from_any_prefix(packager):
    assert is_for("x86_64", packager / "b/planner/bin/collforge")
    assert all(is_for("aarch64", path) for path in programs_in(packager / "any prefix"))
    bench = packager / "any prefix/bin/collforge-bench"
    run(*emulator(), bench, "allreduce", "--memory=host", "--ranks=2", "--max=64", timeout=120)


def test_an_outside_op_cross_builds_with_find_package(packager, tmp_path):
    collforge("new", tmp_path / "my_op")
    flags = ["--toolchain", SOURCE / "cmake/toolchains/aarch64-linux-glibc2.28.cmake"]
    flags += [f"-DCMAKE_PREFIX_PATH={packager}/any prefix", f"-DCOLLFORGE_CUDA={toolkit('13.0')}"]
    configure = ["cmake", "-S", "my_op", "-B", "b", "-GNinja", *flags]
    env = {"CUDAARCHS": "90-real"}
    assert "-DCOLLFORGE_BUILDER=" in run(*configure, env=env, cwd=tmp_path, status=1).stderr
    run(*configure, f"-DCOLLFORGE_BUILDER={BUILDER}", env=env, cwd=tmp_path)
    run("cmake", "--build", tmp_path / "b")
    run("cpack", "--config", "CPackConfig-my_op.cmake", "-G", "DEB", cwd=tmp_path / "b")
    assert is_for("aarch64", tmp_path / "b/libcollforge_my_op.so")
    assert len(list(tmp_path.glob("b/my-op-cu13_*_arm64.deb"))) == 1


def test_an_outside_op_cross_builds_with_the_builder(tmp_path):
    sysroot("aarch64")
    collforge("new", tmp_path / "my_op")
    flags = ["--archs=9.0", "--ops=my_op", "--cpu=aarch64", "--package=tgz,wheel"]
    collforge("build", *flags, env=QUICK, cwd=tmp_path)
    assert len(list(tmp_path.glob("dist/my_op_cu*-manylinux_2_28_aarch64.whl"))) == 1
    run("tar", "-xf", *tmp_path.glob("dist/my-op-*.tar.gz"), cwd=tmp_path)
    [library] = programs_in(tmp_path / "aarch64")
    assert is_for("aarch64", library) and glibc_needed(library) <= 28


def test_parts_merge_into_the_whole_unless_they_disagree(tmp_path):
    from_matrix("*aarch64.whl")
    names = [entry["name"] for entry in json.loads((dist() / "index.json").read_text())["files"]]
    for cpu in ["x86_64", "aarch64"]:
        for name in names:
            if name.startswith("fatbin/") or name.endswith(f"{cpu}.whl"):
                (tmp_path / cpu / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(dist() / name, tmp_path / cpu / name)
        collforge("index", tmp_path / cpu)
    shutil.copytree(SOURCE / "ci", tmp_path / "ci")
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/bin/collforge").symlink_to(BUILDER)

    def checksums(folder):
        return {line for line in Path(folder, "SHA256SUMS").open() if "index.json" not in line}

    run("ci/merge", "all", "x86_64", "aarch64", cwd=tmp_path)
    parts = checksums(tmp_path / "x86_64") | checksums(tmp_path / "aarch64")
    assert checksums(tmp_path / "all") == parts < checksums(dist())

    gather = next(tmp_path.glob("aarch64/fatbin/*/gather.fatbin"))
    os.replace(gather.with_name("scatter.fatbin"), gather)
    assert "is damaged" in run("ci/merge", "all", "aarch64", cwd=tmp_path, status=1).stderr
    collforge("index", tmp_path / "aarch64")
    error = run("ci/merge", "all", "aarch64", cwd=tmp_path, status=1).stderr
    assert "gather.fatbin differs" in error
