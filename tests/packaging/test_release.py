"""The main job in a fresh copy of the sources, and what its packages do once installed."""

import json
import os
import platform
import re
import shutil
import sys

import pytest
from harness import (
    SOURCE,
    copy_source,
    cuda_major,
    dynamic,
    fatbin_targets,
    files_in,
    find_cuobjdump,
    run,
    write,
)

VERSION = (SOURCE / "VERSION").read_text().strip()
CPU = platform.machine()
DEB_CPU = {"x86_64": "amd64", "aarch64": "arm64"}[CPU]
NAME = "collforge-cu13-noib"
PREFIX = "opt/collforge/cu13-noib"
OPS = sorted(path.parent.name for path in SOURCE.glob("ops/*/op.ini"))
TARGETS = ["sm_80", "sm_90", "compute_90"]
LIST = {"TORCH_CUDA_ARCH_LIST": "7.0;8.0;9.0+PTX", "IGNORE_CUDA_DETECTION": "1"}
PROGRAM = """
#include <collforge.h>
#include <stdio.h>
int main(void) { return printf("%s %s", cf_version(), CF_VERSION_STRING) < 0; }
"""


class Release:
    def __init__(self, folder):
        self.clone = copy_source(folder / "a clone")
        self.result = run("ci/build", env=LIST, cwd=self.clone)
        self.dist = shutil.copytree(self.clone / "dist", folder / "first")
        self.deb = self.dist / f"{NAME}_{VERSION}-1_{DEB_CPU}.deb"
        self.dev = self.dist / f"{NAME}-dev_{VERSION}-1_{DEB_CPU}.deb"
        self.rpm = self.dist / f"{NAME}-{VERSION}-1.{CPU}.rpm"
        self.devel = self.dist / f"{NAME}-devel-{VERSION}-1.{CPU}.rpm"
        self.tarball = self.dist / f"{NAME}-{VERSION}-{CPU}.tar.gz"
        [self.wheel] = self.dist.glob(
            f"collforge_cu13_noib-{VERSION}-py3-none-manylinux_*_{CPU}.whl"
        )
        (folder / "any where").mkdir()
        run("tar", "-xf", self.tarball, "-C", folder / "any where")
        self.tree = folder / "any where" / CPU / "cu13-noib"
        self.library = self.tree / "lib/libcollforge.so.1"
        self.bench = self.tree / "bin/collforge-bench"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if cuda_major() != "13":
        pytest.skip("the default toolkit is not CUDA 13")
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def second(release):
    """The same again with --release 2, into the clone's dist."""
    return run("ci/build", "--release", "2", env=LIST, cwd=release.clone)


def glibc_needed(*files):
    versions = run("objdump", "-T", *files).stdout
    return max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions))


def starts(bench):
    return "--ranks" in run("env", "-i", bench, "--help").stdout


def test_it_says_what_it_dropped_and_leaves_exactly_these_files(release):
    assert "CUDA 13" in release.result.stderr and "cannot build 7.0" in release.result.stderr
    packages = [
        release.deb,
        release.dev,
        release.rpm,
        release.devel,
        release.tarball,
        release.wheel,
    ]
    fatbins = [f"fatbin/cu13/{op}.fatbin" for op in OPS]
    expected = ["SHA256SUMS", "index.json", *fatbins, *(path.name for path in packages)]
    assert files_in(release.dist) == sorted(expected)
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=release.dist)


def test_the_library_embeds_each_fatbin_with_exactly_the_targets(release, tmp_path):
    fatbins = [release.dist / f"fatbin/cu13/{op}.fatbin" for op in OPS]
    assert all(fatbin_targets(fatbin) == TARGETS for fatbin in fatbins)
    run("objcopy", "--dump-section", f".nv_fatbin={tmp_path}/code", release.library, tmp_path / "x")
    assert (tmp_path / "code").read_bytes() == b"".join(path.read_bytes() for path in fatbins)


def test_cuobjdump_finds_the_code_in_the_library(release):
    listing = run(find_cuobjdump(), "-lelf", "-lptx", release.library).stdout
    for image in ["sm_80.cubin", "sm_90.cubin", "sm_90.ptx"]:
        assert listing.count(image) == len(OPS)


def test_the_tarball_runs_anywhere_and_needs_only_the_c_library(release):
    assert starts(release.bench)
    assert dynamic(release.library, "SONAME") == ["libcollforge.so.1"]
    for name in dynamic(release.library, "NEEDED"):
        assert re.match(r"lib(c|dl|pthread|m|rt)\.so|ld-linux", name)
    assert dynamic(release.bench, "RUNPATH") == ["$ORIGIN/../lib"]
    for name in files_in(release.tree):
        assert str(release.clone).encode() not in (release.tree / name).read_bytes(), name


