"""The little that the binding asks of the CUDA driver. It never loads or starts one itself."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_void_p

from ._error import Error, Status

_NOT_READY = 600
_DISABLE_TIMING = 2
_RELAXED = 2

_driver: ctypes.CDLL | None = None


def try_load(name: str, mode: int) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, mode)
    except OSError:
        return None


def file_of(library: ctypes.CDLL, symbol: str) -> str:
    info = (c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(library[symbol], info)
    return os.path.realpath(os.fsdecode(info[0] or b""))


def loaded() -> ctypes.CDLL | None:
    global _driver  # noqa: PLW0603
    if not _driver:
        _driver = try_load(os.environ.get("COLLFORGE_LIBCUDA") or "libcuda.so.1", os.RTLD_NOLOAD)
    return _driver


def has_context() -> bool:
    driver, context = loaded(), c_void_p()
    return bool(driver and driver.cuCtxGetCurrent(byref(context)) == 0 and context)


def _call(name: str, *arguments: object) -> int:
    driver = loaded()
    if not driver:
        raise Error(Status.DRIVER, "no CUDA driver is loaded")
    result: int = getattr(driver, name)(*arguments)
    if result not in (0, _NOT_READY):
        text = c_char_p(b"an unknown error")
        driver.cuGetErrorName(result, byref(text))
        raise Error(Status.DRIVER, f"{name} failed with {(text.value or b'?').decode()}")
    return result


def context_of(device: int) -> int | None:
    """That of a communicator which this thread has just made, and which keeps it alive."""
    context, current = c_void_p(), c_int()
    if has_context():
        _call("cuCtxGetCurrent", byref(context))
        _call("cuCtxGetDevice", byref(current))
    if not context or current.value != device:
        _call("cuDevicePrimaryCtxRetain", byref(context), device)
        _call("cuDevicePrimaryCtxRelease_v2", device)
    return context.value


@contextmanager
def visit(context: int | None) -> Iterator[None]:
    """Also keeps a look at an event from spoiling a graph that some thread is capturing."""
    before, mode = c_void_p(), c_int(_RELAXED)
    _call("cuCtxGetCurrent", byref(before))
    _call("cuCtxSetCurrent", c_void_p(context))
    _call("cuThreadExchangeStreamCaptureMode", byref(mode))
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", byref(mode))
        _call("cuCtxSetCurrent", before)


def is_capturing(stream: int) -> bool:
    state = c_int()
    _call("cuStreamGetCaptureInfo_v2", c_void_p(stream), byref(state), None, None, None, None)
    return state.value != 0


class Event:
    """The point that a stream's queue has reached. Its owner closes it."""

    def __init__(self, stream: int) -> None:
        self._handle = c_void_p()
        _call("cuEventCreate", byref(self._handle), _DISABLE_TIMING)
        try:
            _call("cuEventRecord", self._handle, c_void_p(stream))
        except Error:
            self.close()
            raise

    def hold_up(self, stream: int) -> None:
        _call("cuStreamWaitEvent", c_void_p(stream), self._handle, 0)

    def has_passed(self) -> bool:
        return _call("cuEventQuery", self._handle) == 0

    def close(self) -> None:
        if _driver:
            _driver.cuEventDestroy_v2(self._handle)
