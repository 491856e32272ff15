"""Which runtime a process takes, among copies of one library with made-up manifests and doctors."""

import ctypes
import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path

import collforge
import pytest
from harness import BUILDER, run, script, write
from python.ranks import each_of, fails

BUILD = Path(os.environ["CF_TEST_BUILD"])


class Node:
    def __init__(self, folder):
        self.folder, self.asked = folder, folder / "asked"

    def install(self, place, name, fit="", cpu=None):
        """`fit` is a shell command."""
        leaf = "collforge_" + name.replace("-", "_") if place == "site" else name
        prefix = self.folder / place / leaf
        manifest = {"variant": name, "cpu": cpu or platform.machine()}
        write(prefix / "share/collforge/manifest.json", json.dumps(manifest))
        script(prefix / "bin/collforge-doctor", f'echo "{name} $*" >>"{self.asked}"; {fit}')
        (prefix / "lib").mkdir()
        return Path(shutil.copy(BUILD / "lib/libcollforge.so.1", prefix / "lib"))

    def expect(self, library, reason="", before=None, **env):
        @each_of(1, **env)
        def _(me):
            if before:
                before()
            with collforge.Comm.from_env(), collforge.Comm.from_env():
                assert collforge.variant().library == library
                assert reason in collforge.variant().reason
                assert str(library) in Path("/proc/self/maps").read_text()


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    monkeypatch.setattr(collforge._variant, "SYSTEM_FOLDER", tmp_path / "opt")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    return Node(tmp_path)


@pytest.mark.parametrize("place", ["site", "opt"])
def test_the_highest_score_wins_and_each_doctor_is_asked_once(node, place):
    node.install(place, "cu13-ib", "echo 9 fair")
    best = node.install(place, "cu12-ib", "echo 10 good")
    node.install(place, "cu12-noib", "echo 99 but it fails; exit 1")
    node.install(place, "cu13-noib", "echo 99 foreign", cpu="other")
    node.expect(best, "cu13-ib: 9 fair")
    asked = sorted(node.asked.read_text().splitlines())
    assert asked == ["cu12-ib --fit", "cu12-noib --fit", "cu13-ib --fit"]


def test_a_wheel_then_a_module_then_a_system_package(node):
    node.expect(node.install("opt", "cu13-ib"), "the only system package")
    module = node.install("shared", "cu12-noib")
    node.expect(module, LD_LIBRARY_PATH=f"/nowhere:{module.parent}")
    assert not node.asked.exists()
    wheel = node.install("site", "cu12-ib", "echo 1 poor")
    node.expect(wheel, LD_LIBRARY_PATH=str(module.parent))
    assert node.asked.read_text() == "cu12-ib --fit\n"


def test_wheels_that_do_not_fit_give_way_only_to_one_that_does(node):
    wheel = node.install("site", "cu13-ib", "echo 0 no code for a V100")
    node.install("opt", "cu13-noib", "echo 0 nor here")
    node.expect(wheel)
    node.expect(node.install("opt", "cu12-ib", "echo 5 good"), "system package")
    module = node.install("shared", "cu12-noib", "echo 1 poor")
    node.expect(module, LD_LIBRARY_PATH=str(module.parent))


def test_host_memory_is_served_where_none_fits(node):
    node.install("site", "cu12-noib", "echo 0 no code")
    node.install("site", "cu13-ib", "echo 0 old driver")
    node.expect(node.install("site", "cu12-ib", "echo 0 no code"), "0 old driver")


def test_a_doctor_judges_its_own_library_and_the_loaded_driver(node, tmp_path):
    driver = (BUILD / "tests/runtime/libcf_fake_cuda.so").resolve()
    (tmp_path / "link.so").symlink_to(driver)
    node.install("site", "cu13-ib", "echo 1 poor")
    best = node.install("site", "cu12-ib", 'echo 2 "$LD_LIBRARY_PATH $COLLFORGE_LIBCUDA"')
    env = {"LD_LIBRARY_PATH": "/module", "COLLFORGE_LIBCUDA": str(tmp_path / "link.so")}
    node.expect(best, f"{best.parent}:/module {driver}", lambda: ctypes.CDLL(str(driver)), **env)


def test_the_variable_overrides_and_a_loaded_library_wins(node):
    wheel = node.install("site", "cu13-ib")
    system = node.install("opt", "cu12-noib")
    node.expect(system, COLLFORGE_VARIANT="cu12-noib")
    loaded = node.install("elsewhere", "cu12-ib")
    node.expect(loaded, "already", lambda: ctypes.CDLL(str(loaded)), COLLFORGE_VARIANT="cu13-ib")
    node.expect(wheel, COLLFORGE_VARIANT="")


@pytest.mark.parametrize(
    ("name", "status", "text"),
    [
        ("", "UNSUPPORTED", "collforge build --package wheel && pip install"),
        ("cu12-noib", "UNSUPPORTED", "collforge build --cuda 12.9 --ib off --package wheel"),
        ("12", "ARGUMENT", 'COLLFORGE_VARIANT is "12": expected a name such as cu13-ib'),
    ],
)
def test_with_none_the_error_says_how_to_build_one(node, name, status, text):
    @each_of(1, COLLFORGE_VARIANT=name)
    def _(me):
        # The loader read this process's LD_LIBRARY_PATH when it started.
        collforge._variant.SONAME = "libcollforge-absent.so.1"
        with fails(status, text):
            collforge.Comm.from_env()


def test_the_commands_in_that_error_serve_an_h100_and_a_v100(node, monkeypatch):
    monkeypatch.setattr(collforge._variant, "SONAME", "libcollforge-absent.so.1")
    monkeypatch.delenv("COLLFORGE_VARIANT", raising=False)
    with pytest.raises(collforge.Error) as error:
        collforge._variant.choose()
    commands = re.findall(r"(?m)^ +collforge (build [^&\n]*)", str(error.value))
    assert len(commands) == 2
    for command, gpu in zip(commands, ["9.0", "7.0"]):
        run(BUILDER, *command.split(), "--dry-run", f"--archs={gpu}", cwd=node.folder)
