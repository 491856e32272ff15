"""Under the real torchrun."""

import os

import pytest
from launch.jobs import NO_LEAK_CHECK, free_port, joined, lines, program, tool

WAYS = pytest.mark.parametrize("secret", ["", os.urandom(16).hex()], ids=["file", "secret"])
# After its first join the last rank fails, which restarts all. Only the second attempt prints.
FAIL_ONCE = """
if [ -e "tried$RANK" ]; then exec "$0" join; fi
touch "tried$RANK"; "$0" join >/dev/null
[ "$RANK" = $((WORLD_SIZE - 1)) ] || exec "$0" join >/dev/null
exit 1
"""


def torchrun(*options):
    return [tool("torchrun"), "--no-python", "--local-addr=127.0.0.1", *options]


def agents(jobs, rendezvous, *arguments, **variables):
    endpoint = f"--rdzv-endpoint=127.0.0.1:{free_port()}"
    command = torchrun("--nnodes=2", "--nproc-per-node=2", f"--rdzv-backend={rendezvous}", endpoint)
    return [
        jobs.start(*command, f"--node-rank={node}", *arguments, COLLFORGE_HOST_ID=node, **variables)
        for node in range(2)
    ]


@WAYS
def test_two_standalone_jobs_with_no_home(jobs, secret):
    job = torchrun("--standalone", "--nproc-per-node=3", program(), "join", "join")
    variables = {"HOME": "/proc", "COLLFORGE_SECRET": secret}
    started = {tag: jobs.start(*job, CF_TEST_TAG=tag, **variables) for tag in (100, 7000)}
    for tag, process in started.items():
        assert lines(process) == joined(3, tag=tag, times=2)


@WAYS
def test_two_agents(jobs, secret):
    started = agents(jobs, "static", program(), "join", COLLFORGE_SECRET=secret)
    assert lines(*started) == joined(4, nodes=2)


def test_a_restart_of_one_agent(jobs):
    job = torchrun("--standalone", "--nproc-per-node=2", "--max-restarts=1")
    assert jobs.run(*job, "sh", "-c", FAIL_ONCE, program()) == joined(2)


@WAYS
def test_a_restart_that_only_one_of_two_agents_counts(jobs, secret):
    arguments = ["--max-restarts=1", "sh", "-c", FAIL_ONCE, program()]
    assert lines(*agents(jobs, "c10d", *arguments, COLLFORGE_SECRET=secret)) == joined(4, nodes=2)


def test_inside_mpirun(jobs):
    job = torchrun("--standalone", "--nproc-per-node=2", program(), "join")
    assert jobs.run(tool("mpirun.openmpi"), "-n", 2, *job, **NO_LEAK_CHECK) == joined(2, times=2)
