"""The main job in a fresh copy of the sources, and what its packages do once installed."""

import json
import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from harness import (
    OPS,
    QUICK,
    SOURCE,
    collforge,
    compile_steps,
    copy_source,
    cuda_major,
    dynamic,
    fatbin_targets,
    files_in,
    find_cuobjdump,
    hiding_verbs_headers,
    need_namespaces,
    run,
    script,
    shrink_kernels,
    toolkit,
    verbs_references,
    write,
)

VERSION = (SOURCE / "VERSION").read_text().strip()
CPU = platform.machine()
DEB_CPU = {"x86_64": "amd64", "aarch64": "arm64"}[CPU]
TARGETS = ["sm_80", "sm_90", "compute_90"]
LIST = {**QUICK, "TORCH_CUDA_ARCH_LIST": "7.0;8.0;9.0+PTX", "IGNORE_CUDA_DETECTION": "1"}
PROGRAM = """
#include <collforge.h>
#include <stdio.h>
int main(void) { return printf("%s %s", cf_version(), CF_VERSION_STRING) < 0; }
"""
CALL = """
import ctypes, sys
op = ctypes.CDLL(sys.argv[1])
print(op.cf_my_op(None, None, None, ctypes.c_size_t(0), None))
print(*{line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "forge.so.1" in line})
"""


class Variant:
    def __init__(self, name, dist, unpacked):
        self.name = name
        self.package = f"collforge-{name}"
        self.module = self.package.replace("-", "_")
        self.prefix = f"opt/collforge/{name}"
        self.deb = dist / f"{self.package}_{VERSION}-1_{DEB_CPU}.deb"
        self.dev = dist / f"{self.package}-dev_{VERSION}-1_{DEB_CPU}.deb"
        self.rpm = dist / f"{self.package}-{VERSION}-1.{CPU}.rpm"
        self.devel = dist / f"{self.package}-devel-{VERSION}-1.{CPU}.rpm"
        self.tarball = dist / f"{self.package}-{VERSION}-{CPU}.tar.gz"
        [self.wheel] = dist.glob(f"{self.module}-{VERSION}-py3-none-manylinux_*_{CPU}.whl")
        self.files = [self.deb, self.dev, self.rpm, self.devel, self.tarball, self.wheel]
        run("tar", "-xf", self.tarball, "-C", unpacked)
        self.tree = unpacked / CPU / name
        self.library = self.tree / "lib/libcollforge.so.1"
        self.bench = self.tree / "bin/collforge-bench"


class Release:
    def __init__(self, folder):
        self.clone = shrink_kernels(copy_source(folder / "a clone"), but="gather")
        self.result = run("ci/build", env=LIST, cwd=self.clone)
        self.dist = shutil.copytree(self.clone / "dist", folder / "first")
        (folder / "any where").mkdir()
        self.ib = Variant("cu13-ib", self.dist, folder / "any where")
        self.noib = Variant("cu13-noib", self.dist, folder / "any where")
        self.both = [self.ib, self.noib]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if cuda_major() != "13":
        pytest.skip("the default toolkit is not CUDA 13")
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def second(release):
    """The wheels again with --release 2, into the clone's dist."""
    return run("ci/build", "--release", "2", "--package=wheel", env=LIST, cwd=release.clone)


@pytest.fixture(params=["ib", "noib"])
def variant(release, request):
    return getattr(release, request.param)


@pytest.fixture(scope="module")
def third(release, second):
    """Once more with an outside op, into the clone's folder with-op."""
    collforge("new", release.clone / "my_op")
    flags = ["--ops", ",".join([*OPS, "my_op"]), "--package=tgz", "--out=with-op"]
    return run("ci/build", *flags, env=LIST, cwd=release.clone)


def glibc_needed(*files):
    versions = run("objdump", "-T", *files).stdout
    return max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions))


def starts(bench):
    return "--ranks" in run("env", "-i", bench, "--help").stdout


def test_it_says_what_it_dropped_and_leaves_exactly_these_files(release):
    assert "CUDA 13" in release.result.stderr and "cannot build 7.0" in release.result.stderr
    packages = release.ib.files + release.noib.files
    fatbins = [f"fatbin/cu13/{op}.fatbin" for op in OPS]
    expected = ["SHA256SUMS", "index.json", *fatbins, *(path.name for path in packages)]
    expected += [
        f"collforge-{VERSION}.tar.gz",
        f"collforge-builder-{VERSION}-{CPU}.tar.gz",
        f"collforge-builder-{VERSION}-1.{CPU}.rpm",
        f"collforge-builder_{VERSION}-1_{DEB_CPU}.deb",
        next(release.dist.glob(f"collforge-{VERSION}-py3-none-manylinux_*_{CPU}.whl")).name,
    ]
    assert files_in(release.dist) == sorted(expected)
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=release.dist)


