"""Which stream a call goes on, and what its arrays need if that is not their own."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

from . import _driver
from ._arrays import LEGACY_STREAM, Array
from ._error import BadArgument


def handle_of(stream: Any) -> int:
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = stream
    if not isinstance(handle, int) or not 0 <= handle < 1 << 64:
        raise BadArgument(f"stream is {stream!r}: give a CUDA stream, its handle, or None")
    return handle


class Strays(NamedTuple):
    """A call's arrays that no allocator keeps for it, and the other streams that they name."""

    arrays: list[Array]
    streams: set[int]


def find_strays(arrays: Iterable[Array], stream: int, given: bool) -> Strays | None:
    strays = Strays([], set())
    for array in arrays:
        own = stream if array.stream is None else array.stream
        elsewhere = (own or LEGACY_STREAM) != (stream or LEGACY_STREAM)
        if array.gpu and (elsewhere or not array.current):
            strays.arrays.append(array)
        if elsewhere and not (array.current and given):
            strays.streams.add(own)
    return strays if strays.arrays else None


class Keeper:
    """Orders a call against its strays' streams, and keeps them alive until it has run."""

    def __init__(self, device: int) -> None:
        self._context = _driver.context_of(device)
        self._kept: deque[tuple[_driver.Event, list[Array]]] = deque()
        self._of_graphs: list[object] = []

    def before(self, strays: Strays, stream: int) -> Strays | None:
        """A graph runs later, and whoever launches it answers for its arrays."""
        with _driver.visit(self._context):
            if _driver.is_capturing(stream):
                return None
            for other in strays.streams:
                with closing(_driver.Event(other)) as event:
                    event.hold_up(stream)
        return strays

    def after(self, strays: Strays | None, stream: int) -> None:
        if not strays and not self._kept:
            return
        finished = []  # freed in the caller's own context
        with _driver.visit(self._context):
            while self._kept and self._kept[0][0].has_passed():
                finished.append(self._kept.popleft())
                finished[-1][0].close()
            if strays:
                self._kept.append((_driver.Event(stream), strays.arrays))
                for other in strays.streams:
                    self._kept[-1][0].hold_up(other)

    def keep_if_captured(self, temporary: object, stream: int) -> bool:
        """The caller cannot keep it for the graph's launches."""
        with _driver.visit(self._context):
            captured = _driver.is_capturing(stream)
        if captured:
            self._of_graphs.append(temporary)
        return captured

    def finish(self) -> None:
        """Once the calls have run, waits for the copies that follow them."""
        while self._kept:
            self.after(None, 0)
            if self._kept:
                time.sleep(50e-6)

    def release_graphs(self) -> None:
        self._of_graphs.clear()

    def release_all(self) -> None:
        while self._kept:
            self._kept.popleft()[0].close()
