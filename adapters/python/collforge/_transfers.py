"""A group of sends and receives. A check that fails here fails it for its peers too."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any, NamedTuple

from ._call import Call, Prepared, moved_as
from ._error import BadArgument
from ._library import RECV, SEND, Transfer, library

_NO_PEER = -1


class _Entry(NamedTuple):
    direction: int
    array: object
    peer: object


def _new_transfers(count: int) -> Any:
    return (Transfer * count)(*[Transfer(ctypes.sizeof(Transfer), SEND, _NO_PEER)] * count)


class Group:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._problem: BadArgument | None = None

    def add(self, name: str, direction: int, array: object, peer: object) -> Group:
        self._entries[name] = _Entry(direction, array, peer)
        return self

    def add_pairs(self, name: str, direction: int, pairs: Any) -> Group:
        """Goes on past a bad pair, since the peers of the others have to be told."""
        try:
            listed = list(pairs)
        except Exception:
            self._fail(f"{name} is a {type(pairs).__name__}, not a list of (array, peer)")
            return self
        for at, pair in enumerate(listed):
            if isinstance(pair, (tuple, list)) and len(pair) == 2:
                self.add(f"{name}[{at}]", direction, *pair)
            else:
                self._fail(f"{name}[{at}] is no pair (array, peer)")
        return self

    def _fail(self, reason: str) -> None:
        self._problem = self._problem or BadArgument(reason)

    def prepare(self, call: Call) -> Prepared:
        call.tell_peers = lambda reason: self._refusal(call, reason)
        call.locate({name: entry.array for name, entry in self._entries.items()})
        if self._problem:
            raise self._problem
        transfers = _new_transfers(len(self._entries))
        for transfer, (name, entry) in zip(transfers, self._entries.items()):
            array = call.read(name, written=entry.direction == RECV, strided=True)
            transfer.direction = entry.direction
            transfer.peer = call.check_rank(f"the peer of {name}", entry.peer)
            transfer.count, transfer.dtype = moved_as(array)
        for transfer, array in zip(transfers, call.arrays.values()):
            transfer.buffer = call.contiguous(array)
        return library().cf_sendrecv, [transfers, len(transfers), call.memory]

    def _refusal(self, call: Call, reason: bytes) -> Prepared:
        """The same transfers with nothing in them. The library names the one with the reason."""
        transfers = _new_transfers(max(len(self._entries), 1))
        for transfer, entry in zip(transfers, self._entries.values()):
            transfer.direction = entry.direction
            with suppress(BadArgument):
                transfer.peer = call.check_rank("peer", entry.peer)
        names = enumerate(self._entries)
        culprit = next((at for at, name in names if name.encode() in reason), 0)
        transfers[culprit].refusal = reason
        return library().cf_sendrecv, [transfers, len(transfers), call.memory]
