"""Launchers that only set variables, which the test does here in their place."""

import os
import socket
import stat
from pathlib import Path

import pytest
from launch.jobs import assert_failed, free_port, joined, lines, program, wait_until

SECRET = os.urandom(16).hex()
WAYS = pytest.mark.parametrize("secret", ["", SECRET], ids=["file", "secret"])


def srun(rank, ranks):
    return {
        "SLURM_JOB_ID": os.getpid(),
        "SLURM_STEP_ID": 0,
        "SLURM_PROCID": rank,
        "SLURM_STEP_NUM_TASKS": ranks,
        "SLURM_STEP_NUM_NODES": 2,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
    }


def by_hand(rank, ranks):
    port = 30000 + os.getpid() % 30000
    return {"RANK": rank, "WORLD_SIZE": ranks, "MASTER_ADDR": "localhost", "MASTER_PORT": port}


def torchrun(rank, ranks):
    return by_hand(rank, ranks) | {"TORCHELASTIC_RUN_ID": "none", "LOCAL_WORLD_SIZE": ranks}


def start(jobs, rank, ranks, launcher=srun, steps=("join",), **variables):
    return jobs.start(program(), *steps, **(launcher(rank, ranks) | variables))


def start_all(jobs, ranks, **options):
    return [start(jobs, rank, ranks, **options) for rank in range(ranks)]


def posted_file(jobs):
    return wait_until(lambda: [path for path in jobs.files() if len(path.name) == 32])[0]


def kill(process):
    process.kill()
    process.wait()


def test_no_launcher_is_one_rank(jobs):
    assert jobs.run(program(), "join", "join") == joined(1, times=2)
    assert_failed(jobs.run(program(), "join", COLLFORGE_LOG="loud"), 1, "loud")
    assert jobs.files() == []


@WAYS
@pytest.mark.parametrize("launcher", [srun, torchrun, by_hand])
def test_several_communicators_on_pretend_nodes(jobs, launcher, secret):
    ranks = [
        start(
            jobs, rank, 4, launcher, ["join"] * 3, COLLFORGE_SECRET=secret, COLLFORGE_HOST_ID=node
        )
        for rank, node in [(3, "b"), (2, "b"), (1, "a"), (0, "a")]
    ]
    assert lines(*ranks) == joined(4, nodes=2, times=3)
    assert jobs.files() == []


@WAYS
def test_programs_in_a_row_under_one_key(jobs, secret):
    script = 'for i in 1 2 3 4 5; do "$0" join; done'
    variables = {"COLLFORGE_SECRET": secret}
    ranks = [jobs.start("sh", "-c", script, program(), **srun(r, 3), **variables) for r in range(3)]
    assert lines(*ranks) == joined(3, times=5)


@WAYS
@pytest.mark.parametrize(
    ("launcher", "other"),
    [
        (srun, {"SLURM_STEP_ID": 1}),
        (torchrun, {"MASTER_PORT": 1234}),
        (by_hand, {"SLURM_JOB_ID": os.getpid()}),
    ],
)
def test_two_jobs_do_not_meet(jobs, launcher, other, secret):
    """The second job runs from start to end while the first waits for its rank 1."""

    def options(tag):
        port = free_port()
        return {"launcher": launcher, "CF_TEST_TAG": tag, "COLLFORGE_PORT": port}

    jobs.variables["COLLFORGE_SECRET"] = secret
    first = options(100)
    waiting = start(jobs, 0, 2, **first)
    wait_until(lambda: is_listening(first["COLLFORGE_PORT"]) if secret else jobs.files())
    assert lines(*start_all(jobs, 2, **options(7000), **other)) == joined(2, tag=7000)
    assert lines(waiting, start(jobs, 1, 2, **first)) == joined(2, tag=100)


