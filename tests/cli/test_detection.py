"""Local GPUs, through a stand-in driver."""

from pathlib import Path

import pytest
from harness import collforge, collforge_json, run, script

ALL_MAJOR = "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120\n"
SWITCHES = ["COLLFORGE_IGNORE_CUDA_DETECTION", "IGNORE_CUDA_DETECTION", "DS_IGNORE_CUDA_DETECTION"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    run("cc", "-shared", "-fPIC", Path(__file__).with_name("stand_in_libcuda.c"), "-o", path)
    return path


@pytest.fixture
def log(tmp_path):
    return tmp_path / "touched"


@pytest.fixture
def env(library, log, tmp_path):
    script(tmp_path / "bin/nvidia-smi", 'echo nvidia-smi >>"$CF_TEST_DRIVER_LOG"')
    return {
        "LD_LIBRARY_PATH": library.parent,
        "CF_TEST_DRIVER_LOG": log,
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
    }


def archs(*flags, **options):
    return collforge("archs", "--cuda=13.0", *flags, **options)


def test_no_list_is_the_union_of_the_gpus(env, log):
    result = archs(env=env)
    assert result.stdout == "sm_86 sm_90\n"
    assert "from the local GPUs: 9.0 8.6" in result.stderr
    assert log.read_text() == "loaded\n"


def test_native_joins_other_items(env):
    assert archs("--archs=Native;compute_90", env=env).stdout == "sm_86 sm_90 compute_90\n"


def test_a_build_looks_once_for_all_ops_and_toolkits(env, log):
    plan = collforge_json("build", "--dry-run", "--cuda=12.4,13.0", env=env)
    lists = [op["targets"] for toolkit in plan["toolkits"] for op in toolkit["ops"]]
    assert len(lists) >= 6
    assert all(targets == ["sm_86", "sm_90"] for targets in lists)
    assert log.read_text() == "loaded\n"


@pytest.mark.parametrize("command", [["archs"], ["build", "--dry-run"], ["fetch", "--dry-run"]])
def test_a_given_list_leaves_the_driver_alone(env, log, command):
    collforge(*command, env={**env, "TORCH_CUDA_ARCH_LIST": "8.0"})
    assert not log.exists()


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_switch_keeps_the_driver_unloaded(env, log, switch):
    env[switch] = "1"
    assert archs(env=env).stdout == ALL_MAJOR
    assert f" {switch} is set" in archs("--archs=native", env=env, status=1).stderr
    collforge("build", "--dry-run", env=env)
    assert not log.exists()


@pytest.mark.parametrize("off", ["", "0", "false", "No", "OFF"])
def test_a_switch_that_is_off_is_not_set(env, off):
    assert archs(env={**env, **dict.fromkeys(SWITCHES, off)}).stdout == "sm_86 sm_90\n"


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("stub", "link stub"),
        ("mismatch", "does not match the kernel driver"),
        ("empty", "sees no GPU"),
        ("silent", "no compute capability for GPU 1"),
        ("crash", "crashed"),
        ("hang", "no answer in 0.3 seconds"),
    ],
)
def test_a_bad_driver_means_no_gpu_with_the_reason(env, mode, reason):
    env["CF_TEST_DRIVER"] = mode
    if mode == "hang":
        env["COLLFORGE_DETECTION_TIMEOUT"] = "0.3"
    result = archs(env=env)
    assert result.stdout == ALL_MAJOR
    assert reason in result.stderr
    assert reason in archs("--archs=native", env=env, status=1).stderr


def test_a_gpu_newer_than_the_toolkit_is_dropped(env):
    result = archs(env={**env, "CF_TEST_DRIVER": "future"})
    assert result.stdout == "sm_90\n"
    assert "dropped 15.0" in result.stderr


@pytest.mark.parametrize(
    ("name", "reason"), [("/no/such.so", "/no/such.so"), ("libm.so.6", "cuInit")]
)
def test_collforge_libcuda_is_used_and_no_other(env, log, name, reason):
    result = archs(env={**env, "COLLFORGE_LIBCUDA": name})
    assert result.stdout == ALL_MAJOR
    assert reason in result.stderr
    assert not log.exists()