def test_labels_index_and_manifest_tell_the_truth(release):
    glibc = glibc_needed(release.library, release.bench)
    assert f"manylinux_2_{max(glibc, 28)}_" in release.wheel.name
    assert run("dpkg-deb", "-f", release.deb, "Depends").stdout == f"libc6 (>= 2.{glibc})\n"
    assert not re.search("cuda|nvidia", run("rpm", "-qp", "--requires", release.rpm).stdout)
    assert "libcollforge" not in run("rpm", "-qp", "--provides", release.rpm).stdout

    index = json.loads((release.dist / "index.json").read_text())
    entries = {entry["name"]: entry for entry in index["files"]}
    for package in [release.deb, release.rpm, release.wheel]:
        facts = [
            entries[package.name][key] for key in ["variant", "targets", "min_driver", "glibc"]
        ]
        assert facts == ["cu13-noib", TARGETS, "580", f"2.{glibc}"]
    assert entries["fatbin/cu13/gather.fatbin"]["variant"] == "cu13"

    manifest = json.loads((release.tree / "share/collforge/manifest.json").read_text())
    assert (manifest["format"], manifest["variant"], manifest["min_driver"]) == (
        1,
        "cu13-noib",
        "580",
    )
    assert {op["name"]: op["targets"] for op in manifest["ops"]} == dict.fromkeys(OPS, TARGETS)


def test_a_program_builds_with_pkg_config(release, tmp_path):
    tree = shutil.copytree(release.tree, tmp_path / "moved", symlinks=True)
    env = {"PKG_CONFIG_PATH": tree / "lib/pkgconfig", "LD_LIBRARY_PATH": tree / "lib"}
    flags = run("pkg-config", "--cflags", "--libs", "collforge", env=env).stdout.split()
    run("cc", write(tmp_path / "main.c", PROGRAM), *flags, "-o", tmp_path / "main")
    assert run(tmp_path / "main", env=env).stdout == f"{VERSION} {VERSION}"


def test_the_modulefile_finds_its_tree_through_a_link(release, tmp_path):
    link = tmp_path / "cu13-noib"
    link.symlink_to(release.tree / "share/modulefiles/collforge/cu13-noib")
    loader = """
        proc module-whatis args {}; proc conflict args {}
        proc prepend-path {name value} { puts "$name=$value" }
        source [set ModulesCurrentModulefile [lindex $argv 0]]
    """
    lines = run("tclsh", write(tmp_path / "load.tcl", loader), link).stdout.splitlines()
    assert {f"PATH={release.tree}/bin", f"LD_LIBRARY_PATH={release.tree}/lib"} <= set(lines)


def test_a_new_release_compiles_nothing(second):
    assert not re.search("Compiling|Assembling|Building C|Linking", second.stderr)


def test_the_wheel_installs_runs_and_upgrades(release, second, tmp_path):
    run(sys.executable, "-m", "wheel", "unpack", release.wheel, "-d", tmp_path)  # checks RECORD
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    run(*pip, "install", "--no-index", release.wheel)
    [bench] = tmp_path.glob("venv/lib/*/site-packages/collforge_cu13_noib/bin/collforge-bench")
    assert starts(bench)
    run(*pip, "install", "--no-index", "--upgrade", "-f", release.clone / "dist", NAME)
    assert f"Version: {VERSION}.post2" in run(*pip, "show", NAME).stdout


def test_the_debs_install_upgrade_and_leave_nothing(release, second, tmp_path):
    root = tmp_path / "root"
    write(root / "var/lib/dpkg/status", "")
    for folder in ["var/lib/dpkg/alternatives", "etc/alternatives", "usr/bin", "var/log"]:
        (root / folder).mkdir(parents=True)
    # The empty root has no libc6, and no shell to run the scripts in.
    forced = "--force-depends,script-chrootless,not-root,bad-path"
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/var/log/dpkg", forced]
    run(*dpkg, "--install", release.deb, release.dev)
    assert files_in(root / PREFIX) == files_in(release.tree)
    assert starts(root / PREFIX / "bin/collforge-bench")

    run(*dpkg, "--install", *release.clone.glob("dist/*-2_*.deb"))
    assert f"Version: {VERSION}-2" in run(*dpkg, "--status", NAME).stdout
    assert (root / "usr/bin/collforge-bench").is_symlink()
    assert (
        os.readlink(root / "etc/alternatives/collforge-bench") == f"/{PREFIX}/bin/collforge-bench"
    )

    run(*dpkg, "--remove", NAME, f"{NAME}-dev")
    assert not (root / "opt/collforge").exists()
    assert not list((root / "usr/bin").iterdir())


def test_the_rpms_install_upgrade_and_leave_nothing(release, second, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("rpm --root needs root")
    rpm = ["rpm", f"--root={tmp_path}", "--dbpath=/db"]
    run(*rpm, "--install", "--nodeps", "--noscripts", release.rpm, release.devel)
    assert files_in(tmp_path / PREFIX) == files_in(release.tree)
    assert (
        tmp_path / PREFIX / "lib/libcollforge.so.1"
    ).read_bytes() == release.library.read_bytes()
    run(*rpm, "--upgrade", "--nodeps", "--noscripts", *release.clone.glob("dist/*-2.*.rpm"))
    assert run(*rpm, "--query", NAME).stdout == f"{NAME}-{VERSION}-2.{CPU}\n"
    run(*rpm, "--erase", "--noscripts", NAME, f"{NAME}-devel")
    assert not (tmp_path / "opt/collforge").exists()
