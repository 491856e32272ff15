"""Calls on host arrays, between real processes."""

import array
import ctypes
import mmap
import pickle

import collforge
import ml_dtypes
import numpy as np
import pytest
from python.layouts import BLOCKS, OTHERS, REVERSED, Host, check_allreduce, check_layouts
from python.ranks import OnlyDLPack, each_of, fails

TYPES = ["i1", "u1", "i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8"]
TYPES += [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
REDUCTIONS = {"sum": np.sum, "prod": np.prod, "min": np.min, "max": np.max, "avg": np.mean}


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(("nodes", "transport"), [("aaa", "shm"), ("aba", "tcp")])
def test_every_type_and_reduction(nodes, transport):
    @each_of(3, COLLFORGE_TRANSPORT="tcp")
    def _(me):
        with me.join(host_id=nodes[me.rank]) as comm:
            assert (comm.rank, comm.size, comm.device) == (me.rank, 3, None)
            assert comm.transport == transport
            for dtype in TYPES:
                # A sign shows a signed type taken for an unsigned one, and the reverse.
                values = np.array([[1, 4, -2], [2, 3, 5], [3, 5, 3]])
                values = abs(values) if np.dtype(dtype).kind == "u" else values
                for op, reference in REDUCTIONS.items():
                    send, recv = read_only(values[me.rank].astype(dtype)), np.zeros(3, dtype)
                    comm.allreduce(send, recv, op)
                    expected = reference(values, axis=0).astype(dtype)
                    assert recv.tobytes() == expected.tobytes(), (dtype, op)
            large = np.arange(1 << 20, dtype="f8").reshape(4, -1) + me.rank
            comm.allreduce(large)
            assert (large.ravel() == np.arange(1 << 20) * 3 + 3).all()
            for odd in [np.zeros((0, 5)), np.array(2.0)]:
                comm.allreduce(odd)
                assert (odd == 6).all()


@pytest.mark.parametrize("nodes", ["aaa", "abb"])
def test_scatter_and_gather_move_any_type(nodes):
    @each_of(3, COLLFORGE_TRANSPORT="tcp")
    def _(me):
        with me.join(host_id=nodes[me.rank]) as comm:
            for root, dtype in enumerate(["f4", "i2", "c16"]):
                whole = np.arange(15).astype(dtype).reshape(3, 5)
                part, back = np.zeros(5, dtype), np.zeros_like(whole)
                comm.scatter(whole if me.rank == root else None, part, root)
                assert (part == whole[me.rank]).all()
                comm.gather(read_only(part), back, root=root)
                assert (back == (whole if me.rank == root else 0)).all()
            whole = np.full((3, 2), me.rank)
            comm.gather(whole[me.rank], whole)
            assert me.rank != 0 or whole.tolist() == [[0, 0], [1, 1], [2, 2]]


def test_the_buffer_protocol_and_dlpack():
    class OldDLPack(OnlyDLPack):
        def __init__(self, values):
            super().__init__(values)
            self.__dlpack__ = lambda stream: values.__dlpack__(stream=stream)

    @each_of(2)
    def _(me):
        with me.join() as comm:
            for code in "bBiIlLqQfd":
                values = array.array(code, [1, me.rank])
                comm.allreduce(values)
                assert list(values) == [2, 1]
                values.append(0)  # fails if the buffer was never released
            total = bytearray(2)
            comm.allreduce(bytes([3, me.rank]), total)
            assert total == b"\6\1"
            numbers = (ctypes.c_double * 2)(1.5, me.rank)
            comm.allreduce(numbers)
            assert list(numbers) == [3, 1]
            mapped = memoryview(mmap.mmap(-1, 16)).cast("i", (2, 2))
            mapped[1, 1] = 4
            comm.allreduce(mapped)
            assert mapped.tolist() == [[0, 0], [0, 8]]
            for wrapper in OnlyDLPack, OldDLPack:
                values = np.ones((3, 2), "f2")
                comm.allreduce(wrapper(values[1:]))
                assert values.tolist() == [[1, 1], [2, 2], [2, 2]]


@pytest.mark.parametrize("nodes", ["aa", "ab"])
def test_uneven_parts_and_strided_arrays(nodes):
    @each_of(2, COLLFORGE_TRANSPORT="tcp")
    def _(me):
        with me.join(host_id=nodes[me.rank]) as comm:
            views = {**BLOCKS, **OTHERS, **REVERSED}
            for dtype in "f4", "i2":
                check_layouts(comm, views, dtype=dtype)
            check_allreduce(comm, views)


@pytest.mark.parametrize("wrap", [memoryview, OnlyDLPack])
def test_strided_arrays_of_no_known_framework(wrap):
    class Wrapped(Host):
        give = wrap

    @each_of(2)
    def _(me):
        with me.join() as comm:
            check_layouts(comm, {**BLOCKS, **OTHERS, **REVERSED}, Wrapped)


def test_equal_blocks_are_not_copied(monkeypatch):
    monkeypatch.delattr(collforge._call.Call, "copy")

    @each_of(2)
    def _(me):
        with me.join() as comm:
            check_layouts(comm, BLOCKS)


def test_layouts_that_the_library_would_not_take():
    @each_of(2)
    def _(me):
        with me.join() as comm:
            matrix = np.arange(8).reshape(4, 2) + 10 * me.rank
            comm.gather(matrix[:2, 0], matrix[:, 1])
            assert me.rank or matrix.tolist() == [[0, 0], [2, 2], [4, 10], [6, 12]]
            packed = np.zeros(2, [("flag", "u1"), ("value", "f4")])
            comm.scatter(np.broadcast_to(np.float32(7), 4), packed["value"])
            assert packed.tolist() == [(0, 7), (0, 7)]


def test_a_part_of_the_wrong_size_touches_no_output():
    @each_of(2)
    def _(me):
        with me.join() as comm:
            recv = np.arange(6.0).reshape(2, 3)
            with fails("MISMATCH", "rank 1 ("):
                comm.gatherv(np.ones(2), recv.T, np.array([2, 3]), range(0, 4, 2))
            assert recv.ravel().tolist() == list(range(6))


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


BAD_CALLS = {
    "send is read-only": lambda c: c.allreduce(read_only(ones(4))),
    "recv is read-only": lambda c: c.allreduce(ones(4, dtype="u1"), b"1234"),
    # Before 2.1, NumPy itself refuses to export a "readonly" array.
    "only": lambda c: c.allreduce(ones(4), OnlyDLPack(read_only(ones(4)))),
    "recv has elements that may share memory": lambda c: c.allreduce(
        ones(4), np.lib.stride_tricks.as_strided(ones(4), (2, 2), (4, 4))
    ),
    "counts is None": lambda c: c.scatterv(ones(4), None, None, ones(4), root=1),
    "displs has 2 numbers": lambda c: c.gatherv(ones(1), ones(4), [1] * 3, [0, 1], root=1),
    "counts[2] is -1": lambda c: c.scatterv(ones(4), [1, 1, -1], [0] * 3, ones(1), root=1),
    "rank 2 ends at element 5, but recv has 4": lambda c: c.gatherv(
        ones(1), ones(4), [1] * 3, [0, 1, 4], root=1
    ),
    "parts of recv overlap": lambda c: c.gatherv(ones(2), ones(6), [2] * 3, [0, 1, 4], root=1),
    "no room for the résumé": lambda c: c.refuse("no room for the résumé"),
    "send is float32, but recv is int32": lambda c: c.allreduce(ones(4), ones(4, dtype="i4")),
    "send has 4 elements and recv 3": lambda c: c.allreduce(ones(4), ones(3)),
    "the reduction 'mean' is none of sum, prod": lambda c: c.allreduce(ones(4), op="mean"),
    "the type int16 is none of int8": lambda c: c.allreduce(ones(4, dtype="i2")),
    "the type >f4 is none": lambda c: c.allreduce(ones(4, dtype=">f4")),
    "send is a list, not an array": lambda c: c.allreduce([1.0]),
    "send holds Python objects": lambda c: c.gather(ones(4, dtype=object), None),
    "send is None": lambda c: c.scatter(None, ones(4), root=1),
    "needs them as 3 to 1": lambda c: c.scatter(ones(8), ones(4), root=1),
    "needs them as 1 to 3": lambda c: c.gather(ones(4), ones(4), root=1),
    "root is 4294967296, not a whole number from 0 to 2": lambda c: c.gather(ones(4), None, 2**32),
    "recv 4, but the call needs them as 1 to 3": lambda c: c.allgather(ones(4), ones(4)),
    "recv 2, but the call needs them as 3 to 1": lambda c: c.reduce_scatter(ones(4), ones(2)),
    "root is 3, not": lambda c: c.reduce(ones(4), root=3),
    "root is None, not": lambda c: c.broadcast(ones(4), root=None),
    "recv is a str": lambda c: c.broadcast(None, "four"),
    "a factor goes with the reduction 'sum'": lambda c: c.allreduce(ones(4), op="avg", factor=2),
    "factor is 0.5, not a whole": lambda c: c.allreduce(ones(4, dtype="i4"), factor=0.5),
    "factor is -1, not a whole": lambda c: c.reduce(ones(4, dtype="u1"), factor=-1),
    "that float16 can hold": lambda c: c.allreduce(ones(4, dtype="f2"), factor=65520),
    "factor is nan": lambda c: c.allreduce(ones(4), factor=float("nan")),
    "factor has 2 of float32": lambda c: c.allreduce(ones(4), factor=ones(2)),
    "factor has 1 of float64": lambda c: c.allreduce(ones(4), factor=np.ones(1)),
    "factor is a str": lambda c: c.allreduce(ones(4), factor="2"),
    "color is -1, not": lambda c: c.split(-1),
    "key is 0.5, not": lambda c: c.split(0, 0.5),
    "no installed wheel holds that op": lambda c: c.call("nothing", ones(4)),
}


def test_a_check_that_fails_on_one_rank_fails_the_call_on_all():
    @each_of(3)
    def _(me):
        with me.join() as comm:
            for reason, bad_call in BAD_CALLS.items():
                values = ones(4)
                if me.rank == 1:
                    with fails("REFUSED", reason):
                        bad_call(comm)
                else:
                    with fails("REFUSED", ": rank 1 (", reason):
                        comm.allreduce(values)
                comm.allreduce(values)
                assert (values == 3).all(), reason


def test_errors_carry_the_status_and_the_whole_message():
    @each_of(2)
    def _(me):
        with me.join(host_id="here") as comm:
            with pytest.raises(collforge.Error) as caught:
                comm.allreduce(ones(4 + me.rank))
            error = pickle.loads(pickle.dumps(caught.value))
            assert error.status is collforge.Status.MISMATCH
            assert "but rank 1 (here) called allreduce with count 5, type f32" in str(error)
            assert comm.status() is None
        with fails("ARGUMENT", "the communicator is closed"):
            comm.allreduce(ones(1))
        comm.close()


def test_a_timeout_is_raised_once_and_lasts():
    @each_of(2)
    def _(me):
        with me.join(timeout=3) as comm:
            if me.rank == 0:
                with fails("TIMEOUT", "timed out waiting for rank 1"):
                    comm.allreduce(ones(1))
                assert comm.status().status is collforge.Status.TIMEOUT
                with fails("TIMEOUT", "is a list"):
                    comm.allreduce([])
            me.barrier()
            if me.rank == 1:
                with fails("TIMEOUT", "timed out"):
                    comm.close()
