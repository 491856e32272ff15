"""CuPy, on a GPU that the ranks share."""

import numpy as np
import pytest
from python.ranks import OnlyDLPack, each_of

cupy = pytest.importorskip("cupy")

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


def join(me):
    comm = me.join()  # before the first array
    if comm.device is None:
        pytest.skip("there is no GPU")
    cupy.cuda.Device(comm.device).use()
    return comm


def check_type(comm, dtype):
    values = cupy.asarray((np.arange(4) + comm.rank).astype(dtype))
    part, whole = cupy.empty(2, dtype), cupy.empty(4, dtype)
    comm.allreduce(values)
    comm.scatter(values, part, root=1)
    comm.gather(part, whole)
    assert comm.rank or whole.get().tolist() == [1, 3, 5, 7]


def test_arrays_and_graphs():
    @each_of(2)
    def _(me):
        with join(me) as comm, cupy.cuda.Stream(non_blocking=True) as stream:
            for dtype in "f2", "f4", "f8", "i4", "u1":
                check_type(comm, dtype)
            values, other = cupy.empty(4, "f4"), cupy.empty(4, "f4")
            foreign = OnlyInterface(other)
            comm.allreduce(foreign)  # whose event is looked at during the capture
            stream.begin_capture()
            comm.allreduce(values)
            comm.allreduce(values, foreign)
            graph = stream.end_capture()
            for step in range(3):
                values.set(np.full(4, step + me.rank, "f4"))
                graph.launch(stream)
                assert other.get().tolist() == [4 * step + 2] * 4


def test_bfloat16():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    if int(cupy.__version__.partition(".")[0]) < 14:
        pytest.skip("CuPy has bfloat16 from version 14 on")

    @each_of(2)
    def _(me):
        with join(me) as comm:
            check_type(comm, ml_dtypes.bfloat16)


def test_the_current_stream_orders_a_call():
    @each_of(2)
    def _(me):
        with join(me) as comm:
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
                    fill_late((1,), (32,), (values, np.float32(step + me.rank)))
                    call()
                    assert values.get().tolist() == [2 * step + 1] * 32, step
