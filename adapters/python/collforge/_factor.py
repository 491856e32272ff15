"""The factor of a pre-multiplied sum, as one element of the call's type."""

from __future__ import annotations

import ctypes
import math
import numbers
import sys
from typing import Any

from ._arrays import Array
from ._call import Call, integer
from ._error import BadArgument
from ._library import MEMORY_GPU, MEMORY_HOST, Factor

# The bits of the fraction, and those of the greatest finite value.
_FLOATS = {
    "float8_e4m3fn": (3, 0x7E),
    "float8_e5m2": (2, 0x7B),
    "float16": (10, 0x7BFF),
    "bfloat16": (7, 0x7F7F),
    "float32": (23, 0x7F7FFFFF),
    "float64": (52, 0x7FEFFFFFFFFFFFFF),
}


def _float_bits(value: float, dtype: str, width: int) -> int:
    """Rounds to nearest, ties to even."""
    places, greatest = _FLOATS[dtype]
    least = 2 - (1 << (width - places - 2))
    if math.isfinite(value):
        exponent = max(math.frexp(value)[1] - 1, least) if value else least
        # The leading one, or its rounding up to two, carries into the exponent.
        bits = ((exponent - least) << places) + round(math.ldexp(abs(value), places - exponent))
        if bits <= greatest:
            return bits | (math.copysign(1, value) < 0) << (width - 1)
    raise BadArgument(f"factor is {value!r}, not a finite number that {dtype} can hold")


def _of_bits(bits: int) -> Factor:
    # The structure keeps it alive.
    pointer = ctypes.cast(ctypes.pointer(ctypes.c_uint64(bits)), ctypes.c_void_p)
    return Factor(ctypes.sizeof(Factor), pointer, MEMORY_HOST)


def _of_number(value: Any, like: Array) -> Factor:
    width = 8 * like.itemsize
    if like.dtype in _FLOATS:
        bits = _float_bits(float(value), like.dtype, width)
    else:
        low = 0 if like.dtype.startswith("u") else -(1 << (width - 1))
        bits = integer("factor", value, low, low + (1 << width) - 1)
    return _of_bits(bits)


def describe(call: Call, value: object, like: Array) -> Factor:
    """`like` is the call's input, of a type that can be reduced."""
    if isinstance(value, (numbers.Real, getattr(sys.modules.get("numpy"), "generic", ()))):
        return _of_number(value, like)
    array = call.read_extra("factor", value)
    if (array.count, array.dtype) != (1, like.dtype):
        raise BadArgument(
            f"factor has {array.count} of {array.dtype}: give a number, or one {like.dtype}"
        )
    if array.gpu:
        return Factor(ctypes.sizeof(Factor), array.address, MEMORY_GPU)
    return _of_bits(int.from_bytes(ctypes.string_at(array.address, array.itemsize), "little"))
