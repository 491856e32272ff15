"""Which stream a call goes on, and what its arrays need if that is not their own."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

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


def differ(one: int, other: int) -> bool:
    return (one or LEGACY_STREAM) != (other or LEGACY_STREAM)


def order(earlier: Iterable[int], later: Iterable[int]) -> None:
    """What is queued on the `later` streams from now on waits for what the `earlier` hold."""
    for stream in earlier:
        event = _driver.Event(stream)
        try:
            for waiting in later:
                event.hold_up(waiting)
        finally:
            event.destroy()


class Keeper:
    """Keeps arrays alive until their calls have run, where their allocators would not wait."""

    def __init__(self) -> None:
        self._kept: deque[tuple[_driver.Event, list[Array]]] = deque()

    def keep(self, arrays: list[Array], stream: int) -> None:
        self._kept.append((_driver.Event(stream), arrays))

    def release_finished(self) -> None:
        if not self._kept:
            return
        with _driver.beside_captures():
            while self._kept and self._kept[0][0].has_passed():
                self._kept.popleft()[0].destroy()

    def release_all(self) -> None:
        while self._kept:
            self._kept.popleft()[0].destroy()
