"""The source tarball, made as a packager would: what it holds, and where its date comes from."""

import os
import tarfile

import pytest
from harness import BUILDER, SOURCE, run, write

VERSION = (SOURCE / "VERSION").read_text().strip()
TOP = f"collforge-{VERSION}"
COMMITTED = 1_700_000_000
GIT = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgSign=false"]


class Tree:
    def __init__(self, source, build):
        self.source, self.build = source, build
        flags = ["-DCOLLFORGE_BUILDER_ONLY=ON", f"-DCOLLFORGE_BUILDER={BUILDER}"]
        run("cmake", "-S", source, "-B", build, "-GNinja", *flags)

    def cpack(self, date=None, status=0):
        command = ["cpack", "--config", "CPackSourceConfig.cmake"]
        return run(*command, env={"SOURCE_DATE_EPOCH": date}, cwd=self.build, status=status)

    def pack(self, date=None):
        self.cpack(date)
        return self.build / f"{TOP}.tar.gz"


def members(path):
    with tarfile.open(path) as tar:
        return {each.name.removeprefix(f"{TOP}/"): each for each in tar if each.isfile()}


def dates(path):
    return {each.mtime for each in members(path).values()}


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return Tree(SOURCE, tmp_path_factory.mktemp("build")).pack()


@pytest.fixture
def unpacked(tarball, tmp_path):
    run("tar", "-xf", tarball, "-C", tmp_path)
    return Tree(tmp_path / TOP, tmp_path / "build")


def test_it_holds_all_that_git_does(tarball):
    if not (SOURCE / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    names = run("git", "ls-files", "-z", cwd=SOURCE).stdout.split("\0")
    tracked = [name for name in names if (SOURCE / name).is_file()]
    held = members(tarball)
    assert [name for name in tracked if name not in held] == [], "see packaging/sources.cmake"
    assert all(held[name].mode == 0o755 for name in tracked if os.access(SOURCE / name, os.X_OK))


def test_a_tree_without_git_makes_the_same_whatever_was_done_in_it(tarball, unpacked):
    litter = ["build/x", "notes.txt", "ops/.x.swp", "ops/x~", "tests/__pycache__/x.pyc"]
    litter += ["examples/b+/CMakeCache.txt", "examples/b+/deep/x", "ops/gather/dist/SHA256SUMS"]
    for name in litter:
        write(unpacked.source / name, "x")
    (unpacked.source / "ops/a.out").write_bytes(b"\x7fELF")
    (unpacked.source / "ci/build").chmod(0o600)
    (unpacked.source / "README.md").chmod(0o777)
    os.utime(unpacked.source / "VERSION", (1, 1))
    assert unpacked.pack().read_bytes() == tarball.read_bytes()


def test_the_date_is_the_variables_then_the_commits_then_the_carried_one(unpacked, tmp_path):
    write(unpacked.source / "packaging/source-date", "$Format:%ct$\n")
    assert dates(unpacked.pack()) == {946684800}
    run(*GIT, "init", cwd=unpacked.source)
    run(*GIT, "add", ".", cwd=unpacked.source)
    env = {"GIT_COMMITTER_DATE": f"{COMMITTED} +0900"}
    run(*GIT, "commit", "-m", "All", env=env, cwd=unpacked.source)
    assert dates(unpacked.pack()) == {COMMITTED}
    assert dates(unpacked.pack(4_000_000_000)) == {4_000_000_000}
    assert "expected seconds" in unpacked.cpack("yesterday", status=1).stderr

    run(*GIT, "archive", "-o", tmp_path / "archive.tar", "HEAD", cwd=unpacked.source)
    run("tar", "-xf", tmp_path / "archive.tar", "-C", unpacked.source, "packaging/source-date")
    (unpacked.source / ".git").rename(tmp_path / "git")
    assert dates(unpacked.pack()) == {COMMITTED}


def test_a_long_name_survives(unpacked):
    name = f"ops/{'long' * 30}/ä {'name' * 30}"
    write(unpacked.source / name, "x")
    assert members(unpacked.pack())[name].size == 1