def is_listening(port):
    tables = [path for path in map(Path, ["/proc/net/tcp", "/proc/net/tcp6"]) if path.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@WAYS
def test_master_port_is_left_to_the_program(jobs, secret):
    with socket.create_server(("127.0.0.1", 0)) as server:
        variables = {"MASTER_PORT": server.getsockname()[1], "COLLFORGE_SECRET": secret}
        assert lines(*start_all(jobs, 2, launcher=by_hand, **variables)) == joined(2)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@WAYS
@pytest.mark.parametrize("culprit", [0, 2])
@pytest.mark.parametrize("setting", [{"COLLFORGE_LOG": "loud"}, {"COLLFORGE_IFNAME": "nosuch0"}])
def test_one_bad_setting_fails_all_ranks(jobs, secret, culprit, setting):
    jobs.variables |= {"COLLFORGE_SECRET": secret, "COLLFORGE_JOIN_DIR": jobs.home / "elsewhere"}
    ranks = [
        start(jobs, rank, 3, COLLFORGE_HOST_ID=rank, **(setting if rank == culprit else {}))
        for rank in range(3)
    ]
    assert_failed(lines(*ranks), 3, f"rank {culprit} (", *setting.values())
    assert jobs.files() == []


def test_the_file_is_private_whatever_the_umask(jobs):
    jobs.start("sh", "-c", 'umask 0; exec "$0" join', program(), **srun(0, 2))
    path = posted_file(jobs)
    assert path.parent == jobs.home / ".collforge/join"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("fault", ["mode 0640", "owner 1"])
def test_a_file_that_is_not_private_is_refused(jobs, fault):
    if fault == "owner 1" and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    start(jobs, 0, 2)
    path = posted_file(jobs)
    if fault == "owner 1":
        os.chown(path, 1, -1)
    else:
        path.chmod(0o640)
    assert_failed(lines(start(jobs, 1, 2)), 1, str(path), fault)


@pytest.mark.parametrize("interface", ["lo", "nosuch0"], ids=["an id", "an error"])
def test_what_a_killed_job_left_neither_captures_nor_stalls(jobs, interface):
    old = start(jobs, 0, 3, COLLFORGE_IFNAME=interface)
    posted_file(jobs)
    kill(old)
    old = start(jobs, 2, 3)
    wait_until(lambda: len(jobs.files()) == 2)
    kill(old)
    early = start(jobs, 1, 2)
    wait_until(lambda: len(jobs.files()) == 3)
    assert lines(early, start(jobs, 0, 2)) == joined(2)
    assert jobs.files() == []


def test_an_absent_rank_is_named(jobs):
    output = lines(start(jobs, 0, 2, COLLFORGE_TIMEOUT=0.3))
    assert_failed(output, 1, "rank 1")
    output = lines(start(jobs, 1, 2, steps=["join", "progress"], COLLFORGE_TIMEOUT=1))
    assert_failed(output[:1], 1, "waited 1.0 s for rank 0", str(jobs.home), "COLLFORGE_JOIN_DIR")
    assert output[1:] == ["progress: called"]
    assert jobs.files() == []


def test_only_a_job_of_several_nodes_needs_a_home(jobs):
    jobs.variables["HOME"] = "/proc"
    assert lines(*start_all(jobs, 2, launcher=torchrun)) == joined(2)
    assert lines(*start_all(jobs, 2, SLURM_STEP_NUM_NODES=1)) == joined(2)
    assert lines(*start_all(jobs, 2, COLLFORGE_JOIN_DIR=jobs.home / "a/b")) == joined(2)
    assert lines(*start_all(jobs, 2, COLLFORGE_SECRET=SECRET)) == joined(2)
    remedies = ["COLLFORGE_JOIN_DIR", "COLLFORGE_SECRET"]
    assert_failed(lines(*start_all(jobs, 2)), 2, "/proc/.collforge/join", *remedies)
    assert_failed(lines(*start_all(jobs, 2, HOME="")), 2, "HOME is not set", *remedies)


def test_a_default_folder_of_another_user_is_refused(jobs):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    (jobs.temporary / "collforge-0").mkdir()
    os.chown(jobs.temporary / "collforge-0", 1, -1)
    assert_failed(lines(*start_all(jobs, 2, launcher=torchrun)), 2, "belongs to user 1")


def test_another_secret_does_not_get_in(jobs):
    jobs.variables |= {"COLLFORGE_SECRET": SECRET, "COLLFORGE_PORT": free_port()}
    first = start(jobs, 0, 2)
    wait_until(lambda: is_listening(jobs.variables["COLLFORGE_PORT"]))
    stranger = start(jobs, 1, 2, COLLFORGE_SECRET=SECRET[::-1], COLLFORGE_TIMEOUT=0.5)
    assert_failed(lines(stranger), 1, "COLLFORGE_SECRET must be the same on all ranks")
    assert lines(first, start(jobs, 1, 2)) == joined(2)


def test_a_short_secret_is_refused_and_not_shown(jobs):
    output = lines(*start_all(jobs, 2, COLLFORGE_SECRET="hunter2"))
    assert_failed(output, 2, "COLLFORGE_SECRET has 7 characters")
    assert "hunter2" not in str(output)


def test_half_of_the_variables_are_an_error(jobs):
    assert_failed(jobs.run(program(), "join", RANK=0, WORLD_SIZE=2), 1, "MASTER_ADDR is not")
