"""Running the test program's scenarios under an MPI, with the adapter."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import environment
from launch.jobs import MPICH, OPEN_MPI, end

BUILD = Path(os.environ["CF_TEST_BUILD"])
FLAVOURS = ["openmpi", "mpich"]
LAUNCHERS = {"openmpi": ["mpirun.openmpi", "mpirun"], "mpich": ["mpiexec.hydra", "mpiexec"]}
LAYOUTS = "numbers other_reductions types_by_rank constructors in_place uneven bottom big mistakes"
COMMUNICATORS = "splits inter pending lacking_op threads freeing finalizing"
GPU_ONLY = "empty_without_cuda facing default_stream allocators contexts"


def adapter(flavour):
    path = BUILD / "lib" / flavour / "libcollforge-mpi.so"
    return path if path.exists() else pytest.skip(f"CMake found no mpicc of {flavour}")


def play(flavour, memory, scenarios, library=None, linked=False, left=(0, 0, 0), **variables):
    """Returns what the ranks have logged, once their own counts have matched the adapter's."""
    library = library or adapter(flavour)
    launcher = next(filter(None, map(shutil.which, LAUNCHERS[flavour])), None)
    program = BUILD / f"tests/mpi/mpi_{flavour}{'_linked' * linked}"
    variables = {"COLLFORGE_LOG": "info"} | variables | ({} if linked else {"LD_PRELOAD": library})
    # MPI keeps memory until exit, and a preloaded library comes before the sanitizer's.
    variables["ASAN_OPTIONS"] = "detect_leaks=0:verify_asan_link_order=0"
    command = [launcher or pytest.skip(f"{flavour} has no launcher"), "-n", "3", "env"]
    command += [f"{name}={value}" for name, value in variables.items()]
    process = subprocess.Popen(
        [*command, program, memory, *scenarios.split()],
        env=environment(OPEN_MPI | MPICH | {"HWLOC_COMPONENTS": "-gl,-opencl,-cuda,-nvml"}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        output, log = process.communicate(timeout=int(os.environ.get("CF_TEST_LIMIT", "150")))
    finally:
        end(process)
    assert process.returncode == 0, output + log
    results = re.findall(r"(?m)^(took \d+, passed \d+); (\d+) left$", output)
    assert sorted(int(count) for _, count in results) == list(left), output
    expected = [counts for counts, _ in results if variables["COLLFORGE_LOG"] in ("info", "debug")]
    assert sorted(re.findall(r"(?m)^collforge-mpi: (took .*)$", log)) == sorted(expected)
    return log
