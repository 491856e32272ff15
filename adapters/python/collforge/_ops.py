"""Outside ops: found by their wheels' entry points, and called as their manifests say."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._arrays import Array
from ._call import Call, dtype_number, integer, redop_number
from ._error import BadArgument
from ._library import variant
from ._variant import build_command

GROUP = "collforge.ops"
_BUFFERS = ("in", "out", "inout")
_C_TYPES: dict[str, Any] = {
    **dict.fromkeys(_BUFFERS, ctypes.c_void_p),
    **dict.fromkeys(("dtype", "redop", "rank", "memory", "i32"), ctypes.c_int),
    "count": ctypes.c_size_t,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
}
_RANGES = {
    "rank": (-(2**31), 2**31 - 1),
    "i32": (-(2**31), 2**31 - 1),
    "u32": (0, 2**32 - 1),
    "i64": (-(2**63), 2**63 - 1),
    "u64": (0, 2**64 - 1),
    "count": (0, 2**64 - 1),
}
_DEFAULTS = {"redop": "sum", "rank": 0, "count": None, "dtype": None}


class Op(NamedTuple):
    function: Any
    parameters: dict[str, str]  # the type of each, in order

    def bind(self, values: Sequence[object], named: Mapping[str, object]) -> dict[str, object]:
        types = {name: kind for name, kind in self.parameters.items() if kind != "memory"}
        bound = dict(zip(types, values))
        takes = "; it takes " + ", ".join(f"{name}: {kind}" for name, kind in types.items())
        if len(values) > len(types):
            raise BadArgument(f"{len(values)} arguments are too many{takes}")
        for name, value in named.items():
            if name in bound or name not in types:
                raise BadArgument(
                    f"{name} is {'given twice' if name in bound else 'unknown'}{takes}"
                )
            bound[name] = value
        for name, kind in types.items():
            if name not in bound and kind not in _DEFAULTS:
                raise BadArgument(f"{name} is missing{takes}")
            bound.setdefault(name, _DEFAULTS.get(kind))
        return bound

    def buffers(self, bound: Mapping[str, object]) -> dict[str, object]:
        return {
            name: bound[name]
            for name, kind in self.parameters.items()
            if kind in _BUFFERS and bound[name] is not None
        }

    def convert(self, call: Call, bound: Mapping[str, Any]) -> list[Any]:
        arrays = [call.read(name, self.parameters[name] != "in") for name in call.arrays]
        return [
            _convert(name, kind, bound.get(name), call, arrays)
            for name, kind in self.parameters.items()
        ]


def _count(name: str, value: object, arrays: list[Array]) -> int:
    counts = {array.count for array in arrays}
    if value is not None:
        return integer(name, value, 0, max(counts, default=_RANGES["count"][1]))
    if len(counts) != 1:
        raise BadArgument(f"{name} is missing, and the arrays have no common size")
    return counts.pop()


def _dtype(name: str, value: object, arrays: list[Array]) -> int:
    names = {array.dtype for array in arrays}
    if value is not None:
        return dtype_number(str(getattr(value, "__name__", value)).rpartition(".")[2])
    if len(names) != 1:
        raise BadArgument(f"{name} is missing, and the arrays have no common type")
    return dtype_number(names.pop())


def _convert(name: str, kind: str, value: Any, call: Call, arrays: list[Array]) -> object:
    if kind in _BUFFERS:
        return None if value is None else call.arrays[name].address
    if kind == "memory":
        return call.memory
    if kind == "count":
        return _count(name, value, arrays)
    if kind == "dtype":
        return _dtype(name, value, arrays)
    if kind == "redop":
        return redop_number(value)
    if kind in _RANGES:
        return integer(name, value, *_RANGES[kind])
    if not hasattr(value, "__float__"):
        raise BadArgument(f"{name} is {value!r}, not a number")
    return float(value)


@functools.cache
def _installed() -> dict[str, list[str]]:
    """Each op's packages, one per CUDA major."""
    from importlib import metadata  # slow to import

    if sys.version_info >= (3, 10):
        points = metadata.entry_points(group=GROUP)
    else:
        points = metadata.entry_points().get(GROUP, ())
    found: dict[str, list[str]] = {}
    for point in points:
        found.setdefault(point.name, []).append(point.value)
    return found


def _open(name: str, package: str) -> Op:
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise OSError(f"there is no package {package}")
    folder = Path(spec.origin).parent
    manifest = json.loads((folder / f"share/collforge/ops/{name}/manifest.json").read_bytes())
    parameters = {each["name"]: each["type"] for each in manifest["ops"][0]["arguments"]}
    if not parameters:
        raise ValueError("its op.ini lists no arguments")
    types = [_C_TYPES[kind] for kind in parameters.values()]
    # This registers it with the runtime, which is loaded already.
    function = ctypes.CDLL(str(folder / f"lib/libcollforge_{name}.so"))[f"cf_{name}"]
    function.argtypes = [ctypes.c_void_p, *types, ctypes.c_void_p]
    return Op(function, parameters)


@functools.cache
def _load(name: str) -> Op | str:
    """The op, or why it cannot be had."""
    major = (variant().name or "").partition("-")[0]
    packages = [each for each in _installed()[name] if each.endswith(major)]
    if not packages:
        command = build_command(major[2:], "--ops DIR")
        return (
            f"it is installed as {', '.join(_installed()[name])}, but the runtime is "
            f"{variant().name}: set COLLFORGE_VARIANT, or run `{command}`"
        )
    try:
        return _open(name, packages[0])
    except (OSError, ValueError, LookupError, AttributeError) as error:
        return f"{packages[0]} cannot be loaded: {error}"


def load(wanted: Iterable[str] | None) -> dict[str, Op | str]:
    """A communicator knows only the ops that were loaded before it was made."""
    names = set(_installed() if wanted is None else [wanted] if isinstance(wanted, str) else wanted)
    return {name: _load(name) for name in sorted(names) if name in _installed()}


def find(loaded: Mapping[str, Op | str], name: str) -> Op:
    op = loaded.get(name)
    if isinstance(op, Op):
        return op
    if not op and name in _installed():
        op = "the communicator was made with `ops` that leave it out"
    raise BadArgument(
        op or f"no installed wheel holds that op (installed: {', '.join(_installed()) or 'none'})"
    )
