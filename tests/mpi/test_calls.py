"""The adapter under Open MPI and MPICH. GPU memory is that of a stand-in driver."""

import re

import pytest
from harness import dynamic, run
from mpi.jobs import BUILD, COMMUNICATORS, FLAVOURS, GPU_ONLY, LAYOUTS, adapter, play

# Of the kernels, it imitates only the relay.
STAND_IN = {
    "COLLFORGE_LIBCUDA": BUILD / "tests/mpi/libmpi_driver.so",
    "COLLFORGE_PEER_ACCESS": "off",
}

pytestmark = pytest.mark.parametrize("flavour", FLAVOURS)


def warnings(log):
    return re.findall(r"(?m)^collforge-mpi: (?:warn|error): (.*)", log)


def test_host_memory_loads_no_driver(flavour):
    log = play(flavour, "host", f"{LAYOUTS} {COMMUNICATORS} no_driver", **STAND_IN)
    assert not warnings(log)


def test_gpu_memory(flavour):
    assert not warnings(play(flavour, "gpu", f"{GPU_ONLY} {LAYOUTS} {COMMUNICATORS}", **STAND_IN))


def test_two_nodes(flavour):
    scenarios = "types_by_rank in_place uneven pending facing"
    log = play(flavour, "host", scenarios, CF_TEST_TWO_NODES=1, **STAND_IN)
    assert "GPU memory by tcp" in log and not warnings(log)


def test_a_linked_program_ends_with_both_counts(flavour):
    log = play(flavour, "host", "brief", linked=True, COLLFORGE_LOG="debug")
    assert log.count("collforge-mpi: took 3, passed 1\n") == 3
    assert log.endswith("\ncollforge-mpi: took 3, passed 1\n")
    assert log.count("MPI_Allreduce goes to MPI: its reduction is not a sum") == 3


def test_the_counts_come_once_if_finalize_bypasses_the_adapter(flavour):
    log = play(flavour, "host", "forking", left=(1, 1, 1), CF_TEST_PMPI_FINALIZE=1)
    assert log.count("collforge-mpi: took 2, passed 0\n") == 3


def test_communicators_beyond_the_limit_pass_in_silence(flavour):
    limit = {"COLLFORGE_MPI_COMMS": 3} if flavour == "mpich" else {}
    assert "collforge" not in play(flavour, "host", "many", COLLFORGE_LOG="", **limit)


def test_a_rank_that_cannot_join_takes_all_to_mpi(flavour):
    found = sorted(warnings(play(flavour, "host", "failed_join")))
    start = "calls on host memory go to MPI in a communicator of 3 ranks"
    assert found == [f"{start}: the allgather function returned 77 on rank {r}" for r in range(3)]


@pytest.mark.parametrize("scenario", ["duplicating", "all_ids"])
def test_joining_needs_no_new_communicator(flavour, scenario):
    assert not warnings(play(flavour, "host", scenario))


def test_a_slow_rank_still_joins(flavour):
    assert not warnings(play(flavour, "host", "slow_join"))


def test_a_gpu_without_code_is_staged(flavour):
    (warning,) = warnings(play(flavour, "gpu", "no_join", CF_TEST_CC=52, **STAND_IN))
    assert warning.startswith("calls on GPU memory go to MPI") and "5.2" in warning


def test_a_timeout_goes_to_the_error_handler(flavour):
    found = warnings(play(flavour, "host", "absent_rank", COLLFORGE_TIMEOUT=3))
    assert len(found) == 6
    assert all(re.match(r"MPI_Allreduce: .* timed out waiting for rank 2 ", each) for each in found)


def test_what_a_reset_has_destroyed_is_left_alone(flavour):
    assert not warnings(play(flavour, "gpu", "reset", left=(1, 1, 2), **STAND_IN))


def test_exports_and_links(flavour):
    names = run("nm", "-D", "--defined-only", "-j", adapter(flavour)).stdout.split()
    calls = {f"MPI_{name}" for name in ["Allreduce", "Scatter", "Scatterv", "Gather", "Gatherv"]}
    ends = {"MPI_Comm_disconnect", "MPI_Comm_free", "MPI_Finalize"}
    assert {name.removesuffix("_c") for name in names} == calls | ends
    needed = dynamic(adapter(flavour), "NEEDED")
    assert "libcollforge.so.1" in needed and not [name for name in needed if "cuda" in name]
