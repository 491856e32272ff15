"""How an array's elements lie in memory, taken in C order. All distances are in bytes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char, c_char_p, c_int, c_ssize_t, c_void_p
from typing import NamedTuple


class Axis(NamedTuple):
    length: int
    stride: int


def simplify(shape: Sequence[int], strides: Sequence[int] | None, itemsize: int) -> list[Axis]:
    """The fewest axes that reach the same bytes in the same order; none if it is contiguous.

    They are innermost first, and the first is a run of adjacent bytes.
    """
    if not strides or 0 in shape:
        return []
    axes = [Axis(itemsize, 1)]
    for length, stride in zip(reversed(shape), reversed(strides)):
        inner = axes[-1]
        if stride == inner.length * inner.stride:
            axes[-1] = Axis(inner.length * length, inner.stride)
        elif length != 1:
            axes.append(Axis(length, stride))
    return axes if len(axes) > 1 else []


def as_blocks(axes: list[Axis], unit: int) -> tuple[int, int] | None:
    """The block and stride of a cf_strides, in elements of `unit` bytes, if one can say it."""
    run, outer, *more = axes
    if more or outer.stride < run.length or outer.stride % unit:
        return None
    return run.length // unit, outer.stride // unit


def may_overlap_itself(axes: list[Axis]) -> bool:
    """Never true of what slicing and transposing make."""
    extent = 1
    for stride, length in sorted((abs(axis.stride), axis.length) for axis in axes):
        if length > 1 and stride < extent:
            return True
        extent += (length - 1) * stride
    return False


class _PyBuffer(ctypes.Structure):
    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_char_p),
        ("shape", POINTER(c_ssize_t)),
        ("strides", POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


_STRIDES = 0x18  # PyBUF_STRIDES
_Copy = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p, c_ssize_t, c_char)
_to_contiguous = _Copy(("PyBuffer_ToContiguous", ctypes.pythonapi))
_from_contiguous = _Copy(("PyBuffer_FromContiguous", ctypes.pythonapi))
_get_buffer = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_void_p, c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def address_of(view: memoryview) -> int:
    """ctypes itself gives that of writable, contiguous buffers only."""
    fields = _PyBuffer()
    _get_buffer(view, ctypes.byref(fields), _STRIDES)
    address: int = fields.buf or 0
    _release_buffer(ctypes.byref(fields))
    return address


class HostCopy:
    """A contiguous copy of strided host memory, made by the interpreter."""

    def __init__(self, address: int, axes: list[Axis], size: int) -> None:
        run, *outer = axes
        shape, strides = ((c_ssize_t * len(outer))(*each) for each in zip(*reversed(outer)))
        self._format = b"%ds" % run.length
        self._view = _PyBuffer(
            address, None, size, run.length, 0, len(outer), self._format, shape, strides
        )
        self._memory = ctypes.create_string_buffer(size)
        self.address = ctypes.addressof(self._memory)
        _to_contiguous(self.address, ctypes.byref(self._view), size, b"C")

    def copy_back(self) -> None:
        _from_contiguous(ctypes.byref(self._view), self.address, len(self._memory), b"C")
