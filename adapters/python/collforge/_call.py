"""Checks a call's arrays and makes it. A check that fails here fails the call on all ranks."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from . import _streams
from ._arrays import Array, locate
from ._error import BadArgument, BadType, Error, Status
from ._handle import Handle
from ._library import MEMORY_GPU, MEMORY_HOST

# In the order of cf_dtype and cf_redop.
DTYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
REDOPS = ("sum", "prod", "min", "max", "avg")
BUILT_IN = ("allreduce", "scatter", "gather")
U8, NO_DTYPE = DTYPES.index("uint8"), -1


def dtype_number(name: str) -> int:
    if name not in DTYPES:
        raise BadType(f"the type {name} is none of {', '.join(DTYPES)}")
    return DTYPES.index(name)


def redop_number(name: object) -> int:
    if not isinstance(name, str) or name not in REDOPS:
        raise BadType(f"the reduction {name!r} is none of {', '.join(REDOPS)}")
    return REDOPS.index(name)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """ctypes would cut it to size without a word."""
    try:
        if low <= operator.index(value) <= high:
            return operator.index(value)
    except TypeError:
        pass
    raise BadArgument(f"{name} is {value!r}, not a whole number from {low} to {high}")


def _blame(name: str, error: Exception) -> BadArgument:
    if isinstance(error, BadArgument):
        return BadArgument(f"{name} {error}")
    return BadArgument(f"{name} cannot be read ({type(error).__name__}: {error})")


class Call:
    """Its memory and stream are as right as the arguments allow, even where those are bad.

    A refusal has to go the way that the other ranks' calls go.
    """

    def __init__(self, device: int | None, memory: int) -> None:
        self.device = device
        self.memory = memory
        self.stream = 0
        self.arrays: dict[str, Array] = {}
        self._given = False
        self._strays: _streams.Strays | None = None

    def locate(self, values: dict[str, object], stream: object) -> None:
        problem = None
        for name, value in values.items():
            try:
                self.arrays[name] = locate(value)
            except Exception as error:
                problem = problem or _blame(name, error)
        on_gpu = [array for array in self.arrays.values() if array.gpu]
        if self.arrays:
            self.memory = MEMORY_GPU if on_gpu else MEMORY_HOST
        self.stream = next((array.stream for array in on_gpu if array.stream is not None), 0)
        if stream is not None and self.memory == MEMORY_GPU:
            self.stream, self._given = _streams.handle_of(stream), True
        if problem:
            raise problem

    def _check(self, array: Array, written: bool) -> None:
        if not array.gpu and self.memory == MEMORY_GPU:
            raise BadArgument("is in host memory, and another array on a GPU")
        if self.device is not None and array.device not in (None, self.device):
            raise BadArgument(
                f"is on GPU {array.device}, and the communicator on GPU {self.device}: name the "
                "device when you make it"
            )
        array.read(self.stream)
        if not array.contiguous:
            raise BadArgument("is not contiguous in C order")
        if written and not array.writable:
            raise BadArgument("is read-only")

    def read(self, name: str, written: bool) -> Array:
        try:
            self._check(self.arrays[name], written)
        except Exception as error:
            raise _blame(name, error) from None
        return self.arrays[name]

    def wait_for_arrays(self, handle: Handle) -> None:
        if handle.keeper and self._is_on_gpu():
            strays = _streams.find_strays(self.arrays.values(), self.stream, self._given)
            self._strays = strays and handle.keeper.before(strays, self.stream)

    def make(self, handle: Handle, function: Callable[..., int], arguments: list[Any]) -> None:
        error = handle.attempt(function, *arguments, self.stream)
        if error and error.status == Status.REFUSED and self.device is None and self._is_on_gpu():
            error = Error(error.status, f'{error}. Make it with device="cuda" on every rank')
        if error:
            raise error
        if handle.keeper:
            handle.keeper.after(self._strays, self.stream)

    def _is_on_gpu(self) -> bool:
        return self.memory == MEMORY_GPU

    def refuse(self, handle: Handle, name: str, rank: int, problem: Exception) -> Error:
        """Makes a call that the library turns down on all ranks.

        An outside op may accept any arguments, so a built-in one stands in: a refusal outweighs
        a difference of op.
        """
        dtype = NO_DTYPE if isinstance(problem, BadType) else U8
        for op in [name] if name in BUILT_IN else BUILT_IN:
            function = getattr(handle.library, f"cf_{op}")
            error = handle.attempt(function, None, None, 1, dtype, 0, self.memory, self.stream)
            if not error or error.status != Status.NOT_BUILT:
                break
        message = f"rank {rank} refuses {name}: {problem}"
        if error and error.status != Status.REFUSED:
            return Error(error.status, f"{message}. Besides, {error}")
        message += ". The call fails on every rank"
        if self._is_on_gpu() and self.device is not None:
            message += "; once all have called sync(), the communicator works again"
        return Error(Status.REFUSED, message)
