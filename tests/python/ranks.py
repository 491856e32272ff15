"""Runs a function as the ranks of a job. They are forks, so this process never loads a runtime."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from multiprocessing.connection import wait

import collforge
import pytest

FORK = multiprocessing.get_context("fork")
SECONDS = 90


class Rank:
    def __init__(self, rank, size, ids, barrier):
        self.rank, self.size, self._ids, self._barrier = rank, size, ids, barrier

    def barrier(self):
        self._barrier.wait(SECONDS)

    def unique_id(self):
        if self.rank == 0:
            made = collforge.unique_id()
            for _ in range(self.size):
                self._ids.put(made)
        mine = self._ids.get()
        self.barrier()
        return mine

    def join(self, **options):
        return collforge.Comm(self.unique_id(), self.rank, self.size, **options)


def _main(body, rank, env, report):
    os.environ.setdefault("COLLFORGE_TIMEOUT", "60")
    os.environ.update(COLLFORGE_IFNAME="lo", **env)
    try:
        body(rank)
    except pytest.skip.Exception as skipped:
        report.send(("skip", str(skipped)))
    except BaseException:
        report.send(("fail", f"rank {rank.rank}: {traceback.format_exc()}"))
    else:
        report.send(None)


def run(size, body, **env):
    """Fails as soon as one rank does."""
    shared = size, FORK.SimpleQueue(), FORK.Barrier(size)
    pending, deadline = {}, time.monotonic() + SECONDS
    try:
        for rank in range(size):
            reader, writer = FORK.Pipe(duplex=False)
            process = FORK.Process(target=_main, args=(body, Rank(rank, *shared), env, writer))
            process.start()
            writer.close()
            pending[reader] = process
        while pending:
            ready = wait(pending, deadline - time.monotonic())
            assert ready, "the ranks hang"
            problem = ready[0].recv()
            if problem:
                getattr(pytest, problem[0])(problem[1])
            pending[ready[0]].join(SECONDS)
            assert pending[ready[0]].exitcode == 0
            del pending[ready[0]]
    finally:
        for process in pending.values():
            process.kill()
            process.join()


def each_of(size, **env):
    """Runs the decorated function at once, on that many ranks."""
    return lambda body: run(size, body, **env)


@contextlib.contextmanager
def fails(status, *texts):
    with pytest.raises(collforge.Error) as caught:
        yield
    assert caught.value.status is collforge.Status[status], caught.value
    assert all(text in str(caught.value) for text in texts), caught.value


def interrupt_soon(handler=signal.default_int_handler):
    """Has a signal come while this thread waits."""
    signal.signal(signal.SIGINT, handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
