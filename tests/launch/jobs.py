"""Starting jobs of rank.c, and reading what they print."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

PROGRAMS = Path(os.environ["CF_TEST_BUILD"]) / "tests/launch"
LIMIT = 90  # seconds, for what should take one or two
PATIENT = {"COLLFORGE_TIMEOUT": str(10 * LIMIT)}  # a job that waits this out fails its test
# MPI, PMIx and Slurm keep memory until exit.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
MPICH = {"HYDRA_IFACE": "lo", "UCX_NET_DEVICES": "lo", "UCX_TLS": "self,sm,tcp"}


def program(name="plain"):
    path = PROGRAMS / f"launch_{name}"
    if not path.exists() and name != "plain":
        pytest.skip(f"pkg-config found no {name}")
    return path


def tool(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + LIMIT
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Jobs(contextlib.ExitStack):
    """Starts processes in a bare environment, and ends those that are left."""

    def __init__(self, folder):
        super().__init__()
        self.home, self.temporary = folder / "home", folder / "t"
        self.home.mkdir()
        self.temporary.mkdir()
        kept = ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")
        self.variables = {name: os.environ[name] for name in kept if name in os.environ}
        self.variables |= {"HOME": self.home, "TMPDIR": self.temporary, "COLLFORGE_IFNAME": "lo"}
        self.variables |= PATIENT | OPEN_MPI | MPICH | {"HWLOC_COMPONENTS": "-gl,-opencl"}

    def start(self, *command, stdin=subprocess.DEVNULL, **variables):
        process = subprocess.Popen(
            [str(word) for word in command],
            env={name: str(value) for name, value in (self.variables | variables).items()},
            cwd=self.home,
            stdin=stdin,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.callback(end, process)
        return process

    def run(self, *command, **variables):
        return lines(self.start(*command, **variables))

    def files(self):
        found = [*self.home.rglob("*"), *self.temporary.rglob("*")]
        return sorted(path for path in found if not path.is_dir())


def end(process):
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    process.stdout.close()


def lines(*processes):
    """The sorted output of processes that must succeed."""
    found = []
    for process in processes:
        output = process.communicate(timeout=LIMIT)[0]
        assert process.returncode == 0, output
        found += output.splitlines()
    return sorted(found)


def joined(ranks, nodes=1, tag=0, times=1):
    total = sum(tag + rank for rank in range(ranks))
    return sorted(
        [f"joined: rank {rank} of {ranks}, nodes {nodes}, sum {total}" for rank in range(ranks)]
        * times
    )


def assert_failed(output, ranks, *words):
    assert len(output) == ranks, output
    for line in output:
        assert line.startswith("failed: "), output
        for word in words:
            assert word in line
