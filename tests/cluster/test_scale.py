"""Many ranks on many pretend nodes, and what each of them then holds."""

import re
import socket
from pathlib import Path

import pytest
from cluster.jobs import HERE, bench, check, finish, joined, pretend, sockets_of


@pytest.mark.parametrize("op", ["allreduce", "scatter", "gather", "allgather", "reduce_scatter"])
def test_64_ranks_on_16_nodes(op):
    rows = bench(HERE, op, "--ranks=64", "--nodes=16", "--min=256", "--max=1M", "--factor=4096")
    assert [(row["bytes"], row["ranks"], row["transport"]) for row in rows] == [
        (256, 64, "tcp"),
        (1 << 20, 64, "tcp"),
    ]


@pytest.mark.parametrize(("nodes", "each", "links"), [(16, 4, 4), (23, 1, 5)])
def test_ranks_hold_few_sockets_and_one_port(lab, nodes, each, links):
    layout = [rank % nodes for rank in range(nodes * each)]
    ranks = lab.start_job(pretend(*layout))
    assert joined(ranks) == ("tcp", layout)
    check(ranks, [3, 20_001])
    for number, rank in enumerate(ranks):
        sockets = sockets_of(rank.pid).values()
        held = [one for one in sockets if not one.listens]
        unix = sum(one.family == socket.AF_UNIX for one in held)
        is_first = number < nodes  # it also has the sentry's connections, and the node's hub
        assert 0 < len(held) - unix <= (2 * links if is_first else links)
        assert unix == (each - 1 if is_first else 1)
        # For the links that sends make on demand.
        assert [one.address[0] for one in sockets if one.listens] == ["127.0.0.1"]
    finish(ranks)


def most_mapped_kib(lab, nodes):
    ranks = lab.join(pretend(*range(nodes)))
    check(ranks, [3])
    states = [Path(f"/proc/{rank.pid}/status").read_text() for rank in ranks]
    finish(ranks)
    return max(int(re.search(r"VmSize:\s*(\d+)", state)[1]) for state in states)


def test_memory_per_rank_does_not_grow_with_the_job(lab):
    # The allowance is one step of the C library's heap, and less than one link's buffers.
    assert most_mapped_kib(lab, 32) <= most_mapped_kib(lab, 4) + 256


def test_144_ranks_on_a_node_with_a_small_dev_shm(lab, small_node):
    ranks = lab.start_job([small_node] * 144)
    assert joined(ranks) == ("shm", [0] * 144)
    check(ranks, [3, 70_001])
    finish(ranks)
