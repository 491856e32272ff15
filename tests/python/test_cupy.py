"""CuPy, on a GPU that the ranks share."""

import importlib.util

import numpy as np
import pytest
from python.layouts import BLOCKS, OTHERS, REVERSED, Host, check_allreduce, check_layouts
from python.ranks import OnlyDLPack, each_of

if not importlib.util.find_spec("cupy"):
    pytest.skip("CuPy is not installed", allow_module_level=True)

FILL_LATE = """
extern "C" __global__ void fill_late(float *values, float value)
{
    for (long long start = clock64(); clock64() - start < 1000000000;)
        ;
    values[threadIdx.x] = value;
}"""


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def on_two_ranks(body):
    @each_of(2)
    def _(me):
        import cupy  # after the fork, in case it starts the driver

        with me.join() as comm:  # before the first array
            if comm.device is None:
                pytest.skip("there is no GPU")
            cupy.cuda.Device(comm.device).use()
            body(cupy, comm)


def check_type(cupy, comm, dtype):
    values = cupy.asarray((np.arange(4) + comm.rank).astype(dtype))
    part, whole = cupy.empty(2, dtype), cupy.empty(4, dtype)
    comm.allreduce(values)
    comm.scatter(values, part, root=1)
    comm.gather(part, whole)
    assert comm.rank or whole.get().tolist() == [1, 3, 5, 7]


def test_arrays_and_graphs():
    @on_two_ranks
    def _(cupy, comm):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for dtype in "f2", "f4", "f8", "i4", "u1":
                check_type(cupy, comm, dtype)
            values, other = cupy.empty(4, "f4"), cupy.empty(4, "f4")
            foreign = OnlyInterface(other)
            comm.allreduce(foreign)  # whose event is looked at during the capture
            stream.begin_capture()
            comm.allreduce(values)
            comm.allreduce(values, foreign)
            graph = stream.end_capture()
            for step in range(3):
                values.set(np.full(4, step + comm.rank, "f4"))
                graph.launch(stream)
                assert other.get().tolist() == [4 * step + 2] * 4


def test_uneven_parts_and_strided_arrays():
    @on_two_ranks
    def _(cupy, comm):
        class CuPy(Host):
            @staticmethod
            def put(values):
                array = cupy.asarray(values)
                cupy.cuda.Device().synchronize()
                return array

            @staticmethod
            def get(array):
                return array.get()

        class Foreign(CuPy):
            give = OnlyInterface

        views = {**BLOCKS, **OTHERS, **REVERSED}
        for stream in None, cupy.cuda.Stream(non_blocking=True):
            check_layouts(comm, views, CuPy, stream=stream)
            check_allreduce(comm, views, CuPy, stream=stream)
        check_layouts(comm, BLOCKS, Foreign, "i2")


def test_a_graph_keeps_its_temporaries():
    @on_two_ranks
    def _(cupy, comm):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            values = cupy.zeros((4, 6), "f4")
            comm.allreduce(values.T)  # compiles the copies
            stream.begin_capture()
            comm.allreduce(values.T)
            graph = stream.end_capture()
            bystander = cupy.full(24, 50, "f4")  # the pool would hand out the same memory
            for step in range(3):
                values.fill(step + comm.rank)
                graph.launch(stream)
                assert (values.get() == 2 * step + 1).all() and (bystander.get() == 50).all()


def test_bfloat16():
    ml_dtypes = pytest.importorskip("ml_dtypes")

    @on_two_ranks
    def _(cupy, comm):
        if int(cupy.__version__.partition(".")[0]) < 14:
            pytest.skip("CuPy has bfloat16 from version 14 on")
        check_type(cupy, comm, ml_dtypes.bfloat16)


def test_the_current_stream_orders_a_call():
    @on_two_ranks
    def _(cupy, comm):
        fill_late, values = cupy.RawKernel(FILL_LATE, "fill_late"), cupy.zeros(32, "f4")
        other = cupy.cuda.Stream(non_blocking=True)
        cupy.cuda.Device().synchronize()
        calls = [
            lambda: comm.allreduce(values),
            lambda: comm.allreduce(OnlyInterface(values)),
            lambda: comm.allreduce(OnlyInterface(values), stream=other),
            lambda: (comm.allreduce(OnlyDLPack(values), stream=other), other.synchronize()),
        ]
        with cupy.cuda.Stream(non_blocking=True):
            for step, call in enumerate(calls, 1):
                fill_late((1,), (32,), (values, np.float32(step + comm.rank)))
                call()
                assert values.get().tolist() == [2 * step + 1] * 32, step
