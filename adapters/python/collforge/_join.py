"""What init needs: its config, and the bridges to a caller's allgather and to torch."""

from __future__ import annotations

import ctypes
import importlib
import math
import operator
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from . import _driver
from ._library import DEVICE_AUTO, DEVICE_NONE, Allgather, Config

_NO_SUCH_DEVICE = -3
# Importing one of these shows that GPU arrays are on their way.
_GPU_MODULES = ("cupy", "numba.cuda", "pycuda", "cuda.core", "jax_plugins", "warp")


def _torch_with_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch if getattr(getattr(torch, "version", None), "cuda", None) else None


def _current_device() -> int:
    # torch may have chosen its GPU and not yet made a context on it.
    torch = _torch_with_cuda()
    return (
        int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else DEVICE_AUTO
    )


def _wants_gpu() -> bool:
    imported = _torch_with_cuda() or any(sys.modules.get(name) for name in _GPU_MODULES)
    return bool(imported) or _driver.has_context()


def _device_number(device: Any) -> int:
    text = str(device)
    if device is None or text == "cpu" or (text == "auto" and not _wants_gpu()):
        return DEVICE_NONE
    if text in ("auto", "cuda"):
        return _current_device()
    named = re.fullmatch(r"cuda:(\d+)", text)
    try:
        number = int(named[1]) if named else operator.index(getattr(device, "id", device))
    except TypeError:
        return _NO_SUCH_DEVICE
    return number if 0 <= number < 2**31 else _NO_SUCH_DEVICE


def configure(device: object, timeout: Any, host_id: str | None) -> tuple[Config, str | None]:
    """Also says what is wrong. The config is then one for which init fails on all ranks."""
    config = Config(size=ctypes.sizeof(Config), device=_device_number(device))
    problem = None
    if config.device == _NO_SUCH_DEVICE:
        problem = f'device is {device!r}: give "auto", "cuda", a GPU\'s number, or None'
    if hasattr(timeout, "__float__") and timeout > 0:
        config.timeout = float(timeout)
    elif timeout is not None:
        config.timeout = math.nan
        problem = f"timeout is {timeout!r}: give seconds above 0, or None"
    if host_id is not None:
        config.host_id = os.fsencode(str(host_id))
    return config, problem


class Gatherer:
    """A Python allgather as a C function, which keeps what it raises."""

    def __init__(self, allgather: Callable[[bytes], Sequence[bytes]], size: int) -> None:
        self.raised: BaseException | None = None
        self.function = Allgather(self._gather)
        self._allgather = allgather
        self._size = size

    def _gather(self, mine: int, everyone: int, length: int, context: None) -> int:
        try:
            parts = [bytes(part) for part in self._allgather(ctypes.string_at(mine, length))]
            if [len(part) for part in parts] != [length] * self._size:
                raise ValueError(f"it must return {self._size} parts of {length} bytes")
            ctypes.memmove(everyone, b"".join(parts), length * self._size)
        except BaseException as raised:
            self.raised = raised
            return 1
        return 0


class TorchGroup:
    def __init__(self, group: Any) -> None:
        self._distributed = importlib.import_module("torch.distributed")
        self._group = group
        self.rank: int = self._distributed.get_rank(group)
        self.size: int = self._distributed.get_world_size(group)
        # From init_process_group(device_id=...).
        self.device = getattr(group or self._distributed.group.WORLD, "bound_device_id", None)

    def allgather(self, mine: bytes) -> list[bytes]:
        parts = [b""] * self.size
        self._distributed.all_gather_object(parts, mine, group=self._group)
        return parts
