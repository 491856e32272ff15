"""Packages and folders: their content, their limits, and where unpacking writes."""

import gzip
import os
import random
import shutil
import signal
import struct
import subprocess
import tarfile
import time
import types
import zipfile

import pytest
from harness import (
    BUILDER,
    collforge,
    collforge_json,
    environment,
    need_namespaces,
    run,
    script,
    write,
)
from samples import library, member, patched, tar, wheel

KINDS = ["whl", "rpm", "deb", "tar", "tar.gz", "tar.xz", "tar.bz2", "tar.zst"]
TOOLS = {
    "rpm": "rpmbuild",
    "deb": "dpkg-deb",
    "tar.xz": "xz",
    "tar.bz2": "bzip2",
    "tar.zst": "zstd",
}
CONTROL = "Package: p\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: p\n"
SPEC = """Name: p
Version: 1
Release: 1
Summary: p
License: MIT
AutoReqProv: no
%global __os_install_post %{{nil}}
%global debug_package %{{nil}}
%description
%install
cp -a "{tree}/opt" %{{buildroot}}
%files
/opt
"""


@pytest.fixture(scope="module")
def tree(samples, tmp_path_factory):
    top = tmp_path_factory.mktemp("tree")
    library(top / "opt/lib/libp.so.1", samples.packed("sm_80 sm_90"))
    (top / "opt/lib/libp.so").symlink_to("libp.so.1")
    shutil.copy(samples.packed("sm_90"), top / "opt/ä b.fatbin")
    (top / "opt/changelog.gz").write_bytes(gzip.compress(b"not an archive"))
    (top / "opt/noise").write_bytes(random.Random(1).randbytes(40000))
    write(top / "opt/lib/libscript.so", "INPUT(libp.so.1)\n")
    return top


