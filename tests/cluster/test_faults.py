"""Strays during init, and ranks that give up or die while others wait on other nodes."""

import contextlib
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster.jobs import (
    PATIENCE,
    RANK,
    begin_check,
    check,
    finish,
    joined,
    pretend,
    sockets_of,
)

LAYOUT = [0, 0, 1, 1, 2, 2, 3, 3]
PURPOSES = 3


def call(listener, words):
    stray = socket.socket(listener.family)
    stray.settimeout(PATIENCE)
    stray.connect(listener.address)
    stray.sendall(words)
    return stray


def stray_words(wire_version):
    """Silence, rubbish, and greetings that are right in all but the secret."""
    rubbish = random.Random(1).randbytes(4000)
    yield from [b"", b"", b"CFHI", rubbish[:50], rubbish]
    for purpose in range(PURPOSES):
        for rank in (1, len(LAYOUT) - 1):
            fields = (b"CFHI", wire_version, rubbish[:16], purpose, rank, len(LAYOUT), 0, b"stray")
            yield struct.pack("<4sI16sIiiI72s", *fields)


def test_strays_at_every_listener_neither_stall_init_nor_get_a_word(lab):
    places = [place.given(CF_TEST_PAUSE=1) for place in pretend(*LAYOUT)]
    unique = places[0].new_id()
    wire_version = int.from_bytes(bytes.fromhex(unique)[4:8], "little")
    ranks = [lab.start(at, RANK, unique, rank, len(places)) for rank, at in enumerate(places)]
    strays = []

    def pester(rank):
        families = []
        while (line := rank.hear()).startswith("listening"):
            listener = sockets_of(rank.pid)[line.split()[1]]
            strays.extend(lab.enter_context(call(listener, w)) for w in stray_words(wire_version))
            call(listener, b"").close()
            families.append(listener.family)
            rank.say("go on")
        assert line == "ok tcp " + " ".join(map(str, LAYOUT))
        return families

    with ThreadPoolExecutor(len(ranks)) as pool:
        first, *others = pool.map(pester, ranks)
    # Rank 0 has the doors of the job, and the others those of their nodes and of their links.
    for families in (first, [family for each in others for family in each]):
        assert set(families) == {socket.AF_UNIX, socket.AF_INET}
    check(ranks)
    # The door for links on demand outlasts init, and is served only when a rank needs a link.
    finish(ranks)
    for stray in strays:
        with contextlib.suppress(ConnectionResetError):
            assert stray.recv(1) == b""


def wait_without(lab, absent):
    """A job in which all ranks but `absent` have been told to make a call."""
    ranks = lab.join(pretend(*LAYOUT))
    check(ranks, [3])
    waiting = [rank for number, rank in enumerate(ranks) if number not in absent]
    begin_check(waiting, 3)
    return ranks, waiting


def test_an_abort_reaches_ranks_that_wait_on_other_nodes(lab):
    # No rank of nodes 1 to 3 is in a call, and node 3 is no neighbour of node 0.
    ranks, waiting = wait_without(lab, range(2, 8))
    ranks[7].say("abort")
    assert ranks[7].hear() == "ok"
    assert {rank.hear() for rank in waiting} == {"aborted: rank 7 (node3) aborted the communicator"}


@pytest.mark.parametrize("victim", [0, 6])
def test_the_death_of_a_nodes_first_rank_ends_the_calls_on_other_nodes(lab, victim):
    ranks, waiting = wait_without(lab, [victim, victim + 1])
    ranks[victim].kill()
    for rank in waiting:
        answer = rank.hear()
        assert answer.startswith("a rank has gone: ")
        assert f"rank {victim} (node{LAYOUT[victim]}) has left or died" in answer


def test_a_rank_that_leaves_early_is_named_on_all_nodes(lab):
    ranks, waiting = wait_without(lab, [5])
    finish([ranks[5]])
    for rank in waiting:
        assert "rank 5 (node2) has left or died" in rank.hear()


def test_opposite_transports_fail_on_every_rank(lab):
    places = pretend(0, 0, 1)
    places[1] = places[1].given(COLLFORGE_TRANSPORT="ib")
    for rank in lab.start_job(places):
        assert "ib on rank 1 (node0) but tcp on rank 0 (node0)" in rank.hear()


@pytest.mark.skipif(any(Path("/sys/class/infiniband").glob("*")), reason="an adapter is present")
def test_nodes_without_an_adapter_use_tcp_quietly_unless_ib_is_demanded(lab):
    places = [place.given(COLLFORGE_TRANSPORT=None) for place in pretend(0, 0, 1)]
    ranks = lab.start_job(places)
    assert joined(ranks) == ("tcp", [0, 0, 1])
    finish(ranks)
    assert [rank.log() for rank in ranks] == [""] * len(ranks)
    places[2] = places[2].given(COLLFORGE_TRANSPORT="ib")
    for rank in lab.start_job(places):
        assert "the node of rank 0 (node0) cannot use InfiniBand" in rank.hear()
