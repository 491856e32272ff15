"""The adapter on a real GPU, which its three ranks share."""

import functools

import pytest
from harness import run
from mpi.jobs import BUILD, COMMUNICATORS, FLAVOURS, GPU_ONLY, LAYOUTS, play

RUNS = {
    "layouts": (LAYOUTS, {}),
    "gpu_only": (GPU_ONLY, {}),
    "communicators": (COMMUNICATORS, {}),
    "two_nodes": ("in_place uneven facing", {"CF_TEST_TWO_NODES": 1}),
    "reset": ("reset", {"left": (1, 1, 2)}),
    "reset_on_two_nodes": ("reset", {"left": (1, 1, 2), "CF_TEST_TWO_NODES": 1}),
}


@functools.cache
def has_gpu():
    builder = BUILD / "bin/collforge"
    return run(builder, "archs", "--archs=native", status=None).returncode == 0


@pytest.mark.parametrize("flavour", FLAVOURS)
@pytest.mark.parametrize("name", RUNS)
def test_scenarios(flavour, name):
    if not has_gpu():
        pytest.skip("there is no GPU")
    scenarios, options = RUNS[name]
    log = play(flavour, "gpu", scenarios, **options)
    assert "collforge-mpi: warn" not in log and "GPU memory by" in log
