"""Starting ranks and namespaces, and looking at them through /proc."""

import contextlib
import json
import os
import select
import socket
import struct
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from harness import environment, run

BUILD = Path(os.environ["CF_TEST_BUILD"])
BENCH = BUILD / "bin/collforge-bench"
RANK = BUILD / "tests/cluster/cluster_rank"
PATIENCE = 60
# A rank that only its timeout would free outlasts the test's patience, and so fails the test.
LOOPBACK = {
    "COLLFORGE_IFNAME": "lo",
    "COLLFORGE_TRANSPORT": "tcp",
    "COLLFORGE_TIMEOUT": 3 * PATIENCE,
}


class Process:
    """A child that is talked to in lines, and that ends with its input."""

    def __init__(self, command, env=None):
        self.errors = os.memfd_create("stderr")
        self.child = subprocess.Popen(
            [str(word) for word in command],
            env=environment(env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            bufsize=0,
        )
        self.pid = self.child.pid

    def say(self, line):
        self.child.stdin.write(f"{line}\n".encode())

    def hear(self):
        assert select.select([self.child.stdout], [], [], PATIENCE)[0], "no answer: " + self.log()
        line = self.child.stdout.readline().decode()
        assert line, self.log()
        return line.strip()

    def log(self):
        return os.pread(self.errors, 1 << 16, 0).decode(errors="replace")

    def kill(self):
        self.child.kill()
        self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        log = self.log()
        self.child.stdin.close()
        self.child.stdout.close()
        os.close(self.errors)
        assert "Sanitizer" not in log and "runtime error" not in log, log


class Place(NamedTuple):
    """Where a rank runs: the command that leads there, and its variables."""

    env: dict
    prefix: tuple = ()

    def given(self, **env):
        return Place({**self.env, **env}, self.prefix)

    def run(self, *command, **options):
        return run(*self.prefix, *command, env=self.env, **options)

    def new_id(self):
        return self.run(RANK, "id").stdout.strip()


HERE = Place(LOOPBACK)


def pretend(*nodes):
    return [HERE.given(COLLFORGE_HOST_ID=f"node{node}") for node in nodes]


class Lab(contextlib.ExitStack):
    """Owns the processes of a test, and kills those that are left."""

    def start(self, place, *command):
        return self.enter_context(Process([*place.prefix, *command], place.env))

    def start_job(self, places):
        unique = places[0].new_id()
        return [self.start(at, RANK, unique, rank, len(places)) for rank, at in enumerate(places)]

    def join(self, places):
        ranks = self.start_job(places)
        joined(ranks)
        return ranks

    def unshare(self, *kinds, inside=None):
        """New namespaces, which last as long as the lab. Returns their holder's pid and place."""
        outer = inside or Place({})
        user = [] if inside else ["--map-root-user"]
        holder = self.start(outer, "unshare", *user, *kinds, "cat")
        holder.say("ready")
        holder.hear()
        enter = ("nsenter", f"--target={holder.pid}", "--user", "--preserve-credentials", *kinds)
        return holder.pid, Place({**LOOPBACK, "COLLFORGE_IFNAME": None}, enter)


def joined(ranks):
    """The transport and each rank's node, on which all ranks must agree."""
    answers = {rank.hear() for rank in ranks}
    assert len(answers) == 1, answers
    word, transport, *nodes = next(iter(answers)).split()
    assert word == "ok", answers
    return transport, [int(node) for node in nodes]


def begin_check(ranks, count, salt=1):
    for rank in ranks:
        rank.say(f"check {count} {salt}")


def end_check(ranks):
    assert [rank.hear() for rank in ranks] == ["ok"] * len(ranks)


def check(ranks, counts=(3, 300_001)):
    for count in counts:
        begin_check(ranks, count)
        end_check(ranks)


def finish(ranks):
    for rank in ranks:
        rank.child.stdin.close()
    for rank in ranks:
        assert rank.child.wait(PATIENCE) == 0, rank.log()


def bench(place, op, *flags):
    return json.loads(place.run(BENCH, op, "--memory=host", "--json", *flags).stdout)


def await_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Socket(NamedTuple):
    family: int
    listens: bool
    address: object  # as the socket module takes it
    peer: object = None


def _endpoint(family, text):
    host, port = text.split(":")
    words = [int(host[at : at + 8], 16) for at in range(0, len(host), 8)]
    return socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words)), int(port, 16)


def _rows(pid, table):
    path = Path(f"/proc/{pid}/net/{table}")
    return [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []


def _look_up(pid, inodes):
    for table, family in [("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)]:
        for row in _rows(pid, table):
            if row[9] in inodes:
                ends = (_endpoint(family, text) for text in row[1:3])
                yield row[9], Socket(family, row[3] == "0A", *ends)
    for row in _rows(pid, "unix"):
        if row[6] in inodes:
            name = "".join(row[7:]).replace("@", "\0", 1)
            yield row[6], Socket(socket.AF_UNIX, row[3] == "00010000", name)


def sockets_of(pid):
    """All sockets of a process that stands still, by inode."""
    targets = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()]
    inodes = {target[8:-1] for target in targets if target.startswith("socket:")}
    found = {}

    # The tables are no snapshot: a row can be missed while other sockets come and go.
    def has_all():
        found.update(_look_up(pid, inodes))
        return len(found) == len(inodes)

    await_true(has_all)
    return found


def tcp_sockets_of(rank):
    return [each for each in sockets_of(rank.pid).values() if each.family != socket.AF_UNIX]
