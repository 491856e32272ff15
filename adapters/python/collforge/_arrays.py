"""Where an array's elements are, and of which type. No framework is ever imported here."""

from __future__ import annotations

import functools
import math
import sys
import types
from contextlib import nullcontext
from typing import Any

from . import _dlpack, _layout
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
    axes: list[_layout.Axis]  # none if it is contiguous
    writable = True

    name = ""  # of the parameter
    written = False
    temporary: Any = None

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def read(self, stream: int) -> None:
        raise NotImplementedError

    def end(self) -> int:
        """The address after its highest byte."""
        if not self.axes:
            return self.address + self.count * self.itemsize
        return self.address + 1 + sum((length - 1) * max(step, 0) for length, step in self.axes)

    def can_be_copied(self) -> bool:
        return not self.gpu

    def copy(self, stream: int) -> int:
        """Makes `temporary` a contiguous copy, and returns its address."""
        size = self.count * self.itemsize
        axes = self.axes or [_layout.Axis(size, 1), _layout.Axis(1, size)]
        self.temporary = _layout.HostCopy(self.address, axes, size)
        return int(self.temporary.address)

    def copy_back(self, stream: int) -> None:
        self.temporary.copy_back()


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
        self.writable = flags.writeable
        strides = None if flags.c_contiguous else array.strides
        self.axes = _layout.simplify(array.shape, strides, self.itemsize)

    def _plain(self) -> Any:
        """A subclass may have its own idea of assignment."""
        return sys.modules["numpy"].asarray(self.owner)

    def copy(self, stream: int) -> int:
        self.temporary = self._plain().copy(order="C")
        return int(self.temporary.ctypes.data)

    def copy_back(self, stream: int) -> None:
        self._plain()[...] = self.temporary


class _Torch(Array):
    def __init__(self, owner: Any, torch: Any) -> None:
        self.owner, self._torch = owner, torch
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
        strides = None if tensor.is_contiguous() else [n * self.itemsize for n in tensor.stride()]
        self.axes = _layout.simplify(tensor.shape, strides, self.itemsize)

    def _on(self, stream: int) -> Any:
        cuda = self._torch.cuda
        if not self.gpu or stream == self.stream:
            return nullcontext()
        if stream in (0, LEGACY_STREAM):
            return cuda.stream(cuda.default_stream(self.device))
        return cuda.stream(cuda.ExternalStream(stream, self.device))

    def can_be_copied(self) -> bool:
        return True

    def copy(self, stream: int) -> int:
        with self._on(stream):
            self.temporary = self.owner.data.clone(memory_format=self._torch.contiguous_format)
        return int(self.temporary.data_ptr())

    def copy_back(self, stream: int) -> None:
        # Only in this mode may every kind of tensor be written.
        with self._on(stream), self._torch.inference_mode():
            self.owner.data.copy_(self.temporary)


class _CuPy(Array):
    gpu = current = True

    def __init__(self, owner: Any, cupy: Any) -> None:
        self.owner, self._cupy = owner, cupy
        self.device = owner.device.id
        self.stream = cupy.cuda.get_current_stream(self.device).ptr

    def read(self, stream: int) -> None:
        array = self.owner
        self.address, self.count, self.itemsize = array.data.ptr, array.size, array.itemsize
        self.dtype = _numpy_name(array.dtype)
        strides = None if array.flags.c_contiguous else array.strides
        self.axes = _layout.simplify(array.shape, strides, self.itemsize)

    def _on(self, stream: int) -> Any:
        cuda = self._cupy.cuda
        if stream == self.stream:
            return nullcontext()
        if stream in (0, LEGACY_STREAM):
            return cuda.Stream.null
        if hasattr(cuda.Stream, "from_external"):  # CuPy 14 deprecates the other way
            protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, stream))
            return cuda.Stream.from_external(protocol)
        return cuda.ExternalStream(stream)

    def can_be_copied(self) -> bool:
        return True

    def copy(self, stream: int) -> int:
        with self._cupy.cuda.Device(self.device), self._on(stream):
            self.temporary = self.owner.copy(order="C")
        return int(self.temporary.data.ptr)

    def copy_back(self, stream: int) -> None:
        with self._cupy.cuda.Device(self.device), self._on(stream):
            self.owner[...] = self.temporary


def _is_nameless(typestr: str) -> bool:
    """The interface has no way to say bfloat16, or which 8-bit float."""
    return typestr[1] == "V" or typestr[1:] == "f1"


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
        self.axes = _layout.simplify(shape, interface.get("strides"), self.itemsize)
        if _is_nameless(typestr):
            self.dtype = str(getattr(self.owner, "dtype", typestr)).rpartition(".")[2]
        elif typestr[0] != ">" and typestr[1] in _KINDS:
            self.dtype = f"{_KINDS[typestr[1]]}{8 * self.itemsize}"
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
        strides = tensor.strides[: tensor.ndim] if tensor.strides else []
        self.axes = _layout.simplify(shape, [n * self.itemsize for n in strides], self.itemsize)


class _Buffer(Array):
    """Its owner is a memoryview, which keeps the exporter from moving the memory."""

    def read(self, stream: int) -> None:
        view = self.owner
        code = view.format.lstrip("@=<")
        self.itemsize, self.count = view.itemsize, math.prod(view.shape)
        self.dtype = f"{_FORMATS[code]}{8 * self.itemsize}" if code in _FORMATS else view.format
        if code == "O":
            raise BadArgument("holds Python objects")
        self.address, self.writable = _layout.address_of(view), not view.readonly
        self.axes = _layout.simplify(view.shape, view.strides, self.itemsize)


def _by_protocol(value: Any) -> Array:
    has_dlpack = hasattr(value, "__dlpack__")
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except Exception:
        # Some raise for types that only DLPack can express.
        if not has_dlpack:
            raise
        interface = None
    if interface and not (has_dlpack and _is_nameless(interface["typestr"])):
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
