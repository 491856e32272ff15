"""The protocols of GPU arrays, on the stand-in driver, whose memory is the host's."""

import contextlib
import ctypes
import functools
import gc
import os
import sys
import types
import weakref
from pathlib import Path

import collforge
import ml_dtypes
import numpy as np
import pytest
from python import ranks
from python.layouts import BLOCKS, Host, check_layouts
from python.ranks import fails, interrupt_soon

DRIVER = str(Path(os.environ["CF_TEST_BUILD"], "tests/runtime/libcf_fake_cuda.so"))
each_of = functools.partial(
    ranks.each_of, COLLFORGE_LIBCUDA=DRIVER, COLLFORGE_PEER_ACCESS="off", COLLFORGE_LOG="error"
)


class Interface:
    def __init__(self, values, **changes):
        self.values, self.dtype = values, values.dtype
        self.__cuda_array_interface__ = {**values.__array_interface__, **changes}


class DLPack:
    def __init__(self, values, device=0):
        self.values, self.streams = values, []
        self.__dlpack_device__ = lambda: (2, device)

    def __dlpack__(self, stream, **options):
        capsule = self.values.__dlpack__(**options)
        self.streams.append(stream)
        return capsule


def spy(library, name, journal, entry):
    real = getattr(library, name)
    setattr(library, name, lambda *given: journal.append(entry(*given)) or real(*given))


def stream_journal():
    """Records the streams of calls, and what the binding itself puts on streams."""
    journal, runtime, driver = [], collforge._library.library(), collforge._driver.loaded()
    spy(runtime, "cf_allreduce", journal, lambda *given: f"call {given[-1]}")
    spy(driver, "cuEventRecord", journal, lambda event, stream: f"mark {stream.value or 0}")
    spy(driver, "cuStreamWaitEvent", journal, lambda stream, *rest: f"wait {stream.value or 0}")
    return journal


@pytest.mark.parametrize("nodes", ["aa", "ab"])
def test_calls_by_both_protocols(nodes):
    @each_of(2)
    def _(me):
        with me.join(device=0, host_id=nodes[me.rank]) as comm:
            assert comm.device == 0
            for wrap, dtype in (Interface, "f4"), (Interface, ml_dtypes.bfloat16), (DLPack, "i8"):
                values = (np.arange(4) + me.rank).astype(dtype)
                part, whole = np.zeros(2, dtype), np.zeros(4, dtype)
                comm.allreduce(wrap(values))
                comm.scatter(wrap(values), wrap(part), root=1)
                comm.gather(wrap(part), wrap(whole))
                comm.sync()
                assert values.tolist() == [1, 3, 5, 7]
                assert whole.tolist() == ([0] * 4 if me.rank else [1, 3, 5, 7])


def test_uneven_parts_and_equal_blocks():
    class Wrapped(Host):
        give = Interface

    @each_of(2)
    def _(me):
        with me.join(device=0) as comm:
            check_layouts(comm, BLOCKS, Wrapped)


def test_sync_waits_for_the_copy_back(monkeypatch):
    # The stand-in's memory is the host's, which the binding can copy, though at once.
    monkeypatch.setattr(collforge._arrays._CudaInterface, "can_be_copied", lambda self: True)
    monkeypatch.setattr(collforge._arrays._CudaInterface, "current", True)

    @each_of(1)
    def _(me):
        with me.join(device=0) as comm:
            journal, answers = stream_journal(), [True, False, False]
            spy(collforge._arrays.Array, "copy", journal, lambda array, stream: f"copy {stream}")
            spy(collforge._arrays.Array, "copy_back", journal, lambda array, on: f"back {on}")
            collforge._driver.Event.has_passed = lambda event: answers.pop()
            comm.allreduce(Interface(np.ones((2, 3)).T, stream=7))
            comm.sync()
            assert journal == ["copy 7", "call 7", "back 7", "mark 7"] and not answers


@pytest.mark.parametrize("stream", [None, 0])
def test_a_caller_refuses_a_call_on_the_gpu(stream):
    @each_of(2)
    def _(me):
        with me.join(device=0) as comm:
            values = np.ones(2)
            if me.rank == 1:
                with fails("REFUSED", "not today"):
                    comm.refuse("not today", stream=stream)
            else:
                comm.allreduce(Interface(values))
            if me.rank == 0 or stream is not None:
                with fails("REFUSED", "rank 1 (", "not today"):
                    comm.sync()
            comm.allreduce(Interface(values))
            comm.sync()
            assert (values == 2).all()


def test_the_stream_that_an_array_names_is_used_or_waited_for():
    @each_of(1)
    def _(me):
        with me.join(device=0) as comm:
            journal = stream_journal()

            def steps(*arrays, **options):
                journal.clear()
                comm.allreduce(*arrays, **options)
                comm.sync()
                return ", ".join(journal)

            def on(stream):
                return Interface(np.ones(2), stream=stream)

            assert steps(on(None)) == "call 0, mark 0"
            assert steps(on(None), on(7)) == "call 7, mark 7"
            assert steps(on(1), stream=0) == "call 0, mark 0"
            assert steps(on(7), on(8)) == "mark 8, wait 7, call 7, mark 7, wait 8"
            for stream in [
                9,
                types.SimpleNamespace(cuda_stream=9),
                types.SimpleNamespace(ptr=9),
                types.SimpleNamespace(__cuda_stream__=lambda: (0, 9)),
            ]:
                assert steps(on(7), stream=stream) == "mark 7, wait 9, call 9, mark 9, wait 7"
            producer = DLPack(np.ones(2))
            assert (steps(producer), steps(producer, stream=5)) == (
                "call 0, mark 0",
                "call 5, mark 5",
            )
            assert producer.streams == [1, 5]


