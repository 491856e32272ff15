"""`collforge index` on files of any kind. The tests of packaging index real packages."""

import hashlib
import json
import os
import shutil
import signal

import pytest
from harness import collforge, collforge_json, files_in, run, script, write


def names(index):
    return [entry["name"] for entry in index["files"]]


def test_sha256sum_accepts_the_sums_whatever_the_names(tmp_path):
    for name in ["plain.asc", "with space", 'quote"d', "back\\slash", "new\nline", "-dash"]:
        write(tmp_path / name, name)
    index = collforge_json("index", tmp_path)
    assert index == json.loads((tmp_path / "index.json").read_text())
    assert len(index["files"]) == 6
    for entry in index["files"]:
        assert entry["sha256"] == hashlib.sha256(entry["name"].encode()).hexdigest()
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path).stdout.count(": OK") == 7


def test_it_follows_changes_and_leaves_out_itself_and_build_folders(tmp_path):
    gone = write(tmp_path / "gone", "")
    collforge("index", tmp_path)
    gone.unlink()
    for name in ["new", "SHA256SUMS.asc", ".hidden", "b/CMakeCache.txt", "b/x.fatbin", "src/a.c"]:
        write(tmp_path / name, "")
    assert names(collforge_json("index", tmp_path)) == ["new"]
    assert "gone" not in (tmp_path / "SHA256SUMS").read_text()


def test_a_damaged_package_is_listed_without_facts(tmp_path):
    write(tmp_path / "collforge_cu12_ib-1.0-py3-none-any.whl", "not a zip")
    result = collforge("index", tmp_path, "--json")
    [entry] = json.loads(result.stdout)["files"]
    assert (entry["variant"], entry["targets"], entry["min_driver"]) == ("cu12-ib", None, None)
    assert "collforge_cu12_ib" in result.stderr


def test_an_interruption_is_not_taken_for_a_missing_cmake(tmp_path):
    dist = write(tmp_path / "dist/README", "").parent
    for name in "ab":
        run("tar", "-czf", f"{name}.tar.gz", "README", cwd=dist)
    script(
        tmp_path / "bin/cmake",
        f"""if [ "$1" = --version ] && ! mkdir "{tmp_path}/asked"; then kill $PPID; fi
        exec "{shutil.which("cmake")}" "$@" """,
    )
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    error = collforge("index", dist, env=env, status=-signal.SIGTERM).stderr
    assert "interrupted" in error and "there is none" not in error
    assert not (dist / "index.json").exists()


def test_a_missing_folder_is_not_created(tmp_path):
    assert "is not a folder" in collforge("index", tmp_path / "typo", status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("index.json", '{"pages": []}'),
        ("index.json", '{"format": 1, "files": ["a.html"]}'),
        ("SHA256SUMS", "0" * 64 + "  a.iso\n"),
    ],
)
def test_a_build_refuses_to_replace_a_foreign_index(tmp_path, name, text):
    foreign = write(tmp_path / "dist" / name, text)
    flags = ["build", "--archs=9.0", "--package=none"]
    for more in [[], ["--dry-run"]]:
        error = collforge(*flags, *more, cwd=tmp_path, status=1).stderr
        assert f"{foreign} is not Collforge's" in error
    assert (files_in(tmp_path), foreign.read_text()) == ([f"dist/{name}"], text)
    assert f"replacing {foreign}" in collforge("index", foreign.parent).stderr
    collforge(*flags, "--dry-run", cwd=tmp_path)
    (tmp_path / "dist/index.json").unlink()
    collforge(*flags, "--dry-run", cwd=tmp_path)


def test_links_to_files_are_followed_and_others_are_named(tmp_path):
    real = write(tmp_path / "pool/a.deb", "bytes")
    dist = tmp_path / "dist"
    (dist / "sub").mkdir(parents=True)
    links = {"a.deb": real, "sub/b.deb": real, "gone.rpm": "x", "loop": ".", "sums": "SHA256SUMS"}
    for name, target in links.items():
        (dist / name).symlink_to(target)
    for _ in range(2):
        result = collforge("index", dist, "--json")
        files = json.loads(result.stdout)["files"]
        assert [(file["name"], file["bytes"]) for file in files] == [("a.deb", 5), ("sub/b.deb", 5)]
        assert "leaves out gone.rpm" in result.stderr
        run("sha256sum", "--check", "SHA256SUMS", cwd=dist)
