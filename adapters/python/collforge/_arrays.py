"""Where an array's elements are, and of which type. No framework is ever imported here."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

from . import _dlpack
from ._error import BadArgument

LEGACY_STREAM = 1

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_FORMATS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
}


class Array:
    """An argument. Making one tells where it is; `read` fills in the rest, or raises."""

    gpu = False
    device: int | None = None  # if it is known
    # The stream that its contents are ordered on. A framework's `current` stream matters only when
    # the caller names none, and its allocator respects that stream's order.
    stream: int | None = None
    current = False

    address = 0
    count = 0
    dtype = ""  # as NumPy names it
    itemsize = 0
    contiguous = True
    writable = True

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def read(self, stream: int) -> None:
        raise NotImplementedError


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    if not strides or 0 in shape:
        return True
    for length, stride in zip(reversed(shape), reversed(strides)):
        if length != 1 and stride != step:
            return False
        step *= length
    return True


@functools.lru_cache(maxsize=256)
def _numpy_name(dtype: Any) -> str:
    if dtype.hasobject:
        raise BadArgument("holds Python objects")
    return str(dtype.name if dtype.isnative and not dtype.names else dtype)


class _NumPy(Array):
    """The buffer protocol cannot express the types of ml_dtypes."""

    def read(self, stream: int) -> None:
        array = self.owner
        flags = array.flags
        self.address, self.count, self.itemsize = array.ctypes.data, array.size, array.itemsize
        self.dtype = _numpy_name(array.dtype)
        self.contiguous, self.writable = flags.c_contiguous, flags.writeable


class _Torch(Array):
    def __init__(self, owner: Any, torch: Any) -> None:
        self.owner = owner
        if owner.is_cuda:
            self.gpu = self.current = True
            self.device = owner.get_device()
            self.stream = torch.cuda.current_stream(self.device).cuda_stream

    def read(self, stream: int) -> None:
        tensor = self.owner
        if not self.gpu and tensor.device.type != "cpu":
            raise BadArgument(f"is on the device {tensor.device}, not in host or CUDA memory")
        if tensor.is_conj() or tensor.is_neg():
            raise BadArgument("is a lazy view: call resolve_conj() or resolve_neg()")
        self.address, self.count = tensor.data_ptr(), tensor.numel()
        self.dtype, self.itemsize = str(tensor.dtype).rpartition(".")[2], tensor.element_size()
        self.contiguous = tensor.is_contiguous()


class _CuPy(Array):
    gpu = current = True

    def __init__(self, owner: Any, cupy: Any) -> None:
        self.owner = owner
        self.device = owner.device.id
        self.stream = cupy.cuda.get_current_stream(self.device).ptr

    def read(self, stream: int) -> None:
        array = self.owner
        self.address, self.count, self.itemsize = array.data.ptr, array.size, array.itemsize
        self.dtype = _numpy_name(array.dtype)
        self.contiguous = array.flags.c_contiguous


class _CudaInterface(Array):
    gpu = True

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.interface = interface
        self.stream = interface.get("stream")

    def read(self, stream: int) -> None:
        interface = self.interface
        if interface.get("mask") is not None:
            raise BadArgument("has a mask")
        typestr, shape = interface["typestr"], interface["shape"]
        self.address, self.writable = interface["data"][0] or 0, not interface["data"][1]
        self.count, self.itemsize = math.prod(shape), int(typestr[2:].partition("[")[0])
        self.contiguous = _is_dense(shape, interface.get("strides"), self.itemsize)
        if typestr[0] != ">" and typestr[1] in _KINDS:
            self.dtype = f"{_KINDS[typestr[1]]}{8 * self.itemsize}"
        elif typestr[1] == "V":
            # The interface has no way to say bfloat16.
            self.dtype = str(getattr(self.owner, "dtype", typestr)).rpartition(".")[2]
        else:
            self.dtype = typestr


class _DLPack(Array):
    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.kind, device = owner.__dlpack_device__()
        self.gpu = self.kind in (_dlpack.CUDA, _dlpack.CUDA_MANAGED)
        self.device = device if self.kind == _dlpack.CUDA else None

    def read(self, stream: int) -> None:
        if not self.gpu and self.kind not in (_dlpack.CPU, _dlpack.CUDA_HOST):
            raise BadArgument(f"is on the DLPack device {self.kind}, not in host or CUDA memory")
        self.capsule = _dlpack.export(self.owner, (stream or LEGACY_STREAM) if self.gpu else None)
        tensor, self.writable = _dlpack.read(self.capsule)
        if tensor.bits % 8 != 0:
            raise BadArgument("has elements that are no whole bytes")
        shape = tensor.shape[: tensor.ndim]
        self.address, self.count = (tensor.data or 0) + tensor.byte_offset, math.prod(shape)
        self.dtype, self.itemsize = tensor.type_name(), tensor.bits // 8 * tensor.lanes
        self.contiguous = not tensor.strides or _is_dense(shape, tensor.strides[: tensor.ndim], 1)


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


class _Buffer(Array):
    """Its owner is a memoryview, which keeps the exporter from moving the memory."""

    def read(self, stream: int) -> None:
        view = self.owner
        code = view.format.lstrip("@=<")
        self.itemsize, self.count = view.itemsize, math.prod(view.shape)
        self.dtype = f"{_FORMATS[code]}{8 * self.itemsize}" if code in _FORMATS else view.format
        self.contiguous, self.writable = view.c_contiguous, not view.readonly
        if code == "O":
            raise BadArgument("holds Python objects")
        if self.contiguous:
            # ctypes itself gives the address of writable buffers only.
            fields = (ctypes.c_size_t * 16)()  # room for a Py_buffer, which starts with it
            _get_buffer(view.toreadonly(), fields, 0)
            self.address = fields[0]
            _release_buffer(fields)


def _by_protocol(value: Any) -> Array:
    has_dlpack = hasattr(value, "__dlpack__")
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except Exception:
        # Some raise for types that only DLPack can express.
        if not has_dlpack:
            raise
        interface = None
    if interface and not (has_dlpack and "V" in interface["typestr"]):
        return _CudaInterface(value, interface)
    if has_dlpack:
        return _DLPack(value)
    try:
        return _Buffer(memoryview(value))
    except TypeError:
        raise BadArgument(
            f"is {'None' if value is None else 'a ' + type(value).__name__}, not an array with the "
            "buffer protocol, __cuda_array_interface__ or DLPack"
        ) from None


def locate(value: object) -> Array:
    modules = sys.modules
    if isinstance(value, getattr(modules.get("numpy"), "ndarray", ())):
        return _NumPy(value)
    if isinstance(value, getattr(modules.get("torch"), "Tensor", ())):
        return _Torch(value, modules["torch"])
    if isinstance(value, getattr(modules.get("cupy"), "ndarray", ())):
        return _CuPy(value, modules["cupy"])
    return _by_protocol(value)
