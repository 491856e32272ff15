"""Under the real mpirun of Open MPI and the real mpiexec of MPICH."""

import getpass
import os
import shlex
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest
from launch.jobs import (
    LIMIT,
    NO_LEAK_CHECK,
    assert_failed,
    free_port,
    joined,
    lines,
    program,
    tool,
    wait_until,
)


@dataclass
class Launcher:
    mpi: str
    command: list
    rank: str  # the variable that holds it

    def shell(self, ranks, script, *steps):
        """Each rank runs the script, with its number in $r, and then the plain program."""
        script = f'r=${self.rank}; {script}; exec "$@"'
        return [*self.command, "-n", ranks, "sh", "-c", script, "-", program(), *steps]


def launcher_named(name):
    if name == "ompi":
        return Launcher("ompi", [tool("mpirun.openmpi")], "PMIX_RANK")
    if name == "mpich":
        return Launcher("mpich", [tool("mpiexec.hydra")], "PMI_RANK")
    return Launcher("mpich", [tool("mpiexec.hydra"), "-pmi-port"], "PMI_ID")


@pytest.fixture(autouse=True)
def no_leak_check(jobs):
    jobs.variables |= NO_LEAK_CHECK


@pytest.fixture(params=["ompi", "mpich"])
def launcher(request):
    return launcher_named(request.param)


with_pmi_port = pytest.mark.parametrize("launcher", ["ompi", "mpich", "port"], indirect=True)


@with_pmi_port
def test_without_mpi_several_times_on_pretend_nodes(jobs, launcher):
    job = launcher.shell(5, "export COLLFORGE_HOST_ID=n$((r / 2))", "join", "fork", "join", "join")
    assert jobs.run(*job) == joined(5, nodes=3, times=3)


@with_pmi_port
@pytest.mark.parametrize(
    "steps",
    [
        "join init count finalize",
        "init join count join finalize",
        "finalize-at-exit join init join count",
    ],
)
def test_before_and_during_mpi(jobs, launcher, steps):
    output = jobs.run(*launcher.command, "-n", 2, program(launcher.mpi), *steps.split())
    assert output == joined(2, times=steps.count("join")) + ["mpi: 2 ranks"] * 2


@with_pmi_port
@pytest.mark.parametrize("before", [[], ["join"]])
def test_after_mpi_finalize(jobs, launcher, before):
    steps = [*before, "init", "finalize", "reuse", "join"]
    output = jobs.run(*launcher.command, "-n", 2, program(launcher.mpi), *steps)
    if launcher.mpi == "ompi":
        assert output == joined(2, times=len(before) + 1)
    else:
        assert_failed(output[:2], 2, "Join before MPI_Finalize")
        assert output[2:] == joined(2, times=len(before))


@pytest.mark.parametrize("mpi", ["ompi", "mpich"])
def test_ranks_whose_mpi_started_alone_are_still_one_job(jobs, mpi):
    job = {"WORLD_SIZE": 2, "MASTER_ADDR": "localhost", "MASTER_PORT": free_port()}
    job["COLLFORGE_JOIN_DIR"] = jobs.home
    command = [program(mpi), "init", "join", "count", "finalize"]
    folders = [jobs.temporary, jobs.home]
    ranks = [jobs.start(*command, RANK=rank, TMPDIR=folders[rank], **job) for rank in range(2)]
    assert lines(*ranks) == joined(2) + ["mpi: 1 ranks"] * 2


def test_halves_of_the_world_through_mpi_allgather(jobs, launcher):
    output = jobs.run(
        *launcher.command, "-n", 3, program(launcher.mpi), "init", "halves", "finalize"
    )
    assert output == sorted(joined(2) + joined(1))


def test_two_jobs_at_once_do_not_meet(jobs, launcher):
    command = [*launcher.command, "-n", 2, program(), "join", "join"]
    started = {tag: jobs.start(*command, CF_TEST_TAG=tag) for tag in (100, 7000)}
    for tag, job in started.items():
        assert lines(job) == joined(2, tag=tag, times=2)


@pytest.mark.parametrize(
    ("rank", "setting"),
    [(0, "COLLFORGE_IFNAME=nosuch0"), (0, "COLLFORGE_LOG=loud"), (2, "COLLFORGE_LOG=loud")],
)
def test_one_bad_setting_fails_all_ranks_each_time(jobs, launcher, rank, setting):
    job = launcher.shell(3, f"[ $r != {rank} ] || export {setting}", "join", "join")
    assert_failed(jobs.run(*job), 6, f"rank {rank} (", setting.split("=")[1])