def test_device_code_is_compiled_once_for_both_variants(release):
    steps = compile_steps(release.result)
    assert len(steps) == len(set(steps)) >= 2 * len(OPS)


def test_the_library_embeds_each_fatbin_with_exactly_the_targets(release, variant, tmp_path):
    fatbins = [release.dist / f"fatbin/cu13/{op}.fatbin" for op in OPS]
    assert all(fatbin_targets(fatbin) == TARGETS for fatbin in fatbins)
    run("objcopy", "--dump-section", f".nv_fatbin={tmp_path}/code", variant.library, tmp_path / "x")
    assert (tmp_path / "code").read_bytes() == b"".join(path.read_bytes() for path in fatbins)


def test_cuobjdump_finds_the_code_in_the_library(variant):
    listing = run(find_cuobjdump(), "-lelf", "-lptx", variant.library).stdout
    for image in ["sm_80.cubin", "sm_90.cubin", "sm_90.ptx"]:
        assert listing.count(image) == len(OPS)


def test_the_tarball_runs_anywhere_and_needs_only_the_c_library(release, variant):
    assert starts(variant.bench)
    assert dynamic(variant.library, "SONAME") == ["libcollforge.so.1"]
    for name in dynamic(variant.library, "NEEDED"):
        assert re.match(r"lib(c|dl|pthread|m|rt)\.so|ld-linux", name)
    for user in variant.bench, variant.tree / "lib/libcollforge-nccl.so":
        assert dynamic(user, "RUNPATH") == ["$ORIGIN/../lib"]
    for name in files_in(variant.tree):
        assert str(release.clone).encode() not in (variant.tree / name).read_bytes(), name


def test_each_format_holds_the_nccl_adapter(variant):
    adapter = "lib/libcollforge-nccl.so"
    assert f"{variant.prefix}/{adapter}" in run("dpkg-deb", "--contents", variant.deb).stdout
    assert f"{variant.prefix}/{adapter}" in run("rpm", "-qpl", variant.rpm).stdout
    with zipfile.ZipFile(variant.wheel) as wheel:
        assert wheel.read(f"{variant.module}/{adapter}") == (variant.tree / adapter).read_bytes()


def test_the_bench_runs_across_two_nodes(variant):
    flags = ["--memory=host", "--ranks=4", "--nodes=2", "--max=1M", "--json"]
    # With no adapter the IB variant must settle for TCP by itself. A real one is left alone.
    env = {"COLLFORGE_TRANSPORT": "tcp" if any(Path("/sys/class").glob("infiniband/*")) else None}
    rows = json.loads(run(variant.bench, "allreduce", *flags, env=env, timeout=120).stdout)
    assert rows[-1]["bytes"] == 1 << 20
    assert all(row["ranks"] == 4 and row["transport"] == "tcp" for row in rows)


def test_only_the_ib_library_knows_verbs(release):
    assert {"libibverbs.so.1", "ibv_open_device"} <= verbs_references(release.ib.library)
    assert "ibv_" not in run("nm", "--dynamic", release.ib.library).stdout
    assert verbs_references(release.noib.library) | verbs_references(release.noib.bench) == set()
    assert [name for name in files_in(release.ib.tree) if re.search("verbs|rdma", name)] == []


def test_only_the_ib_runtime_recommends_rdma_core(release):
    def recommends(package):
        if package.suffix == ".deb":
            return run("dpkg-deb", "-f", package, "Recommends").stdout.strip()
        return run("rpm", "-qp", "--recommends", package).stdout.strip()

    assert recommends(release.ib.deb) == "libibverbs1, ibverbs-providers"
    assert recommends(release.ib.rpm) == "libibverbs"
    others = [release.ib.dev, release.ib.devel, release.noib.deb, release.noib.rpm]
    assert not any(map(recommends, others))


def test_the_variants_share_no_file(release):
    def members(variant):
        with zipfile.ZipFile(variant.wheel) as wheel:
            names = wheel.namelist()
        names += run("tar", "-tf", variant.tarball).stdout.splitlines()
        names += run("rpm", "-qpl", variant.rpm, variant.devel).stdout.splitlines()
        for deb in [variant.deb, variant.dev]:
            names += re.findall(r" \.(/\S*)", run("dpkg-deb", "--contents", deb).stdout)
        return {name.rstrip("/") for name in names}

    folders = {"/opt", "/opt/collforge", "/usr", "/usr/share", "/usr/share/doc", CPU}
    assert members(release.ib) & members(release.noib) == folders


