"""What host memory asks of a node, and what it leaves there."""

import os
import stat
from pathlib import Path

import pytest
from cluster.jobs import (
    BENCH,
    BUILD,
    HERE,
    RANK,
    begin_check,
    check,
    end_check,
    finish,
    joined,
    pretend,
)
from harness import run

NOBODY = 65534
TELLTALE = HERE.given(COLLFORGE_LIBCUDA=BUILD / "tests/cluster/libcluster_telltale.so")


def test_a_message_may_be_larger_than_dev_shm(lab, small_node):
    ranks = lab.start_job([small_node] * 2)
    assert joined(ranks) == ("shm", [0, 0])
    check(ranks, [17 << 20])
    finish(ranks)


def test_nothing_is_left_after_kill_9(lab, small_node):
    def traces():
        listing = "find /dev/shm /tmp -xdev; cat /proc/sysvipc/* /proc/net/unix"
        return small_node.run("sh", "-ec", listing).stdout

    before = traces()
    ranks = lab.join([small_node.given(COLLFORGE_HOST_ID=rank // 3) for rank in range(6)])
    check(ranks)
    begin_check(ranks[1:], 300_000)
    assert traces() != before
    for rank in ranks:
        rank.kill()
    assert traces() == before


def test_two_jobs_on_one_node_never_meet(lab):
    jobs = [lab.start_job(pretend(0, 0, 1, 1)) for _ in range(2)]
    for ranks in jobs:
        assert joined(ranks) == ("tcp", [0, 0, 1, 1])
    for salt, ranks in enumerate(jobs):
        begin_check(ranks, 300_000, salt)
    for ranks in jobs:
        end_check(ranks)
    for rank in jobs[0]:
        rank.kill()
    check(jobs[1])
    finish(jobs[1])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_gets_at_neither_the_job_nor_its_memory(lab):
    unique = HERE.new_id()
    ranks = [lab.start(HERE, RANK, unique, 0, 2)]
    other = HERE.given(CF_TEST_UID=NOBODY, ASAN_OPTIONS="detect_leaks=0")
    assert "belongs to another user" in lab.start(other, RANK, unique, 1, 2).hear()
    ranks.append(lab.start(HERE, RANK, unique, 1, 2))
    joined(ranks)
    check(ranks)

    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    for rank in ranks:
        maps = [line.split() for line in Path(f"/proc/{rank.pid}/maps").read_text().splitlines()]
        (shared,) = [row for row in maps if row[1] == "rw-s"]
        file = Path(f"/proc/{rank.pid}/map_files/{shared[0]}")
        assert shared[5] == "/memfd:collforge"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        refusal = run(*as_nobody, "head", "-c1", file, env={"LC_ALL": "C"}, status=1).stderr
        assert "Permission denied" in refusal
    finish(ranks)


def test_host_memory_loads_no_driver():
    told = "the driver was loaded"
    flags = ["--memory=host", "--ranks=2", "--nodes=2", "--max=8"]
    assert told not in TELLTALE.run(BENCH, "allreduce", *flags).stderr
    join = [RANK, HERE.new_id(), 0, 1]
    assert told not in TELLTALE.run(*join).stderr
    assert told in TELLTALE.given(CF_TEST_SEEK_GPU=1).run(*join, status=None).stderr
