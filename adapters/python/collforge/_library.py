"""The public C API, loaded once per process."""

from __future__ import annotations

import ctypes
import threading
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ._error import Error, Status
from ._variant import Variant, choose

ID_BYTES = 128
DEVICE_AUTO, DEVICE_NONE = -1, -2
MEMORY_HOST, MEMORY_GPU = 1, 2
SEND, RECV = 1, 2
NO_COLOR = -1

Progress = ctypes.CFUNCTYPE(None, c_void_p)
Allgather = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, c_void_p)


class Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_int),
        ("timeout", c_double),
        ("progress", Progress),
        ("progress_context", c_void_p),
        ("host_id", c_char_p),
        ("cancel", POINTER(c_uint64)),
    )


class Strides(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("block", c_size_t), ("stride", c_size_t))


class Factor(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("value", c_void_p), ("memory", c_int))


class Transfer(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("direction", c_int),
        ("peer", c_int),
        ("buffer", c_void_p),
        ("count", c_size_t),
        ("dtype", c_int),
        ("refusal", c_char_p),
    )


_INIT_END = (POINTER(Config), POINTER(c_void_p))
_SIDE = (c_void_p, POINTER(Strides))
_TABLE = (POINTER(c_size_t), POINTER(c_size_t))
_END = (c_int, c_void_p)  # the memory and the stream
_CALL_END = (c_int, c_int, *_END)  # with the type and the root
# A result, then the communicator, send, recv, the count and the type.
_BEGIN = (c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_int)
# The result, then the parameters.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cf_allgather": (*_BEGIN, *_END),
    "cf_allreduce": (*_BEGIN, c_int, *_END),
    "cf_allreduce_premul": (*_BEGIN, POINTER(Factor), *_END),
    "cf_broadcast": (*_BEGIN, c_int, *_END),
    "cf_comm_abort": (c_int, c_void_p),
    "cf_comm_deregister": (c_int, c_void_p, c_void_p),
    "cf_comm_destroy": (c_int, c_void_p),
    "cf_comm_device": (c_int, c_void_p),
    "cf_comm_init": (c_int, c_char_p, c_int, c_int, *_INIT_END),
    "cf_comm_init_allgather": (c_int, Allgather, c_void_p, c_int, c_int, *_INIT_END),
    "cf_comm_init_env": (c_int, *_INIT_END),
    "cf_comm_node": (c_int, c_void_p, c_int),
    "cf_comm_rank": (c_int, c_void_p),
    "cf_comm_refuse": (c_int, c_void_p, c_char_p, c_int, c_void_p),
    "cf_comm_register": (c_int, c_void_p, c_void_p, c_size_t, POINTER(c_void_p)),
    "cf_comm_size": (c_int, c_void_p),
    "cf_comm_split": (c_int, c_void_p, c_int, c_int, *_INIT_END),
    "cf_comm_status": (c_int, c_void_p),
    "cf_comm_sync": (c_int, c_void_p),
    "cf_comm_transport": (c_char_p, c_void_p, c_int),
    "cf_gather_strided": (c_int, c_void_p, *_SIDE, *_SIDE, c_size_t, *_CALL_END),
    "cf_gatherv_strided": (c_int, c_void_p, *_SIDE, c_size_t, *_SIDE, *_TABLE, *_CALL_END),
    "cf_last_error": (c_char_p,),
    "cf_reduce": (*_BEGIN, c_int, c_int, *_END),
    "cf_reduce_premul": (*_BEGIN, POINTER(Factor), c_int, *_END),
    "cf_reduce_scatter": (*_BEGIN, c_int, *_END),
    "cf_reduce_scatter_premul": (*_BEGIN, POINTER(Factor), *_END),
    "cf_region_is_shared": (c_int, c_void_p),
    "cf_scatter_strided": (c_int, c_void_p, *_SIDE, *_SIDE, c_size_t, *_CALL_END),
    "cf_scatterv_strided": (c_int, c_void_p, *_SIDE, *_TABLE, *_SIDE, c_size_t, *_CALL_END),
    "cf_sendrecv": (c_int, c_void_p, POINTER(Transfer), c_size_t, *_END),
    "cf_unique_id_create": (c_int, c_char_p),
    "cf_version": (c_char_p,),
}

_lock = threading.Lock()
_loaded: tuple[ctypes.CDLL, Variant] | None = None


def _open(chosen: Variant) -> ctypes.CDLL:
    try:
        # Calls through a CDLL release the GIL.
        opened = ctypes.CDLL(str(chosen.library))
        for name, prototype in _PROTOTYPES.items():
            function = getattr(opened, name)
            function.restype, function.argtypes = prototype[0], prototype[1:]
    except (OSError, AttributeError) as error:
        raise Error(
            Status.SYSTEM, f"cannot use the Collforge runtime: {error}; install it again"
        ) from None
    return opened


def _load() -> tuple[ctypes.CDLL, Variant]:
    global _loaded  # noqa: PLW0603
    if not _loaded:
        with _lock:
            if not _loaded:
                chosen = choose()
                _loaded = _open(chosen), chosen
    return _loaded


def library() -> ctypes.CDLL:
    return _load()[0]


def variant() -> Variant:
    """The runtime that this process uses. The first use of it makes the choice."""
    return _load()[1]


def version() -> str:
    """The version of that runtime."""
    return str(library().cf_version().decode())


def last_error(status: int) -> Error:
    return Error(status, library().cf_last_error().decode(errors="replace"))
