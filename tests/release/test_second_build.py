"""One variant once more, by the matrix's packaged builder and with all else changed that can be.

Its bytes must be the matrix's. Its build folder then serves to see the release check stop a build.
"""

import contextlib
import os
import platform
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import (
    AS_MATRIX,
    OPS,
    SOURCE,
    WITH_MPI,
    collforge,
    files_in,
    has_namespaces,
    run,
    write,
)

DIST = Path(os.environ["CF_TEST_DIST"])
VERSION = (SOURCE / "VERSION").read_text().strip()
CPU = platform.machine()
FLAGS = ["--cuda=13.0", "--archs=7.0 9.0", "--ib=on", f"--cpu={CPU}"]
ELSEWHERE = {"TZ": "NZST-12", "LC_ALL": "de_DE.UTF-8", "LANGUAGE": "de", "USER": "someone"}
# With a namespace, also as another user on another host.
AS_ANOTHER = """unshare --map-root-user --uts sh -c '
    hostname elsewhere && exec unshare --map-user=1234 --map-group=1234 "$@"' sh "$@"
"""


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def new_op(folder):
    """With its own path in the host code and the kernel, unless the build takes that out."""
    collforge("new", folder)
    with (folder / "my_op.c").open("a") as file:
        file.write("__attribute__((used)) static const char here[] = __FILE__;\n")
    with (folder / "kernels.cu").open("a") as file:
        file.write("#include <cassert>\n")
        file.write("namespace { __device__ int table[4]; }\n")
        file.write('extern "C" __global__ void checked(int *p) { assert(table[*p]++); }\n')
    return folder


class Second:
    def __init__(self, folder):
        self.folder = folder
        if not list(DIST.glob(f"collforge-cu13-ib-*{CPU}.tar.gz")):
            pytest.skip("the matrix has no cu13-ib for this CPU")
        run("tar", "-xf", DIST / f"collforge-builder-{VERSION}-{CPU}.tar.gz", "-C", folder)
        self.builder = folder / CPU / "builder/bin/collforge"
        self.source = folder / CPU / "builder/share/collforge/source"
        self.op = new_op(folder / "my_op")
        self.dist = folder / "dist"
        self.command = [self.builder, "build", *FLAGS, "--build-dir=a much longer name to build in"]
        start = AS_ANOTHER if has_namespaces() else '"$@"'
        ops = ",".join([*OPS, "my_op"])
        shell = ["sh", "-c", f"umask 077; exec {start}", "sh"]
        env = ELSEWHERE | AS_MATRIX
        run(
            *shell, *self.command, *WITH_MPI, "--ops", ops, "-j3", env=env, cwd=folder, timeout=1100
        )
        self.files = contents(self.dist)

    def build(self, *flags, **options):
        return run(*self.command, *flags, env=AS_MATRIX, cwd=self.folder, **options)

    def refused(self, *flags):
        error = self.build("--package=deb", *flags, status=1).stderr
        assert f"{self.dist} is unchanged" in error and contents(self.dist) == self.files
        return error


@contextlib.contextmanager
def appended(path, text):
    old = path.read_text()
    path.write_text(old + text)
    try:
        yield
    finally:
        path.write_text(old)


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return Second(tmp_path_factory.mktemp("second"))


def test_every_file_has_the_matrixs_bytes(second):
    names = [name for name in second.files if "collforge" in name or name.endswith(".fatbin")]
    names = [name for name in names if "my_op" not in name and "my-op" not in name]
    # Runtime and development files, the builder, the source, and the MPI adapter, which the
    # matrix builds with another variant.
    assert len(names) == 6 + 4 + 1 + 3 * len(WITH_MPI) + len(OPS)
    assert [name for name in names if second.files[name] != (DIST / name).read_bytes()] == []


def test_so_has_an_outside_op_from_another_folder_which_comes_alone(second):
    again = second.folder / "again"
    second.build("--ops", new_op(second.folder / "some where else/my_op"), "-j1", "--out", again)
    files = contents(again)
    del files["index.json"], files["SHA256SUMS"]
    assert len(files) == 4 + 1
    assert [name for name in files if files[name] != second.files[name]] == []


def test_archives_tell_nothing_of_who_made_them(second):
    date = int((second.source / "packaging/source-date").read_text())
    for path in second.dist.glob("*.tar.gz"):
        with tarfile.open(path) as tar:
            facts = {(each.uid, each.gid, each.uname, each.mtime) for each in tar}
            assert {each.mode for each in tar if not each.issym()} == {0o644, 0o755}
        assert facts == {(0, 0, "root", date)}
    for path in second.dist.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            assert wheel.testzip() is None
            assert len({each.date_time for each in wheel.infolist()}) == 1


def test_a_build_refuses_an_op_that_links_the_driver(second):
    flags = ["-shared", "-Wl,-h,libcuda.so.1", "-o", second.folder / "libcuda.so"]
    run("cc", write(second.folder / "cuda.c", "int cuInit;"), *flags)
    line = f"\nlink_flags = -Wl,--no-as-needed -L{second.folder} -lcuda\n"
    with appended(second.op / "op.ini", line):
        error = second.refused("--ops=my_op")
    assert "libcollforge_my_op.so: [driver] it links libcuda.so.1" in error


def test_a_build_refuses_paths_in_compressed_device_code_and_names_not_in_the_map(second):
    extra = shutil.copytree(second.op, second.folder / "extra/my_op")
    write(extra / "exports.map", "MY_OP { global: cf_my_op; local: nothing; };")
    with appended(extra / "op.ini", "\ncuda_flags = -lineinfo\n"):
        error = second.refused("--ops", extra)
    assert f"[build-paths] its device code names {extra}" in error
    assert "libcollforge_my_op.so: [exports] it exports" in error


def test_a_build_refuses_what_differs_from_its_plan_or_leaves_its_folder(second):
    other = next(DIST.glob(f"collforge-cu12-ib-*{CPU}.tar.gz"), None) or pytest.skip("no cu12")
    run("tar", "-xf", other, "-C", second.folder)
    # The library and the manifest agree, so only the plan can tell.
    wrong = second.folder / CPU / "cu12-ib"
    damage = f"""
        set(opt "${{CPACK_TEMPORARY_DIRECTORY}}/runtime/opt/collforge")
        if(EXISTS "${{opt}}")
            file(COPY_FILE "{wrong}/lib/libcollforge.so.1" "${{opt}}/cu13-ib/lib/libcollforge.so.1")
            file(COPY_FILE "{wrong}/share/collforge/manifest.json"
                "${{opt}}/cu13-ib/share/collforge/manifest.json")
            file(WRITE "${{opt}}/README" "")
        endif()
    """
    with appended(second.source / "packaging/stage.cmake", damage):
        error = second.refused()
    assert '[targets] it holds "sm_70 sm_90" of gather, but the plan says "sm_90"' in error
    assert "opt/collforge/README: [shared-files] its path does not name cu13-ib" in error
