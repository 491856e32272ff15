"""The arguments of the collectives whose C functions take contiguous arrays only."""

from __future__ import annotations

from typing import NamedTuple

from . import _factor
from ._arrays import Array
from ._call import Call, Prepared, dtype_number, match, moved_as, redop_number
from ._error import BadArgument
from ._library import library


class Reduction(NamedTuple):
    op: object
    factor: object

    def prepare(self, call: Call, name: str, source: Array, target: Array | None) -> Prepared:
        """The C function `name` or its _premul form, with the arguments up to the reduction."""
        dtype = dtype_number(source.dtype)
        how: object = redop_number(self.op)
        if self.factor is not None:
            if self.op != "sum":
                raise BadArgument(f"a factor goes with the reduction 'sum', not {self.op!r}")
            name, how = f"{name}_premul", _factor.describe(call, self.factor, source)
        addresses = call.contiguous(source), call.contiguous(target) if target else None
        return getattr(library(), name), [*addresses, (target or source).count, dtype, how]


def _read(call: Call, send: object, recv: object, ratio: tuple[int, int]) -> tuple[Array, Array]:
    call.locate({"send": send, "recv": recv})
    source = call.read("send", written=False, strided=True)
    target = call.read("recv", written=True, strided=True)
    match(source, target, ratio)
    return source, target


def _read_one(call: Call, name: str, value: object, written: bool) -> Array:
    call.locate({name: value})
    return call.read(name, written, strided=True)


def _read_or_in_place(call: Call, send: object, recv: object) -> tuple[Array, Array]:
    if recv is not None:
        return _read(call, send, recv, (1, 1))
    array = _read_one(call, "send", send, written=True)
    return array, array


def allreduce(call: Call, send: object, recv: object, how: Reduction) -> Prepared:
    function, arguments = how.prepare(call, "cf_allreduce", *_read_or_in_place(call, send, recv))
    return function, [*arguments, call.memory]


def reduce(call: Call, send: object, recv: object, how: Reduction, root: object) -> Prepared:
    arrays: tuple[Array, Array | None]
    if call.is_root(root):
        arrays = _read_or_in_place(call, send, recv)
    else:
        arrays = _read_one(call, "send", send, written=False), None
    checked = call.check_rank("root", root)
    function, arguments = how.prepare(call, "cf_reduce", *arrays)
    return function, [*arguments, checked, call.memory]


def reduce_scatter(call: Call, send: object, recv: object, how: Reduction) -> Prepared:
    arrays = _read(call, send, recv, (call.size, 1))
    function, arguments = how.prepare(call, "cf_reduce_scatter", *arrays)
    return function, [*arguments, call.memory]


def allgather(call: Call, send: object, recv: object) -> Prepared:
    source, target = _read(call, send, recv, (1, call.size))
    addresses = call.contiguous(source), call.contiguous(target)
    return library().cf_allgather, [*addresses, *moved_as(source), call.memory]


def broadcast(call: Call, send: object, recv: object, root: object) -> Prepared:
    here = call.is_root(root)
    if recv is None:
        source = target = _read_one(call, "send", send, written=not here)
    elif here:
        source, target = _read(call, send, recv, (1, 1))
    else:
        source = target = _read_one(call, "recv", recv, written=True)
    rest = *moved_as(source), call.check_rank("root", root), call.memory
    return library().cf_broadcast, [call.contiguous(source), call.contiguous(target), *rest]