def test_waiting_for_an_absent_rank_makes_progress_and_ends(jobs, launcher):
    job = launcher.shell(2, "[ $r = 0 ] || exec sleep 80", "join", "join", "progress")
    output = jobs.start(*job, COLLFORGE_TIMEOUT=1).stdout
    assert "rank 0 waited 1.0 s for the other ranks" in output.readline()
    assert "start the job again" in output.readline()
    assert output.readline() == "progress: called\n"


def test_a_rank_that_exits_with_an_error_ends_the_job(jobs, launcher):
    job = launcher.shell(2, "[ $r = 0 ] || set -- $1 join fail", "join", "join")
    assert jobs.start(*job).wait(LIMIT) != 0


def test_the_libpmix_that_the_process_holds_comes_first(jobs):
    """The one on the search path is broken, as the first run shows."""
    (jobs.home / "libpmix.so.2").write_bytes(b"")
    real = jobs.run(tool("pkg-config"), "--variable=libdir", "pmix")[0] + "/libpmix.so.2"
    job = [tool("mpirun.openmpi"), "-n", 2, "env", f"LD_LIBRARY_PATH={jobs.home}"]
    jobs.variables["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    assert_failed(jobs.run(*job, program(), "join"), 2, "set COLLFORGE_LIBPMIX")
    assert jobs.run(*job, f"LD_PRELOAD={real}", program(), "join") == joined(2)
    assert jobs.run(*job, f"COLLFORGE_LIBPMIX={real}", program(), "join") == joined(2)


def test_each_inside_the_other(jobs):
    for outer, inner in ("ompi", "mpich"), ("mpich", "ompi"):
        outside, inside = launcher_named(outer).command, launcher_named(inner).command
        assert jobs.run(*outside, "-n", 1, *inside, "-n", 2, program(), "join") == joined(2)


@pytest.mark.parametrize("library", ["/nowhere/libpmix.so.2", "libm.so.6"])
def test_no_usable_libpmix_is_an_error(jobs, library):
    job = [tool("mpirun.openmpi"), "-n", 2, program(), "join"]
    output = jobs.run(*job, COLLFORGE_LIBPMIX=library)
    assert_failed(output, 2, library, "set COLLFORGE_LIBPMIX")


def test_a_closed_pmi_fd_is_an_error(jobs):
    script = 'eval "exec $PMI_FD>&-"; exec "$0" join'
    job = [tool("mpiexec.hydra"), "-n", 2, "bash", "-c", script, program()]
    assert_failed(jobs.run(*job), 2, "PMI_FD", "a wrapper that closes descriptors")


def test_a_second_program_on_one_pmi_fd_is_an_error(jobs):
    output = jobs.run(*launcher_named("mpich").shell(2, '"$@"', "join"))
    assert_failed(output[:2], 2, "an earlier program of this rank")
    assert output[2:] == joined(2)


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def ssh(jobs):
    """A command like ssh, which takes every host name to an sshd of the test's own."""
    folder, port = jobs.home, free_port()
    for key in "host", "user":
        jobs.run(tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    passed = " ".join(f"{name}={value}" for name, value in jobs.variables.items() if name != "PATH")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n"
        f"PermitUserRC no\nDisableForwarding yes\nSetEnv {passed}\n"
    )
    (folder / "known").write_text(f"test {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\nHostKeyAlias test\n"
        f"UserKnownHostsFile {folder}/known\nKexAlgorithms curve25519-sha256\n"
    )
    # Each "node" gets a name and a temporary folder of its own, as real ones have.
    (folder / "ssh").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nnode=$1; shift\n'
        'mkdir -p "$TMPDIR/$node"\n'
        f'exec {shlex.quote(tool("ssh"))} -F {folder}/ssh_config "$node" '
        '"export COLLFORGE_HOST_ID=$node TMPDIR=$TMPDIR/$node;" "$@"\n'
    )
    (folder / "ssh").chmod(0o700)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # the empty root of its sandbox
    server = jobs.start(tool("sshd"), "-D", "-e", "-f", folder / "sshd_config")
    wait_until(lambda: accepts(port) or server.poll() is not None)
    assert server.poll() is None
    return folder / "ssh"


def test_two_nodes_through_sshd(jobs, launcher, ssh):
    options = {
        "ompi": ["--mca", "plm_rsh_agent", ssh, "--mca", "rtc", "^hwloc", "--host"],
        "mpich": ["-launcher", "ssh", "-launcher-exec", ssh, "-hosts"],
    }[launcher.mpi]
    job = [*launcher.command, *options, "127.0.0.2:2,127.0.0.3:1", "-n", 3]
    assert jobs.run(*job, program(), "join", "join") == joined(3, nodes=2, times=2)
    steps = ["join", "init", "join", "count", "finalize"]
    output = jobs.run(*job, program(launcher.mpi), *steps)
    assert output == joined(3, nodes=2, times=2) + ["mpi: 3 ranks"] * 3
