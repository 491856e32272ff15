"""Checks a call's arrays and makes it. A check that fails here fails the call on all ranks."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from . import _layout, _streams
from ._arrays import Array, locate
from ._error import BadArgument, Error, Status
from ._handle import Handle
from ._library import MEMORY_GPU, MEMORY_HOST

# In the order of cf_dtype and cf_redop.
DTYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
)
REDOPS = ("sum", "prod", "min", "max", "avg")

# A C function, and its arguments between the communicator and the stream.
Prepared = tuple[Any, list[Any]]


def dtype_number(name: str) -> int:
    if name not in DTYPES:
        raise BadArgument(f"the type {name} is none of {', '.join(DTYPES)}")
    return DTYPES.index(name)


def moved_as(array: Array) -> tuple[int, int]:
    """A count and a type. What is only moved may be of any type, and then goes as bytes."""
    if array.dtype in DTYPES:
        return array.count, DTYPES.index(array.dtype)
    return array.count * array.itemsize, DTYPES.index("uint8")


def redop_number(name: object) -> int:
    if not isinstance(name, str) or name not in REDOPS:
        raise BadArgument(f"the reduction {name!r} is none of {', '.join(REDOPS)}")
    return REDOPS.index(name)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """ctypes would cut it to size without a word."""
    try:
        if low <= operator.index(value) <= high:
            return operator.index(value)
    except TypeError:
        pass
    raise BadArgument(f"{name} is {value!r}, not a whole number from {low} to {high}")


def match(send: Array, recv: Array, ratio: tuple[int, int] | None) -> None:
    """`ratio` is that of their sizes, if the call fixes it."""
    if send.dtype != recv.dtype:
        raise BadArgument(f"send is {send.dtype}, but recv is {recv.dtype}")
    if ratio and send.count * ratio[1] != recv.count * ratio[0]:
        need = "as many" if ratio[0] == ratio[1] else f"them as {ratio[0]} to {ratio[1]}"
        raise BadArgument(
            f"send has {send.count} elements and recv {recv.count}, but the call needs {need}"
        )


def _blame(name: str, error: Exception) -> BadArgument:
    if isinstance(error, BadArgument):
        return BadArgument(f"{name} {error}")
    return BadArgument(f"{name} cannot be read ({type(error).__name__}: {error})")


class Call:
    """Its memory and stream are as right as the arguments allow, even where those are bad.

    A refusal has to go the way that the other ranks' calls go.
    """

    def __init__(
        self,
        handle: Handle,
        place: tuple[int, int],
        device: int | None,
        memory: int,
        stream: object,
    ) -> None:
        self.rank, self.size = place
        self.device = device
        self.memory = memory
        self.stream = 0
        self.arrays: dict[str, Array] = {}
        # Where only some ranks take part: the call that refuses to them, for a reason.
        self.tell_peers: Callable[[bytes], Prepared] | None = None
        self._handle = handle
        self._wanted = stream
        self._given = False
        self._waited = False
        self._strays: _streams.Strays | None = None

    def check_rank(self, name: str, value: object) -> int:
        return integer(name, value, 0, self.size - 1)

    def is_root(self, root: object) -> bool:
        """A bad one is refused later, once the memory and the stream are known."""
        try:
            return self.check_rank("root", root) == self.rank
        except BadArgument:
            return False

    def locate(self, values: dict[str, object]) -> None:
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
        if self._wanted is not None and self.memory == MEMORY_GPU:
            self.stream, self._given = _streams.handle_of(self._wanted), True
        if problem:
            raise problem

    def _check(self, array: Array, strided: bool) -> None:
        if not array.gpu and self.memory == MEMORY_GPU:
            raise BadArgument("is in host memory, and another array on a GPU")
        if self.device is not None and array.device not in (None, self.device):
            raise BadArgument(
                f"is on GPU {array.device}, and the communicator on GPU {self.device}: name the "
                "device when you make it"
            )
        array.read(self.stream)
        if array.axes and not strided:
            raise BadArgument("is not contiguous in C order")
        if array.written and not array.writable:
            raise BadArgument("is read-only")
        if array.written and array.axes and _layout.may_overlap_itself(array.axes):
            raise BadArgument("has elements that may share memory")

    def read(self, name: str, written: bool, strided: bool = False) -> Array:
        array = self.arrays[name]
        array.name, array.written = name, written
        try:
            self._check(array, strided)
        except Exception as error:
            raise _blame(name, error) from None
        return array

    def read_extra(self, name: str, value: object) -> Array:
        """An input that has no say in the call's memory, and may always be on the host."""
        try:
            array = locate(value)
            if not array.gpu:
                array.read(self.stream)
                return array
            if not self._is_on_gpu():
                raise BadArgument("is on a GPU, and the other arrays in host memory")
        except Exception as error:
            raise _blame(name, error) from None
        self.arrays[name] = array
        return self.read(name, written=False)

    def copy(self, array: Array) -> None:
        """Puts a contiguous temporary in its place.

        An output is copied too, so that what the call does not write, in gaps or because it fails
        on the GPU, comes back as it was.
        """
        self.wait_for_arrays()
        try:
            array.address, array.axes = array.copy(self.stream), []
        except Exception as error:
            raise BadArgument(
                f"{array.name} cannot be copied ({type(error).__name__}: {error})"
            ) from None
        keeper = self._handle.keeper
        if array.gpu and keeper and not keeper.keep_if_captured(array.temporary, self.stream):
            # This has the keeper mark the end of the copy back, for sync() to wait for.
            self._strays = self._strays or _streams.Strays([], set())

    def contiguous(self, array: Array) -> int:
        """The address of the array or, if it is strided, of a temporary."""
        if array.axes:
            if not array.can_be_copied():
                raise BadArgument(
                    f"{array.name} is not contiguous, and only torch or CuPy could copy it"
                )
            self.copy(array)
        return array.address

    def wait_for_arrays(self) -> None:
        keeper = self._handle.keeper
        if keeper and self._is_on_gpu() and not self._waited:
            strays = _streams.find_strays(self.arrays.values(), self.stream, self._given)
            self._strays = strays and keeper.before(strays, self.stream)
            self._waited = True

    def make(self, function: Callable[..., int], arguments: list[Any]) -> None:
        error = self._handle.attempt(function, *arguments, self.stream)
        if error and error.status == Status.REFUSED and self.device is None and self._is_on_gpu():
            error = Error(error.status, f'{error}. Make it with device="cuda" on every rank')
        if error:
            raise error
        try:
            for array in self.arrays.values():
                if array.written and array.temporary is not None:
                    array.copy_back(self.stream)
        finally:
            if self._handle.keeper:
                self._handle.keeper.after(self._strays, self.stream)

    def _is_on_gpu(self) -> bool:
        return self.memory == MEMORY_GPU

    def refuse(self, name: str, problem: Exception) -> Error:
        """Tells the other ranks, and returns this rank's error."""
        reason = str(problem).encode(errors="replace")
        function, arguments = self._handle.library.cf_comm_refuse, [reason, self.memory]
        if self.tell_peers:
            function, arguments = self.tell_peers(reason)
        error = self._handle.attempt(function, *arguments, self.stream)
        message = f"rank {self.rank} refuses {name}: {problem}"
        if error and error.status != Status.REFUSED:
            return Error(error.status, f"{message}. Besides, {error}")
        message += ". The call fails on " + ("its peers too" if self.tell_peers else "every rank")
        if self._is_on_gpu() and self.device is not None:
            message += "; once all have called sync(), the communicator works again"
        return Error(Status.REFUSED, message)
