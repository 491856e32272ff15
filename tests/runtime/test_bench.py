"""collforge-bench as far as it goes with no GPU."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["CF_TEST_BUILD"])
FAKE = str(BUILD / "tests/runtime/libcf_fake_cuda.so")


def bench(*arguments, **environment):
    return subprocess.run(
        [BUILD / "bin/collforge-bench", *arguments],
        env={**os.environ, "COLLFORGE_LIBCUDA": FAKE, **environment},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ([], "name an op"),
        (["alreduce"], '"alreduce": expected one of allreduce scatter gather'),
        (["gather", "scatter"], '"scatter"'),
        (["gather", "--ranks", "1025"], "from 1 to 1024"),
        (["gather", "--ranks"], '"--ranks" needs a value'),
        (["gather", "--rnaks", "2"], '"--rnaks" is not a flag'),
        (["gather", "--ranks", "2", "--root", "2"], "the ranks are 0 to 1"),
        (["gather", "--max", "1.5M"], '"1.5M"'),
        (["gather", "--min", "2K", "--max", "1K"], "--min is above --max"),
        (["gather", "--type", "float"], "bf16 f32"),
        (["gather", "--memory", "disk"], '"disk"'),
    ],
)
def test_input_that_is_not_understood_is_quoted(arguments, text):
    result = bench(*arguments)
    assert result.returncode == 2
    assert text in result.stderr
    assert result.stdout == ""


def test_help_needs_no_driver():
    result = bench("--help", COLLFORGE_LIBCUDA="/no/such/file")
    assert result.returncode == 0
    assert "--registered" in result.stdout


def test_no_driver_is_a_plain_error():
    result = bench("allreduce", "--ranks", "3", COLLFORGE_LIBCUDA="/no/such/file")
    assert result.returncode == 1
    assert "cannot open the NVIDIA driver (/no/such/file" in result.stderr


def test_a_gpu_with_no_code_is_told_what_to_add():
    # No build for the tests has Tegra code or PTX this old.
    result = bench("allreduce", "--ranks", "2", CF_TEST_CC="72")
    assert result.returncode == 1
    assert "has no code for GPU 0 (Fake GPU, CC 7.2)" in result.stderr
    assert "built it for sm_" in result.stderr
    assert "Add 7.2 to the arch list" in result.stderr


@pytest.mark.parametrize("op", ["allreduce", "scatter", "gather"])
@pytest.mark.parametrize("flags", [[], ["--threads"]])
def test_a_wrong_result_is_exit_1(op, flags):
    """The stand-in driver runs no kernel, so the output keeps its poison."""
    result = bench(op, "--ranks", "4", "--max", "1K", "--json", *flags)
    if "has no code" in result.stderr:
        pytest.skip("this build has no code for CC 9.0")
    assert result.returncode == 1
    assert "wrong result" in result.stderr
    assert "element 0 of recv has the bits 0xa5a5a5a5" in result.stderr
    assert result.stdout == ""
