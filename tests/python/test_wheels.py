"""The wheel collforge by both routes, and the wheels that it builds, outside the checkout."""

import os
import platform
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from harness import (
    QUICK,
    SOURCE,
    copy_source,
    cuda_major,
    files_in,
    quick_and_cached,
    run,
    shrink_kernels,
    toolkit,
)
from python.ranks import each_of, fails

CPU = platform.machine()
OUTSIDE = {"PYTHONPATH": None, "LD_LIBRARY_PATH": None}
GATHER = """
import array, collforge, os
made, rank = collforge.unique_id(), int(os.fork() == 0)
with collforge.Comm(made, rank, 2) as comm:
    whole = array.array("i", [0, 0])
    comm.gather(array.array("i", [rank + 5]), whole)
if rank == 0:
    print(collforge.variant().name, list(whole), os.wait()[1])
"""


class Environment:
    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.bin = folder, folder / "venv/bin"
        self.site = next(folder.glob("venv/lib/python*/site-packages"))

    def run(self, program, *arguments, env=None, **options):
        env = {**OUTSIDE, **(env or {})}
        return run(self.bin / program, *arguments, env=env, cwd=self.folder, **options)

    def install(self, *arguments, env=None):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        flags = ["--no-index", "--no-cache-dir", "--no-compile"]
        run(*pip, "install", *flags, *arguments, env={**OUTSIDE, **(env or {})})

    def build_and_run(self, ops):
        """Returns the wheel collforge that the build has made too."""
        assert "collforge build --cuda" in self.run("python", "-c", GATHER, status=1).stderr
        flags = ["--archs=9.0", "--ib=off", "--package=wheel", f"--cuda={toolkit().parents[1]}"]
        # The second route compiles the same sources as the first.
        env = quick_and_cached(self.folder.with_name("ccache")) | {"CCACHE_BASEDIR": self.folder}
        self.run("collforge", "build", *flags, f"--ops={ops}", env=env, timeout=1500)
        self.install(*self.folder.glob("dist/*_cu*.whl"))
        assert self.run("python", "-c", GATHER).stdout == f"cu{cuda_major()}-noib [5, 6] 0\n"

    def built_wheel(self):
        (wheel,) = self.folder.glob(f"dist/collforge-*-py3-none-*_{CPU}.whl")
        return wheel


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    pytest.importorskip("scikit_build_core")
    clone = shrink_kernels(copy_source(tmp_path_factory.mktemp("git") / "collforge"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ["init"], ["add", "."], ["commit", "--message=test"]:
        run("git", *identity, *command, cwd=clone)
    made = Environment(tmp_path_factory.mktemp("from_git"))
    # The backend comes from this Python, so that no registry is needed.
    backend = {"PYTHONPATH": sysconfig.get_path("purelib")}
    made.install("--no-build-isolation", f"git+file://{clone}", env=backend | QUICK)
    clone.rename(clone.with_name("gone"))
    made.build_and_run(f"gather,{SOURCE / 'tests/python/probe'}")
    return made


def test_pip_installs_a_typed_package_for_any_python(from_git):
    (wheel,) = from_git.site.glob("collforge-*.dist-info/WHEEL")
    assert f"Tag: py3-none-linux_{CPU}\n" in wheel.read_text()
    assert (from_git.site / "collforge/py.typed").exists()
    assert "Requires-Dist" not in wheel.with_name("METADATA").read_text()
    from_git.run("collforge", "archs", "--archs=nonsense", status=2)


def test_the_built_wheel_holds_the_same_and_builds_too(from_git, tmp_path):
    installed = {name for name in files_in(from_git.site / "collforge") if ".pyc" not in name}
    names = map(Path, zipfile.ZipFile(from_git.built_wheel()).namelist())
    assert {os.path.join(*n.parts[1:]) for n in names if n.parts[0] == "collforge"} == installed
    second = Environment(tmp_path)
    second.install(from_git.built_wheel())
    second.build_and_run("gather")


@pytest.fixture
def op_wheel(from_git, monkeypatch):
    monkeypatch.syspath_prepend(from_git.site)


NUMBERS = {"a": 0, "b": 0, "c": 0, "d": 0, "e": 0, "f": 0}


def test_an_outside_op_takes_what_its_manifest_lists(op_wheel):
    @each_of(2)
    def _(me):
        with me.join() as comm:
            send, recv = np.arange(4, dtype="f2") + me.rank, np.zeros(4, "f2")
            comm.call("probe", send, recv, **NUMBERS)
            assert recv.tolist() == [1, 3, 5, 7]
            comm.call("probe", send, recv, 2, np.float16, "min", **NUMBERS)
            assert recv.tolist() == [0, 1, 5, 7]
            numbers = 1, -(2**31), 2**32 - 1, -(2**63), 2**64 - 1, 0.5, 1e300
            with fails("REFUSED", " ".join(map(str, numbers))):
                comm.call("probe", send, recv, 4, "float16", "sum", *numbers)
            with fails("NOT_BUILT", "allreduce was not built"):
                comm.allreduce(send)
        with me.join(ops=[]) as comm, fails("REFUSED", "`ops` that leave it out"):
            comm.call("probe", send, recv, **NUMBERS)


def test_bad_arguments_for_an_outside_op_fail_it_on_all_ranks(op_wheel):
    good = {"send": np.ones(4), "recv": np.ones(4), **NUMBERS}
    changes = {
        "g is unknown; it takes send: in, recv: out, count: count": {"g": 1},
        "b is -1, not a whole number from 0": {"b": -1},
        "e is 'x', not a number": {"e": "x"},
        "count is 5": {"count": 5},
        "no common size": {"recv": np.ones(3)},
        "no common type": {"recv": np.ones(4, "f4")},
        "recv is read-only": {"recv": bytes(32)},
    }

    @each_of(2)
    def _(me):
        with me.join() as comm:
            for reason, change in changes.items():
                with fails("REFUSED", "rank 1 ", reason):
                    comm.call("probe", **{**good, **(change if me.rank else {})})
            with fails("REFUSED", "recv is missing"):
                comm.call("probe", np.ones(4))
