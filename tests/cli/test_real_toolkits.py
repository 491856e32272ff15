"""The table and the builder against real toolkits, which are fetched into the user's cache."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import (
    BUILDER,
    QUICK,
    QUICK_KERNELS,
    collforge,
    collforge_json,
    copy_source,
    fatbin_targets,
    run,
    script,
    tiny_op,
    toolkit,
    write,
)

VERSIONS = ["12.0", "12.9", "13.0"]
CCS = "35 37 50 52 53 60 61 62 70 72 75 80 86 87 88 89 90 100 101 103 107 110 120 121"
EVERY_TARGET = " ".join(
    f"compute_{cc}{suffix}"
    for cc in map(int, CCS.split())
    for suffix in ["", "a", "f"][: 1 + (cc >= 90) + (cc >= 100)]
)
NOBODY = 65534


@pytest.mark.parametrize("version", VERSIONS)
def test_the_table_agrees_with_nvcc(tmp_path, version):
    nvcc = toolkit(version)
    # This nvcc tells its version and nothing else, which leaves the builder with its table.
    mute = script(tmp_path / "nvcc", f'[ "$1" = --version ] && exec "{nvcc}" --version')
    built = set(re.findall(r"'(compute_\w+)'", run(nvcc, "--help").stdout.split("\n--gpu-code")[1]))
    for source in [mute, nvcc]:
        assert (
            set(collforge("archs", "--cuda", source, "--archs", EVERY_TARGET).stdout.split())
            == built
        )
        for name in ["all", "all-major"]:
            steps = run(nvcc, "--dryrun", "-fatbin", f"-arch={name}", "k.cu").stderr
            images = re.findall(r"kind=(elf|ptx),sm=(\w+)", steps)
            expected = {f"{'sm' if kind == 'elf' else 'compute'}_{cc}" for kind, cc in images}
            assert (
                set(collforge("archs", "--cuda", source, "--archs", name).stdout.split())
                == expected
            )


@pytest.mark.parametrize(
    ("version", "archs", "expected"),
    [
        ("12.0", "7.0;9.0a;10.0+PTX", "sm_70 sm_90a compute_90"),
        ("12.9", "100;10.0f;11.0a", "sm_100f sm_101a compute_100"),
        ("13.0", "90a;compute_100f", "sm_90a compute_90a compute_100f"),
    ],
)
def test_suffixes_survive_every_toolkits_fatbinary(tmp_path, version, archs, expected):
    flags = ["--cuda", toolkit(version), "--archs", archs, "--ops", tiny_op(tmp_path / "tiny")]
    collforge("build", *flags, "--package=none", cwd=tmp_path)
    fatbin = tmp_path / f"dist/fatbin/cu{version[:2]}/tiny.fatbin"
    assert fatbin_targets(fatbin) == expected.split()
    if version.startswith("12"):
        zstd_magic = bytes.fromhex("28b52ffd")
        assert zstd_magic not in fatbin.read_bytes(), "driver 525 cannot read zstd"


def test_two_majors_in_one_build(tmp_path):
    toolkit("12.9"), toolkit("13.0")
    collforge("new", "my_op", cwd=tmp_path)
    flags = ["--cuda=12.9,13.0", "--archs=7.0;9.0", "--ops=my_op", "--package=deb", "--ib=off"]
    collforge("build", *flags, env=QUICK | QUICK_KERNELS, cwd=tmp_path)
    assert fatbin_targets(tmp_path / "dist/fatbin/cu12/my_op.fatbin") == ["sm_70", "sm_90"]
    assert fatbin_targets(tmp_path / "dist/fatbin/cu13/my_op.fatbin") == ["sm_90"]
    packages = sorted(path.name.split("_")[0] for path in tmp_path.glob("dist/*.deb"))
    assert packages == ["my-op-cu12", "my-op-cu13"]


def skip_if_unreachable(result):
    if result.returncode == 1 and "cannot fetch" in result.stderr:
        pytest.skip(result.stderr.strip().splitlines()[-1])
    assert result.returncode == 0, result.stderr


def test_without_conda_cuda_13_comes_from_nvidias_wheels(tmp_path):
    for name in ["cmake", "ninja", "g++", "as", "sh", "sha256sum"]:
        script(tmp_path / "bin" / name, f'exec "{shutil.which(name)}" "$@"')
    script(tmp_path / "bin/python3", f'exec "{sys.executable}" "$@"')
    env = {
        "PATH": tmp_path / "bin",
        "COLLFORGE_CACHE": tmp_path / "cache",
        **dict.fromkeys(["MAMBA_EXE", "CONDA_EXE"]),
    }
    flags = ["--cuda=13.1", "--archs=9.0", "--package=none", "--ops", tiny_op(tmp_path / "tiny")]
    if not collforge_json("build", "--dry-run", *flags, env=env)["missing"]:
        pytest.skip("CUDA 13.1 is installed")
    result = collforge("build", *flags, env=env, cwd=tmp_path, status=None)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    skip_if_unreachable(result)
    assert "cuda-13.1/nvidia/cu13/bin/nvcc" in result.stderr
    assert fatbin_targets(tmp_path / "dist/fatbin/cu13/tiny.fatbin") == ["sm_90"]


@pytest.fixture
def home():
    """A folder that another user can reach, with the builder and its sources."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        copy_source(folder / "source")
        write(folder / "share/collforge/source-path", "../../source\n")
        (folder / "bin").mkdir()
        shutil.copy(BUILDER, folder / "bin")
        yield folder