def test_arrays_live_until_their_call_has_run():
    @each_of(2)
    def _(me):
        with me.join(device=0) as comm:
            if me.rank == 1:
                me.barrier()
            watched = []
            for wrap in Interface, DLPack:
                values = np.ones(2)
                watched.append(weakref.ref(values))
                comm.allreduce(wrap(values))
            del values
            if me.rank == 0:
                gc.collect()
                assert all(each() is not None for each in watched)
                me.barrier()
            # A program that never syncs must not pile them up. A host call waits for the GPU's.
            comm.allreduce(np.ones(1))
            assert all(each() is None for each in watched)


def test_events_are_made_in_the_communicators_context_and_none_is_left():
    @each_of(1)
    def _(me):
        with me.join(device=0) as comm:
            driver, events = collforge._driver.loaded(), []
            spy(driver, "cuEventCreate", events, lambda *given: collforge._driver.has_context())
            spy(driver, "cuEventDestroy_v2", events, lambda event: "destroyed")
            comm.allreduce(Interface(np.ones(2), stream=7), stream=8)
            assert not collforge._driver.has_context()
        assert events == [True, "destroyed"] * 2


def test_a_check_that_fails_on_one_rank_latches_on_all():
    good = Interface(np.ones(4))
    bad_calls = {
        "send is read-only": ([Interface(np.ones(4), data=(1 << 30, True))], None),
        "send is not contiguous": ([Interface(np.ones(8)[::2])], None),
        "send has a mask": ([Interface(np.ones(4), mask=good)], None),
        "send is in host memory, and another array on a GPU": ([np.ones(4), good], None),
        "is on GPU 3, and the communicator on GPU 0": ([DLPack(np.ones(4), 3)], None),
        "stream is 'fast'": ([good], "fast"),
        "send is None": ([None], None),
    }

    @each_of(2)
    def _(me):
        with me.join(device=0) as comm:
            for reason, (arrays, stream) in bad_calls.items():
                values = np.ones(4)
                if me.rank == 1:
                    with fails("REFUSED", reason):
                        comm.allreduce(*arrays, stream=stream)
                else:
                    comm.allreduce(Interface(values))
                with fails("REFUSED", "rank 1 (", reason):
                    comm.sync()
                comm.allreduce(Interface(values))
                comm.sync()
                assert (values == 2).all(), reason


def test_an_error_that_nobody_asked_for_is_not_lost():
    @each_of(2)
    def _(me):
        with fails("MISMATCH", "count 2"), me.join(device=0) as comm:
            comm.allreduce(Interface(np.ones(1 + me.rank)))
        comm = me.join(device=0)
        comm.allreduce(Interface(np.ones(1 + me.rank)))
        with pytest.warns(RuntimeWarning, match="count 2"):
            del comm


@pytest.mark.parametrize("wait", ["sync", "close"])
def test_ctrl_c_ends_the_wait_for_a_queued_call(wait):
    @each_of(2, COLLFORGE_TIMEOUT="1000")
    def _(me):
        comm = me.join(device=0)
        me.barrier()
        if me.rank == 0:
            comm.allreduce(Interface(np.ones(1)))
            with pytest.raises(KeyboardInterrupt):
                interrupt_soon()
                getattr(comm, wait)()
        me.barrier()
        with fails("ABORTED", "rank 0") if me.rank else contextlib.nullcontext():
            comm.close()


def test_a_region_keeps_its_array():
    @each_of(2)
    def _(me):
        with me.join(device=0) as comm:
            array = Interface(np.ones(4))
            watched = weakref.ref(array)
            with comm.register(array) as region:
                del array
                assert watched() and not region.shared
            assert not watched()
            left_open = comm.register(None)
        left_open.close()


def test_a_bad_registration_on_one_rank_fails_on_all():
    @each_of(2, COLLFORGE_PEER_ACCESS="auto")
    def _(me):
        with me.join(device=0) as comm, fails("ARGUMENT", "is a list" if me.rank else "rank 1 ("):
            assert comm.transport == "gpu"
            comm.register([] if me.rank else None)


def test_numpy_alone_loads_no_driver():
    @each_of(1)
    def _(me):
        with me.join() as comm:
            comm.allreduce(np.ones(1))
            assert comm.device is None
            assert DRIVER not in Path("/proc/self/maps").read_text()
            with fails("REFUSED", 'device="cuda"'):
                comm.allreduce(Interface(np.ones(1)))


@pytest.mark.parametrize("sign", ["framework", "context", "option"])
def test_what_gives_a_communicator_a_gpu(sign):
    @each_of(1)
    def _(me):
        if sign == "framework":
            sys.modules["cupy"] = types.ModuleType("cupy")
        if sign == "context":
            ctypes.CDLL(DRIVER).cuCtxSetCurrent(ctypes.c_void_p(1))
        with me.join(**({"device": "cuda"} if sign == "option" else {})) as comm:
            assert comm.device == 0
        with me.join(device=None) as comm:
            assert comm.device is None
