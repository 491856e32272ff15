"""The binding on the oldest Python that it claims, with nothing but the standard library."""

import shutil

import pytest
from harness import run
from install.systems import cached

OLDEST = "3.9"
PROGRAM = """
import array, collforge, os, sys
made, rank = collforge.unique_id(), int(os.fork() == 0)
with collforge.Comm(made, rank, 2, timeout=60) as comm:
    values, part = array.array("i", [rank + 1] * 4), array.array("i", [0] * (rank + 1))
    comm.allreduce(memoryview(values)[::2])
    comm.scatterv(values, [1, 2], [3, 0], part)
    try:
        comm.call("absent", values)
    except collforge.Error as error:
        status = error.status.name
assert list(part) == [[1], [3, 1]][rank]
if rank == 0:
    print("%d.%d" % sys.version_info[:2], list(values), status, os.wait()[1])
"""


def fetch(folder):
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    create = ["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]
    if not conda or run(conda, *create, folder / "env", f"python={OLDEST}", status=None).returncode:
        pytest.skip(f"Python {OLDEST} cannot be fetched")


def test_calls_errors_and_the_search_for_outside_ops():
    python = cached(f"oldest-python-{OLDEST}", fetch) / "env/bin/python3"
    result = run(python, "-B", "-Werror", "-c", PROGRAM, timeout=120)
    assert result.stdout == f"{OLDEST} [3, 1, 3, 1] REFUSED 0\n"
