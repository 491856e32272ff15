"""collforge-vs-mpi runs and reports. Its times mean nothing here."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from launch.jobs import LIMIT, NO_LEAK_CHECK, tool

PROGRAM = Path(os.environ["CF_TEST_BUILD"]) / "bin/collforge-vs-mpi"
ROW = Path(__file__).parents[2] / "bench/mpi/row.sh"

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the build found no MPI")


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_a_row(jobs, transport):
    if "Open MPI" not in subprocess.check_output([tool("mpirun"), "--version"], text=True):
        pytest.skip("mpirun is not Open MPI's")
    flags = ["--min", "256K", "--max", "1M", "--factor", 4, "--json"]
    job = jobs.start(ROW, PROGRAM, transport, 2, *flags, **NO_LEAK_CHECK)
    rows = json.loads(job.communicate(timeout=LIMIT)[0])
    assert job.returncode == 0
    assert [row.pop("bytes") for row in rows] == [1 << 18, 1 << 20]
    for row in rows:
        assert row.pop("time_us") > 0 and row.pop("mpi_time_us") > 0
        assert row == {"op": "allreduce", "ranks": 2, "transport": transport}


@pytest.mark.parametrize(
    "words",
    [
        "gather",
        "allreduce --ranks 2",
        "allreduce --type bf16",
        "allreduce --reduction max",
        "allreduce --graph",
    ],
)
def test_what_it_cannot_compare(jobs, words):
    assert jobs.start(PROGRAM, *words.split(), **NO_LEAK_CHECK).wait(LIMIT) == 2
