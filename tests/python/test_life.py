"""Joining and leaving, signals, threads and forks."""

import gc
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import collforge
import numpy as np
import pytest
from harness import run
from python.ranks import FORK, each_of, fails, interrupt_soon

PROGRAM = """
import collforge, numpy
with collforge.Comm.from_env() as comm:
    values = numpy.full(1000, comm.rank + 1)
    comm.allreduce(values)
    print(f"{comm.rank}/{comm.size}:{comm.transport}:{values[-1]}\\n", end="")
"""


def total(comm):
    values = np.array([comm.rank + 1])
    comm.allreduce(values)
    return values[0]


def test_with_no_launcher_the_job_is_the_process():
    assert run(sys.executable, "-c", PROGRAM).stdout == "0/1:shm:1\n"


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpiexec.hydra"])
def test_under_mpirun_on_two_pretend_nodes(launcher):
    if not shutil.which(launcher):
        pytest.skip(f"{launcher} is not installed")
    flags = ["--allow-run-as-root", "--oversubscribe"] if "openmpi" in launcher else []
    a, b = (["env", f"COLLFORGE_HOST_ID={node}", sys.executable, "-c", PROGRAM] for node in "ab")
    command = [launcher, *flags, "-n", 2, *a, ":", "-n", 1, *b]
    loopback = {"OMPI_MCA_oob_tcp_if_include": "lo", "HYDRA_IFACE": "lo"}
    result = run(*command, env={"COLLFORGE_TRANSPORT": "tcp", **loopback}, timeout=100)
    assert sorted(result.stdout.split()) == ["0/3:tcp:6", "1/3:tcp:6", "2/3:tcp:6"]


def test_threads_join_by_an_allgather_and_wait_without_the_gil():
    @each_of(1)
    def _(me):
        parts, barrier = [b""] * 3, threading.Barrier(3)

        def rank_main(rank):
            def allgather(mine):
                parts[rank] = mine
                barrier.wait(60)
                return parts

            with collforge.Comm.from_allgather(allgather, rank, 3) as comm:
                return comm.rank, total(comm)

        assert list(ThreadPoolExecutor(3).map(rank_main, range(3))) == [(0, 6), (1, 6), (2, 6)]


def test_bad_ways_to_join():
    @each_of(1)
    def _(me):
        with fails("SYSTEM", "the allgather function failed: ZeroDivisionError"):
            collforge.Comm.from_allgather(lambda mine: 1 / 0, 0, 1)
        with fails("SYSTEM", "it must return 2 parts"):
            collforge.Comm.from_allgather(lambda mine: [mine], 0, 2)
        with pytest.raises(SystemExit):
            collforge.Comm.from_allgather(sys.exit, 0, 1)
        with fails("ARGUMENT", "not the 128 bytes"):
            collforge.Comm(b"short", 0, 1)
        with fails("ARGUMENT", "rank is 4294967296"):
            collforge.Comm(collforge.unique_id(), 2**32, 1)


@pytest.mark.parametrize("option", ["device", "timeout"])
def test_a_bad_option_on_one_rank_fails_init_on_all(option):
    @each_of(2)
    def _(me):
        with pytest.raises(collforge.Error, match=f"{option} is 'x'" if me.rank else "rank 1") as e:
            me.join(**({option: "x"} if me.rank else {}))
        assert e.value.status != collforge.Status.TIMEOUT


def test_ctrl_c_ends_the_wait_of_init():
    @each_of(2, COLLFORGE_TIMEOUT="1000")
    def _(me):
        # Each waits in a job of its own: one as rank 0, and one for it.
        made = collforge.unique_id()
        with pytest.raises(KeyboardInterrupt):
            interrupt_soon()
            collforge.Comm(made, me.rank, 2)


@pytest.mark.parametrize("raised", [KeyboardInterrupt, SystemExit])
def test_a_signal_handler_that_raises_ends_a_call_and_tells_the_others(raised):
    @each_of(3, COLLFORGE_TIMEOUT="1000")
    def _(me):
        comm = me.join()

        def close_and_exit(*arguments):
            comm.close()
            sys.exit(1)

        me.barrier()
        if me.rank == 0:
            with pytest.raises(raised):
                interrupt_soon(
                    close_and_exit if raised is SystemExit else signal.default_int_handler
                )
                total(comm)
        if me.rank == 1:
            with fails("ABORTED", "rank 0"):
                total(comm)
        me.barrier()
        assert comm.status().status is collforge.Status.ABORTED
        comm.abort()
        comm.close()


def test_a_signal_handler_that_returns_leaves_the_call_alone():
    @each_of(2)
    def _(me):
        with me.join() as comm:
            if me.rank == 0:
                interrupt_soon(lambda *arguments: me.barrier())
            else:
                me.barrier()
            assert total(comm) == 3


def test_another_thread_aborts():
    @each_of(2, COLLFORGE_TIMEOUT="1000")
    def _(me):
        with me.join() as comm:
            if me.rank == 0:
                threading.Timer(0.3, comm.abort).start()
                with fails("ABORTED", "aborted the communicator"):
                    total(comm)
            me.barrier()
            comm.abort()


def test_a_forked_child_leaves_the_communicator_to_its_parent():
    @each_of(2)
    def _(me):
        comms = [me.join()]

        def child():
            with fails("ARGUMENT", "a forked child needs its own"):
                total(comms[0])
            comms[0].close()
            comms.clear()
            gc.collect()

        if me.rank == 0:
            process = FORK.Process(target=child)
            process.start()
            process.join(60)
            assert process.exitcode == 0
        assert total(comms[0]) == 3
        # The parent's own finaliser does end it.
        if me.rank == 0:
            comms.clear()
        else:
            with fails("PEER", "has left"):
                total(comms[0])
        me.barrier()


def test_exit_does_not_wait_for_a_daemon_thread_in_a_call():
    program = """
import collforge, threading, time
made, comms = collforge.unique_id(), []
second = threading.Thread(target=lambda: comms.append(collforge.Comm(made, 1, 2)))
second.start()
first = collforge.Comm(made, 0, 2)
second.join()
threading.Thread(target=comms[0].allreduce, args=[bytearray(1)], daemon=True).start()
time.sleep(0.3)
first._handle.is_inherited = lambda: True  # or its end would end that call
"""
    assert run(sys.executable, "-c", program, timeout=100).stderr == ""
