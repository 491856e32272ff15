"""Broadcast, reduce, allgather, reduce_scatter, transfers, factors and split."""

import contextlib
import ctypes
import os
from pathlib import Path

import collforge
import ml_dtypes
import numpy as np
import pytest
from python.ranks import each_of, fails, interrupt_soon

STAND_IN = {
    "COLLFORGE_LIBCUDA": str(Path(os.environ["CF_TEST_BUILD"], "tests/runtime/libcf_fake_cuda.so")),
    "COLLFORGE_PEER_ACCESS": "off",
    "COLLFORGE_LOG": "error",
}
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
SHORT_FLOATS = E4M3, E5M2, np.float16, ml_dtypes.bfloat16


class OnGpu:
    """The stand-in driver's memory is the host's."""

    def __init__(self, values):
        self.values, self.dtype = values, values.dtype
        self.__cuda_array_interface__ = values.__array_interface__


def on_each_memory(size, nodes):
    """Runs the function at once. It gets a communicator, and what makes arrays its memory."""

    def run(body):
        for device, give, env in (None, lambda values: values, {}), (0, OnGpu, STAND_IN):

            @each_of(size, COLLFORGE_TRANSPORT="tcp", **env)
            def _(me, device=device, give=give):
                with me.join(device=device, host_id=nodes[me.rank]) as comm:
                    body(comm, give)

    return run


def refused(comm, call, *texts):
    """On the GPU, the error of any rank also comes from sync()."""
    if comm.device is not None:
        with contextlib.suppress(collforge.Error):
            call()
        call = comm.sync
    with fails("REFUSED", *texts):
        call()


