"""The arguments of scatter and gather, in all their forms."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from . import _layout
from ._arrays import Array
from ._call import DTYPES, Call, Prepared, integer, match
from ._error import BadArgument
from ._library import Strides, library

_SIZE_MAX = 2**64 - 1


class Table(NamedTuple):
    """The caller's arguments to scatterv or gatherv."""

    counts: object
    displs: object


class Side(NamedTuple):
    address: int | None = None
    strides: Strides | None = None


class Parts(NamedTuple):
    whole: Side
    part: Side
    length: int
    table: tuple[object, object]
    rest: tuple[int, int, int]  # the type, the root and the memory


def _per_rank(name: str, values: Any, size: int) -> list[int]:
    try:
        listed = list(values.tolist() if hasattr(values, "tolist") else values)
    except TypeError:
        raise BadArgument(f"{name} is {values!r}, but the root needs a number per rank") from None
    if len(listed) != size:
        raise BadArgument(f"{name} has {len(listed)} numbers, but there are {size} ranks")
    return [integer(f"{name}[{rank}]", each, 0, _SIZE_MAX) for rank, each in enumerate(listed)]


def _read_table(table: Table, whole: Array, size: int, scale: int) -> tuple[object, object]:
    """The library cannot tell how long the root's array is."""
    counts, displs = (
        _per_rank("counts", table.counts, size),
        _per_rank("displs", table.displs, size),
    )
    for rank, (count, first) in enumerate(zip(counts, displs)):
        if count and first + count > whole.count:
            raise BadArgument(
                f"the part of rank {rank} ends at element {first + count}, but {whole.name} has "
                f"{whole.count}"
            )
    row = ctypes.c_size_t * size
    return row(*(each * scale for each in counts)), row(*(each * scale for each in displs))


def _side(call: Call, array: Array, unit: int) -> Side:
    blocks = None
    if array.axes and array.address % unit == 0:
        blocks = _layout.as_blocks(array.axes, unit)
    if blocks:
        return Side(array.address, Strides(ctypes.sizeof(Strides), *blocks))
    return Side(call.contiguous(array))


def _are_interleaved(whole: Array, part: Array) -> bool:
    """Such as two columns of one matrix, which the library would take to overlap."""
    if not (whole.axes or part.axes) or not part.count:
        return False
    return whole.address < part.end() and part.address < whole.end()


def _describe(
    call: Call, arrays: dict[str, object], to_root: bool, root: object, table: Table | None
) -> Parts:
    part_name, whole_name = ("send", "recv") if to_root else ("recv", "send")
    here = call.is_root(root)
    call.locate(arrays if here else {part_name: arrays[part_name]})
    part = call.read(part_name, written=not to_root, strided=True)
    # What is only moved may be of any type, and then goes as bytes.
    dtype, unit = (part.dtype, part.itemsize) if part.dtype in DTYPES else ("uint8", 1)
    scale = part.itemsize // unit
    rest = DTYPES.index(dtype), call.check_rank("root", root), call.memory
    whole_side = Side()
    rows: tuple[object, object] = None, None
    if here:
        whole = call.read(whole_name, written=to_root, strided=True)
        ratio = (1, call.size) if to_root else (call.size, 1)
        match(call.arrays["send"], call.arrays["recv"], None if table else ratio)
        if table:
            rows = _read_table(table, whole, call.size, scale)
        whole_side = _side(call, whole, unit)
        if _are_interleaved(whole, part) and part.can_be_copied():
            call.copy(part)
    return Parts(whole_side, _side(call, part, unit), part.count * scale, rows, rest)


def scatter(call: Call, send: object, recv: object, root: object) -> Prepared:
    got = _describe(call, {"send": send, "recv": recv}, False, root, None)
    arguments = [*got.whole, *got.part, got.length, *got.rest]
    return library().cf_scatter_strided, arguments


def gather(call: Call, send: object, recv: object, root: object) -> Prepared:
    got = _describe(call, {"send": send, "recv": recv}, True, root, None)
    arguments = [*got.part, *got.whole, got.length, *got.rest]
    return library().cf_gather_strided, arguments


def scatterv(call: Call, send: object, recv: object, root: object, table: Table) -> Prepared:
    got = _describe(call, {"send": send, "recv": recv}, False, root, table)
    arguments = [*got.whole, *got.table, *got.part, got.length, *got.rest]
    return library().cf_scatterv_strided, arguments


def gatherv(call: Call, send: object, recv: object, root: object, table: Table) -> Prepared:
    got = _describe(call, {"send": send, "recv": recv}, True, root, table)
    arguments = [*got.part, got.length, *got.whole, *got.table, *got.rest]
    return library().cf_gatherv_strided, arguments
