"""Reads a DLPack capsule. It is borrowed, not consumed: the memory lasts as long as the capsule."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

from ._error import BadArgument

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_FLOAT8 = {10: "float8_e4m3fn", 12: "float8_e5m2"}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    def type_name(self) -> str:
        kind = _KINDS.get(self.code, f"DLPack type {self.code} of width ")
        name = _FLOAT8.get(self.code, f"{kind}{self.bits}")
        return name + (f"x{self.lanes}" if self.lanes != 1 else "")


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


# Prototypes of our own, since those of ctypes.pythonapi belong to the whole process.
_is_valid = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Any, stream: int | None) -> object:
    """The producer makes `stream` wait for the array's contents."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1), copy=False)
    except TypeError:
        return array.__dlpack__(stream=stream)


def read(capsule: object) -> tuple[Tensor, bool]:
    """Also tells whether writing to it would reach the array."""
    if _is_valid(capsule, b"dltensor"):
        return Tensor.from_address(_pointer(capsule, b"dltensor")), True
    managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise BadArgument(f"comes as DLPack {managed.major}, and only 1 is understood")
    return managed.tensor, not managed.flags & (_READ_ONLY | _IS_COPIED)
