"""The choice among the real wheels of the matrix, by their real doctors, on a stand-in driver."""

import os
import platform
import sys
from pathlib import Path

import pytest
from harness import run

DRIVER = Path(os.environ["CF_TEST_BUILD"], "tests/runtime/libcf_fake_cuda.so")
PROGRAM = """
import collforge
with collforge.Comm.from_env(device=0):
    print(collforge.variant().name, collforge.variant().reason)
"""


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    dist, site = Path(os.environ["CF_TEST_DIST"]), tmp_path_factory.mktemp("site")
    wheels = list(dist.glob(f"collforge_cu*_{platform.machine()}.whl"))
    if {wheel.name[10:14] for wheel in wheels} != {"cu12", "cu13"}:
        pytest.skip("the matrix lacks a CUDA major")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", site, *wheels)
    common = {"PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}", "COLLFORGE_LIBCUDA": DRIVER}
    return lambda status=0, **env: run(
        sys.executable, "-c", PROGRAM, env={**common, **env}, status=status
    )


@pytest.mark.parametrize(("cc", "major"), [(70, "cu12-"), (90, "cu13-")])
def test_under_a_cuda_13_driver_the_gpu_decides(start, cc, major):
    assert start(CF_TEST_CC=cc).stdout.startswith(major)


def test_the_variable_overrides_even_for_the_worse(start):
    result = start(COLLFORGE_VARIANT="cu12-noib")
    assert result.stdout.startswith("cu12-noib ") and not result.stderr
    assert "has no code" in start(1, COLLFORGE_VARIANT="cu13-noib", CF_TEST_CC=70).stderr