@pytest.mark.parametrize("nodes", ["aaa", "aba"])
def test_collectives(nodes):
    @on_each_memory(3, nodes)
    def _(comm, give):
        rank = comm.rank
        for dtype in "i8", E4M3, E5M2:
            rows = (np.arange(18).reshape(3, 6) % 7 // 3).astype(dtype)
            most, total = rows.astype("f8").max(axis=0), rows.astype("f8").sum(axis=0)
            part, whole = np.zeros(2, dtype), np.zeros(6, dtype)
            reduced, copied, mine = np.zeros(6, dtype), np.zeros(6, dtype), rows[rank].copy()
            comm.reduce_scatter(give(rows[rank]), give(part))
            comm.allgather(give(part), give(whole))
            comm.reduce(give(rows[rank]), give(reduced), "max", root=1)
            comm.broadcast(give(reduced) if rank == 1 else None, give(copied), root=1)
            comm.reduce(give(mine), root=2)
            comm.sync()
            assert (whole == total).all() and (copied == most).all()
            assert (reduced == (most if rank == 1 else 0)).all()
            assert (mine == (total if rank == 2 else rows[rank])).all()
            comm.broadcast(give(mine), root=2)
            comm.reduce_scatter(give(mine), give(mine[2 * rank :][:2]), "min")
            comm.allgather(give(mine[2 * rank :][:2]), give(mine))
            comm.sync()
            assert (mine == total).all()


def test_other_types_and_layouts_are_moved():
    @each_of(2)
    def _(me):
        with me.join() as comm:
            matrix = np.arange(6, dtype="i2").reshape(3, 2) + 10 * me.rank
            comm.allgather(matrix[:, me.rank], matrix.T)
            assert matrix.tolist() == [[0, 11], [2, 13], [4, 15]]
            comm.sendrecv(
                [(matrix[::-1, me.rank], 1 - me.rank)], [(matrix[:, me.rank], 1 - me.rank)]
            )
            assert matrix[:, me.rank].tolist() == [[15, 13, 11], [4, 2, 0]][me.rank]
            text = b"four" if me.rank == 0 else bytearray(4)
            comm.broadcast(text)
            assert text == b"four"
            values = np.ones((2, 4))
            comm.reduce_scatter(values.T, values[0, ::-1], factor=1 + me.rank)
            assert values.tolist() == [[3] * 4, [1] * 4]


@pytest.mark.parametrize("nodes", ["aa", "ab"])
def test_factors_as_numbers_and_as_arrays(nodes):
    @on_each_memory(2, nodes)
    def _(comm, give):
        for dtype in "i1", "u8", "f4", "f8", *SHORT_FLOATS:
            own = np.array(1 + comm.rank).astype(dtype)
            for factor in 1 + comm.rank, own[()], own, give(own):
                values = np.array([1, 2, 0, 4]).astype(dtype)
                whole, at_root, part = (np.zeros(length, dtype) for length in (4, 4, 2))
                comm.allreduce(give(values), give(whole), factor=factor)
                comm.reduce(give(values), give(at_root), root=1, factor=factor)
                comm.reduce_scatter(give(values), give(part), factor=factor)
                comm.sync()
                assert whole.tolist() == [3, 6, 0, 12], (dtype, factor)
                assert part.tolist() == [[3, 6], [0, 12]][comm.rank]
                assert comm.rank == 0 or (at_root == whole).all()


def test_a_number_is_rounded_as_numpy_does():
    @each_of(1)
    def _(me):
        with me.join() as comm:
            numbers = [-0.0, 0.1, -1 / 3, 448, 1.0625, 1.1875, 1.125, 1.99, 2.0**-10, 3 * 2.0**-10]
            numbers += [2.0**-17, 3 * 2.0**-25, 1e-40, -5e-324, 1 + 2.0**-11, 1 + 3 * 2.0**-8]
            cases = [(dtype, each) for dtype in (*SHORT_FLOATS, "f4", "f8") for each in numbers]
            for dtype, number in [*cases, ("i1", -128), ("i8", -3), ("u8", 2**64 - 1)]:
                value = np.ones(1, dtype)
                comm.allreduce(value, factor=number)
                assert value.tobytes() == np.array(number).astype(dtype).tobytes(), (dtype, number)


def test_8_bit_floats_by_dlpack():
    class Retyped:
        """NumPy exports no such type, so this changes the code in a capsule of bytes."""

        def __init__(self, values, code):
            self.values, self.code = values.view("u1"), code
            self.__dlpack_device__ = self.values.__dlpack_device__

        def __dlpack__(self, stream):
            capsule = self.values.__dlpack__()
            tensor = collforge._dlpack._pointer(capsule, b"dltensor")
            ctypes.c_uint8.from_address(tensor + 20).value = self.code
            return capsule

    @each_of(2)
    def _(me):
        with me.join() as comm:
            for dtype, code, greatest in (E4M3, 10, 448), (E5M2, 12, 57344):
                values = np.array([1.5, greatest]).astype(dtype)
                comm.allreduce(Retyped(values, code))
                assert values.tolist() == [3, greatest]
            # float8_e4m3fnuz has another bias.
            with fails("REFUSED", "DLPack type 11"):
                comm.allreduce(Retyped(values, 11))


def test_a_factor_on_the_gpu_needs_arrays_there():
    @each_of(2, **STAND_IN)
    def _(me):
        with me.join(device=0) as comm:
            with fails("REFUSED", "factor is on a GPU"):
                comm.allreduce(np.ones(2), factor=OnGpu(np.ones(1)) if me.rank else 1)
            with fails("MISMATCH", "reduction premul"):
                comm.allreduce(np.ones(2), factor=1 if me.rank else None)


@pytest.mark.parametrize("nodes", ["aaa", "abc"])
def test_sends_and_receives(nodes):
    @on_each_memory(3, nodes)
    def _(comm, give):
        rank, token = comm.rank, np.full(3, comm.rank, "c8")
        if rank == 0:
            comm.send(give(token), 2)
        elif rank == 2:
            comm.recv(give(token), 0)
        sent, got = np.arange(12.0).reshape(3, 4) + 100 * rank, np.zeros((3, 4))
        comm.sendrecv(zip(map(give, sent), range(3)), [[give(got[i]), i] for i in (2, 0, 1)])
        comm.sendrecv()
        comm.sync()
        assert (token == rank % 2).all()
        assert (got == np.arange(4) + 4 * rank + 100 * np.arange(3)[:, None]).all()


def test_a_bad_transfer_fails_on_its_peers_and_no_others():
    @on_each_memory(3, "aab")
    def _(comm, give):
        values, frozen = np.ones(4), np.ones(4)
        frozen.flags.writeable = False
        good = give(values)
        bad_calls = {
            "recv is read-only": lambda: comm.recv(give(frozen), 0),
            "recvs[0] is a list": lambda: comm.sendrecv(recvs=[([1.0], 0)]),
            "sends[0] is no pair": lambda: comm.sendrecv([good], [(good, 0)]),
            "sends is a int": lambda: comm.sendrecv(1, [(good, 0)]),
            "the peer of sends[0] is 3": lambda: comm.sendrecv([(good, 3)], [(good, 0)]),
        }
        for reason, bad_call in bad_calls.items():
            if comm.rank == 0:
                refused(comm, lambda: comm.send(good, 1), "rank 1 (", reason)
            elif comm.rank == 1:
                refused(comm, bad_call, reason)
            comm.allreduce(give(np.ones(1)))
            comm.sync()
        if comm.rank == 2:
            refused(comm, lambda: comm.send(good, "0"), "the peer of send is '0'")
        comm.allreduce(good)
        comm.sync()
        assert (values == 3).all()


def test_split():
    @on_each_memory(4, "aabb")
    def _(comm, give):
        part = comm.split([5, 0, None, 5][comm.rank], -comm.rank)
        if comm.rank == 2:
            assert part is None
            return
        with part:
            place = [(1, 2, "tcp"), (0, 1, "shm"), None, (0, 2, "tcp")][comm.rank]
            assert (part.rank, part.size, part.transport, part.device) == (*place, comm.device)
            comm.close()
            members = np.zeros(part.size, "i4")
            part.allgather(give(np.array(comm.rank, "i4")), give(members))
            part.sync()
            assert members.tolist() == ([1] if comm.rank == 1 else [3, 0])


def test_ctrl_c_ends_a_split():
    @each_of(2)
    def _(me):
        comm = me.join()
        if me.rank == 0:
            interrupt_soon()
            with pytest.raises(KeyboardInterrupt):
                comm.split(0)
        me.barrier()
        with fails("ABORTED"):
            comm.allreduce(np.ones(1))
        comm.close()
