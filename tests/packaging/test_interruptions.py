"""Ctrl-C, a killed builder, a full disk, and two builds in one folder."""

import os
import signal
import subprocess
import time

import pytest
from harness import (
    BUILDER,
    collforge,
    environment,
    fatbin_targets,
    files_in,
    need_namespaces,
    run,
    script,
    tiny_op,
    toolkit,
)


def flags(folder, archs="9.0"):
    return ["build", "--package=none", "--archs", archs, "--ops", str(folder / "tiny")]


def targets_in(dist):
    run("sha256sum", "--check", "SHA256SUMS", cwd=dist)
    [fatbin] = dist.glob("fatbin/*/*")
    assert len(files_in(dist)) == 3
    return fatbin_targets(fatbin)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.02)


@pytest.fixture
def start(tmp_path):
    """Starts builds whose compiler, while `hold` exists, writes half a file and waits."""
    tiny_op(tmp_path / "tiny")
    nvcc = script(
        tmp_path / "bin/nvcc",
        f"""for output; do :; done
case $output in *.ptx)
    [ -e "{tmp_path}/hold" ] && echo half >"$output" && : >"{tmp_path}/holding"
    while [ -e "{tmp_path}/hold" ]; do sleep 0.05; done
esac
exec "{toolkit()}" "$@" """,
    )
    started = []

    def start_build(archs="9.0"):
        process = subprocess.Popen(
            [BUILDER, *flags(tmp_path, archs), "--cuda", nvcc],
            cwd=tmp_path,
            env=environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start_build
    (tmp_path / "hold").unlink(missing_ok=True)
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    errors = process.communicate(timeout=300)[1]
    return process.returncode, errors


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
)
def test_a_stopped_build_leaves_dist_whole_and_the_next_one_works(tmp_path, start, send, number):
    assert finish(start("8.0"))[0] == 0
    (tmp_path / "hold").touch()
    process = start()
    wait_for(tmp_path / "holding")
    send(process.pid, number)
    assert finish(process)[0] == -number
    assert targets_in(tmp_path / "dist") == ["sm_80"]
    (tmp_path / "hold").unlink()
    assert finish(start())[0] == 0
    assert targets_in(tmp_path / "dist") == ["sm_90"]


def test_a_second_build_waits_for_the_first(tmp_path, start):
    (tmp_path / "hold").touch()
    first = start("8.0")
    wait_for(tmp_path / "holding")
    second = start("9.0")
    assert any("waiting for another collforge" in line for line in second.stderr)
    (tmp_path / "hold").unlink()
    assert (finish(first)[0], finish(second)[0]) == (0, 0)
    assert targets_in(tmp_path / "dist") == ["sm_90"]


def on_a_small_disk(folder, body):
    """Runs a script in which `small` is a 2 MB file system and `leave N` fills all but N pages."""
    need_namespaces()
    (folder / "small").mkdir()
    prelude = """
        mount -t tmpfs -o size=2m tmpfs small || exit 77
        leave() {
            rm -f small/filler
            head -c $(($(stat -f -c '(%a - '"$1"') * %S' small))) /dev/zero >small/filler
        }
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", prelude + body, "sh"]
    result = run(*command, BUILDER, *flags(folder), cwd=folder, status=None)
    if result.returncode == 77:
        pytest.skip("cannot mount a file system")
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_a_full_output_folder_keeps_what_it_had(tmp_path):
    tiny_op(tmp_path / "tiny")
    result = on_a_small_disk(
        tmp_path,
        """
        "$@" --out small/dist && leave 0 && ! "$@" --archs 8.0 --out small/dist &&
            cp -a small/dist after-failure && rm small/filler &&
            "$@" --archs 8.0 --out small/dist && cp -a small/dist after-retry
        """,
    )
    assert "No space left on device" in result.stderr
    assert targets_in(tmp_path / "after-failure") == ["sm_90"]
    assert targets_in(tmp_path / "after-retry") == ["sm_80", "sm_90"]


def test_a_build_folder_that_fills_up_at_any_point_recovers(tmp_path):
    tiny_op(tmp_path / "tiny")
    collforge(*flags(tmp_path), "--out=expected", cwd=tmp_path)
    result = on_a_small_disk(
        tmp_path,
        """
        for pages in $(seq 0 2 60); do
            rm -rf small/build dist && leave $pages
            "$@" --build-dir small/build >/dev/null && exit 0
            [ ! -e dist ] && rm small/filler && "$@" --build-dir small/build >/dev/null &&
                diff -r dist expected || exit 1
            echo recovered
        done
        exit 1
        """,
    )
    assert result.stdout.count("recovered") >= 5
    run("diff", "-r", tmp_path / "dist", tmp_path / "expected")