def test_labels_index_and_manifest_tell_the_truth(release, variant):
    glibc = glibc_needed(variant.library, variant.bench)
    assert f"manylinux_2_{max(glibc, 28)}_" in variant.wheel.name
    assert run("dpkg-deb", "-f", variant.deb, "Depends").stdout == f"libc6 (>= 2.{glibc})\n"
    assert not re.search(
        "cuda|nvidia|verbs|rdma", run("rpm", "-qp", "--requires", variant.rpm).stdout
    )
    assert "libcollforge" not in run("rpm", "-qp", "--provides", variant.rpm).stdout

    index = json.loads((release.dist / "index.json").read_text())
    entries = {entry["name"]: entry for entry in index["files"]}
    for package in [variant.deb, variant.rpm, variant.wheel]:
        facts = [
            entries[package.name][key] for key in ["variant", "targets", "min_driver", "glibc"]
        ]
        assert facts == [variant.name, TARGETS, "580", f"2.{glibc}"]
    assert entries["fatbin/cu13/gather.fatbin"]["variant"] == "cu13"

    manifest = json.loads((variant.tree / "share/collforge/manifest.json").read_text())
    assert (manifest["format"], manifest["variant"], manifest["min_driver"]) == (
        1,
        variant.name,
        "580",
    )
    assert {op["name"]: op["targets"] for op in manifest["ops"]} == dict.fromkeys(OPS, TARGETS)


def test_a_program_builds_with_pkg_config(variant, tmp_path):
    tree = shutil.copytree(variant.tree, tmp_path / "moved", symlinks=True)
    env = {"PKG_CONFIG_PATH": tree / "lib/pkgconfig", "LD_LIBRARY_PATH": tree / "lib"}
    flags = run("pkg-config", "--cflags", "--libs", "collforge", env=env).stdout.split()
    run("cc", write(tmp_path / "main.c", PROGRAM), *flags, "-o", tmp_path / "main")
    assert run(tmp_path / "main", env=env).stdout == f"{VERSION} {VERSION}"


def test_a_new_release_compiles_nothing(second):
    assert not re.search("Compiling|Assembling|Building C|Linking", second.stderr)


def test_the_wheel_installs_runs_and_upgrades(release, variant, second, tmp_path):
    run(sys.executable, "-m", "wheel", "unpack", variant.wheel, "-d", tmp_path)  # checks RECORD
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    run(*pip, "install", "--no-index", variant.wheel)
    [bench] = tmp_path.glob(f"venv/lib/*/site-packages/{variant.module}/bin/collforge-bench")
    assert starts(bench)
    run(*pip, "install", "--no-index", "--upgrade", "-f", release.clone / "dist", variant.package)
    assert f"Version: {VERSION}.post2" in run(*pip, "show", variant.package).stdout


def test_an_outside_op_is_built_once_for_both_variants(third):
    steps = compile_steps(third)
    assert len(steps) == len(set(steps)) >= 2
    assert all(step.startswith("my_op ") for step in steps)
    assert len(re.findall(r"Building C .*/my_op\.c\.o", third.stderr)) == 1
    assert third.stdout.count("/my-op-cu13-") == 1


def test_an_outside_op_works_with_either_variant(release, variant, third, tmp_path):
    for tarball in [variant.tarball, *release.clone.glob("with-op/my-op-*.tar.gz")]:
        run("tar", "-xf", tarball, "-C", tmp_path)
    result = run(
        sys.executable, "-c", CALL, tmp_path / CPU / "my-op-cu13/lib/libcollforge_my_op.so"
    )
    invalid_argument = "1"
    runtime = tmp_path / CPU / variant.name / "lib/libcollforge.so.1"
    assert result.stdout.splitlines() == [invalid_argument, str(runtime)]
    assert result.stderr == ""


def test_root_without_conda_asks_apt_for_the_verbs_headers(release, tmp_path):
    need_namespaces()
    if any(shutil.which(name, path="/usr/bin") for name in ["micromamba", "mamba", "conda"]):
        pytest.skip("conda is in /usr/bin")
    script(tmp_path / "bin/apt-get", 'echo "stand-in: $*"')
    unset = ["MAMBA_EXE", "CONDA_EXE", "COLLFORGE_OFFLINE", "CMAKE_PREFIX_PATH", "CPATH"]
    env = {**LIST, **dict.fromkeys(unset), "PATH": f"{tmp_path}/bin:/usr/bin"}
    env["COLLFORGE_CACHE"] = tmp_path / "cache"
    command = [*hiding_verbs_headers(), "ci/build", "--cuda", toolkit()]
    error = run(*command, env=env, cwd=release.clone, status=1).stderr
    assert re.search("stand-in: .*install .*libibverbs-dev", error)
    assert "--ib off" in error