@pytest.fixture(scope="module", params=KINDS)
def package(request, tree, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("package")
    path = folder / f"p.{kind}"
    if kind in TOOLS and not shutil.which(TOOLS[kind]):
        pytest.skip(f"{TOOLS[kind]} is not installed")
    if kind == "whl":
        files = [each for each in tree.rglob("*") if each.is_file() and not each.is_symlink()]
        wheel(path, {str(each.relative_to(tree)): each.read_bytes() for each in files})
    elif kind == "rpm":
        spec = write(folder / "p.spec", SPEC.format(tree=tree))
        run("rpmbuild", "-bb", f"--define=_topdir {folder}", f"--define=_tmppath {folder}", spec)
        next(folder.glob("RPMS/*/*.rpm")).rename(path)
    elif kind == "deb":
        shutil.copytree(tree, folder / "root", symlinks=True)
        write(folder / "root/DEBIAN/control", CONTROL).parent.chmod(0o755)
        run("dpkg-deb", "--build", folder / "root", path)
    else:
        run("tar", "--blocking-factor=1", "-C", tree, "-caf", path, ".")
    return path


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test also checks that nothing is left in the temporary folder or beside it."""
    folder = tmp_path / "parent/tmp"
    folder.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.parent.rglob("*")) == [folder]


def refusal(path, status=2, **options):
    result = collforge("inspect", path, "--gpu=9.0", status=status, **options)
    assert result.stdout == ""
    return result.stderr


def test_a_package_holds_what_its_folder_holds(look, tree, package):
    loose, packed = look(tree), look(package.name, cwd=package.parent, env={"LC_ALL": "C"})
    assert (loose["kind"], loose["targets"]) == ("folder", ["sm_80", "sm_90"])
    assert [each["path"] for each in loose["binaries"]] == ["opt/lib/libp.so.1", "opt/ä b.fatbin"]
    for key in ["targets", "min_driver", "glibc", "cpus"]:
        assert packed[key] == loose[key]
    collforge("inspect", package, "--gpu=9.0")
    result = collforge("inspect", package, "--gpu=8.0", status=1)
    assert "opt/ä b.fatbin has only sm_90" in result.stderr


@pytest.mark.parametrize(("end", "path"), [("far/op.fatbin", "link"), ("far", "link/op.fatbin")])
def test_links_out_are_followed_in_a_folder_but_not_in_a_package(
    look, samples, tmp_path, end, path
):
    top = tmp_path / "fa"
    for folder, targets in [(top, "sm_80"), (tmp_path / "far", "sm_90")]:
        folder.mkdir()
        shutil.copy(samples.packed(targets), folder / "op.fatbin")
        (folder / "loop").symlink_to(".")
    for name in ["link", "link.again"]:
        (top / name).symlink_to(tmp_path / end)
    result = look(top, "--gpu=8.0", status=1)
    assert [each["path"] for each in result["binaries"]] == [path, "op.fatbin"]
    assert f"{path} has only sm_90" in result["verdict"]["reason"]
    run("tar", "-C", top, "-cf", tmp_path / "p.tar", ".")
    assert look(tmp_path / "p.tar", "--gpu=8.0")["targets"] == ["sm_80"]


@pytest.mark.parametrize(("end", "words"), [("gone", "nowhere"), ("..", "to a folder above")])
def test_a_link_that_is_skipped_has_a_note(samples, tmp_path, end, words):
    shutil.copy(samples.packed("sm_80"), tmp_path)
    (tmp_path / "link").symlink_to(end)
    notes = collforge("inspect", tmp_path, "--gpu=8.0").stderr
    assert f"skipped the link {tmp_path}/link, which leads {words}" in notes


def test_a_cut_or_altered_package_is_refused(package, tmp_path):
    data = package.read_bytes()
    variants = [data[:length] for length in [100, 1024, len(data) // 2, len(data) - 4]]
    if package.suffix == ".tar":
        variants.append(data[:-1024])
    elif package.suffix == ".deb":
        variants.append(data[: data.index(b"data.tar")])
    if package.suffix != ".tar":
        middle = len(data) * 3 // 5
        variants.append(patched(data, middle, bytes([data[middle] ^ 1])))
    paths = [tmp_path / f"{i}{package.name}" for i in range(len(variants))]
    for path, variant in zip(paths, variants):
        path.write_bytes(variant)
    for result in collforge_json("inspect", *paths, "--gpu=9.0", status=2):
        assert "damaged" in (result["error"] or ""), result["file"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.so", b"\x7fELF\2\1\1"),
        ("blank.so.1", bytes(999)),
        ("empty.fatbin", b""),
        ("text.cubin", b"some text"),
        ("text.whl", b"some text"),
    ],
)
def test_one_damaged_member_spoils_the_verdict(samples, tmp_path, name, data):
    files = {"a/good.fatbin": samples.packed("sm_90").read_bytes(), f"a/{name}": data}
    assert f"p.whl: a/{name}: it is cut short" in refusal(wheel(tmp_path / "p.whl", files))


def test_nesting_stops_at_its_limit(look, samples, tmp_path):
    path = samples.packed("sm_90")
    for depth in range(1, 6):
        path = tar(tmp_path / f"{depth}.tar", member(path.name, path.read_bytes()))
    assert look(tmp_path / "4.tar")["binaries"][0]["path"].startswith("3.tar/2.tar/1.tar/k")
    assert "nested deeper than the limit of 4" in refusal(path, status=1)


def test_unpacked_size_stops_at_its_limit(tmp_path):
    for name in "ab":
        with (tmp_path / name).open("wb") as holes:
            holes.truncate(9 << 30)
    run("tar", "--sparse", "--group=99 users:1", "-czf", "p.tgz", "a", "b", cwd=tmp_path)
    for name in "ab":
        (tmp_path / name).unlink()
    assert "more than the limit of 16 GiB" in refusal(tmp_path / "p.tgz", status=1)


def test_the_number_of_files_stops_at_its_limit(tmp_path):
    path = tmp_path / "p.tgz"
    path.write_bytes(gzip.compress(tarfile.TarInfo("a").tobuf() * 200001 + bytes(1024), 1))
    assert "more than the limit of 200000 files" in refusal(path, status=1)


def test_a_member_larger_than_listed_is_refused(tmp_path):
    data = wheel(tmp_path / "p.whl", {"a": bytes(1 << 20)}).read_bytes()
    size = struct.pack("<I", 1 << 20)
    assert data.count(size) == 2
    (tmp_path / "p.whl").write_bytes(data.replace(size, struct.pack("<I", 10)))
    assert "larger than listed" in refusal(tmp_path / "p.whl", status=1)


def test_a_member_that_is_listed_without_a_size_is_stopped(tmp_path):
    # A zip that is written to a stream gives each size only after the data.
    with gzip.open(tmp_path / "p.gz", "wb") as stream:
        wheel(types.SimpleNamespace(write=stream.write, flush=stream.flush), {"a": bytes(1 << 20)})
    assert "larger than listed" in refusal(tmp_path / "p.gz", status=1)


def test_a_full_temporary_folder_is_named(scratch, tmp_path):
    need_namespaces()
    path = wheel(tmp_path / "p.whl", {"a": bytes(2 << 20)})
    small = ["sh", "-c", 'mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@"', "sh"]
    result = run(
        "unshare", "--map-root-user", "--mount", *small, BUILDER, "inspect", path, status=1
    )
    assert f"more than is free in {scratch}: TMPDIR names another" in result.stderr


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=str(target))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (lambda out: [member("../../../escaped", b"x")], "outside its folder"),
        (lambda out: [member("a/../../../../escaped", b"x")], "outside its folder"),
        (lambda out: [member(f"{out}/escaped", b"x")], "outside its folder"),
        (lambda out: [link("a", out), member("a/escaped", b"x")], "through the link"),
        (lambda out: [link("./a", out), member(".//a/./escaped", b"x")], "through the link"),
        (lambda out: [link("a", out), link("a/escaped", "b")], "through the link"),
        (lambda out: [link("a -> b", out), member("a -> b/escaped", b"x")], "through the link"),
        (lambda out: [link("a", out / "escaped"), member("a", b"x")], "through the link"),
        (lambda out: [link("a", out / "kept", tarfile.LNKTYPE)], "outside its folder"),
        (lambda out: [link("a", out), link("b", "a/kept", tarfile.LNKTYPE)], "through the link"),
        (lambda out: [link("a\nb", out), member("a\nb/escaped", b"x")], "line break"),
        (lambda out: [member("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3)], "device"),
    ],
)
def test_no_member_lands_outside(scratch, tmp_path, members, words):
    assert words in refusal(tar(tmp_path / "p.tar", *members(scratch.parent)))


def test_no_member_of_a_zip_lands_outside(tmp_path):
    assert "outside" in refusal(wheel(tmp_path / "p.whl", {"../../../escaped": b"x"}))


def test_modes_do_not_hinder_an_ordinary_user(samples, tmp_path):
    # With no capabilities left, root is bound by modes as anyone is.
    user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if user and (not shutil.which(user[0]) or run(*user, "true", status=None).returncode):
        pytest.skip("root cannot drop its capabilities here")
    path = tar(
        tmp_path / "p.tar",
        member("a/k.fatbin", samples.packed("sm_90").read_bytes(), mode=0),
        link("a/same.fatbin", "a/k.fatbin", tarfile.LNKTYPE),
        member("a", type=tarfile.DIRTYPE, mode=0),
    )
    assert "a/same.fatbin: sm_90" in run(*user, BUILDER, "inspect", path).stdout


def test_names_stay_text(look, samples, tmp_path):
    name = '$(touch x) "q" \x1b[2J*.fatbin'
    files = {name: samples.packed("sm_90").read_bytes()}
    wheel(tmp_path / "--a; b.whl", files, zipfile.ZIP_STORED)
    assert look("./--a; b.whl", cwd=tmp_path)["binaries"][0]["path"] == name
    assert '"q" ?[2J' in collforge("inspect", "--", "--a; b.whl", cwd=tmp_path).stdout
    assert sorted(each.name for each in tmp_path.iterdir()) == ["--a; b.whl", "parent"]


def test_only_packages_need_cmake(look, tree, tmp_path):
    env = {"PATH": tmp_path, "COLLFORGE_CACHE": tmp_path, "CUDA_HOME": None}
    assert look(tree, env=env)["targets"] == ["sm_80", "sm_90"]
    assert "pip install cmake" in refusal(wheel(tmp_path / "p.whl", {"a": b""}), status=1, env=env)


def in_front_of_cmake(folder, line):
    script(folder / "bin/cmake", f'{line}\nexec "{shutil.which("cmake")}" "$@"')
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def test_a_warning_of_the_loader_is_no_damage(look, samples, tmp_path):
    env = in_front_of_cmake(tmp_path, "echo 'cmake: libz.so.1: no version information' >&2")
    path = wheel(tmp_path / "p.whl", {"k.fatbin": samples.packed("sm_90").read_bytes()})
    assert look(path, env=env)["targets"] == ["sm_90"]


def test_an_interrupt_leaves_nothing(scratch, tmp_path):
    env = in_front_of_cmake(tmp_path, '[ "$3" = xf ] && touch half && exec sleep 60')
    command = [BUILDER, "inspect", wheel(tmp_path / "p.whl", {"a": b"x"})]
    with subprocess.Popen(command, env=environment(env)) as process:
        while process.poll() is None and not list(scratch.rglob("half")):
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