def path_without_build_tools(folder):
    folder.mkdir()
    conda = filter(None, map(shutil.which, ["micromamba", "mamba", "conda"]))
    for program in {
        path.name: path for path in map(Path, [*Path("/usr/bin").iterdir(), *conda])
    }.values():
        if not re.match("cmake|cpack|ninja|rpm", program.name):
            (folder / program.name).symlink_to(program)
    return folder


def test_a_plain_user_fetches_then_builds_with_no_network_from_a_moved_cache(home):
    if os.geteuid() == 0:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", home)
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        no_network = ["unshare", "--net"]
    else:
        user, no_network = [], ["unshare", "--map-current-user", "--net"]
    if run(*no_network, "true", status=None).returncode:
        pytest.skip("this user cannot create namespaces")
    env = {"HOME": home, "TMPDIR": "/tmp", **dict.fromkeys(["XDG_CACHE_HOME", "COLLFORGE_CACHE"])}
    env.update(QUICK)
    env["PATH"] = path_without_build_tools(home / "path")
    builder = [*user, home / "bin/collforge"]
    flags = ["--cuda=12.9", "--archs=7.0", "--ops=my_op", "--ib=off"]
    run(*builder, "new", "my_op", env=env, cwd=home)
    if (
        "missing: CUDA 12.9"
        not in run(*builder, "fetch", "--dry-run", *flags, env=env, cwd=home).stdout
    ):
        pytest.skip("CUDA 12.9 is installed")

    fetched = run(*builder, "fetch", *flags, env=env, cwd=home, status=None)
    skip_if_unreachable(fetched)
    assert f"fetching CUDA 12.9 into {home}/.cache/collforge/cuda-12.9" in fetched.stderr
    assert all(f"fetching {tool}" in fetched.stderr for tool in ["CMake", "Ninja", "rpmbuild"])
    env["COLLFORGE_CACHE"] = (home / ".cache/collforge").rename(home / "moved cache")
    run(*no_network, *builder, "build", "--offline", *flags, env=env, cwd=home)
    assert fatbin_targets(home / "dist/fatbin/cu12/my_op.fatbin") == ["sm_70"]
    assert len(list(home.glob("dist/my?op?cu12*"))) == 4
    assert "libc.so.6" in run("rpm", "-qp", "--requires", *home.glob("dist/*.rpm")).stdout
    assert list(home.glob(".cache/collforge/**/*")) == []
