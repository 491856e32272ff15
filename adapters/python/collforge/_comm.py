from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NoReturn, SupportsIndex

from . import _collectives, _ops, _parts
from ._call import Call, Prepared, integer
from ._collectives import Reduction
from ._error import BadArgument, Error, Status
from ._handle import Handle
from ._join import Gatherer, TorchGroup, configure
from ._library import ID_BYTES, MEMORY_GPU, MEMORY_HOST, NO_COLOR, RECV, SEND, last_error, library
from ._streams import Keeper
from ._transfers import Group

_INT = -(2**31), 2**31 - 1


def unique_id() -> bytes:
    """Names one communicator. Make it on the node of rank 0, and keep it from other users."""
    buffer = ctypes.create_string_buffer(ID_BYTES)
    status = library().cf_unique_id_create(buffer)
    if status:
        raise last_error(status)
    return buffer.raw


def _place(rank: int, size: int) -> tuple[int, int]:
    try:
        return integer("rank", rank, *_INT), integer("size", size, *_INT)
    except BadArgument as problem:
        raise Error(Status.ARGUMENT, str(problem)) from None


class Comm:
    """A group of ranks that make the same calls in the same order.

    Every way of joining blocks until all ranks have come, and takes these options:

    device: a GPU's number or device object; "cuda" for the current GPU, or else one by the rank
        within its node; None for host memory only. "auto" is "cuda" if a GPU framework is imported
        or this thread has a CUDA context, and else None.
    timeout: seconds to wait for an absent rank; None for COLLFORGE_TIMEOUT.
    host_id: ranks with equal ones count as one node.
    ops: the outside ops to load; None for all that are installed.

    Calls on host arrays block. Calls on GPU arrays are queued on `stream`, which by default is the
    current one of the arrays' framework; their errors may show only at `sync` or `close`.
    """

    __module__ = "collforge"

    def __init__(
        self,
        unique_id: bytes,
        rank: int,
        size: int,
        *,
        device: object = "auto",
        timeout: float | None = None,
        host_id: str | None = None,
        ops: Iterable[str] | None = None,
    ) -> None:
        """Joins the `size` ranks that have the same `collforge.unique_id()`."""
        if not isinstance(unique_id, (bytes, bytearray)) or len(unique_id) != ID_BYTES:
            raise Error(Status.ARGUMENT, f"the id is not the {ID_BYTES} bytes of unique_id()")
        arguments = bytes(unique_id), *_place(rank, size)
        self._join("cf_comm_init", arguments, device, timeout, host_id, ops)

    @classmethod
    def from_env(
        cls,
        *,
        device: object = "auto",
        timeout: float | None = None,
        host_id: str | None = None,
        ops: Iterable[str] | None = None,
    ) -> Comm:
        """Joins the job of mpirun, srun or torchrun. With no launcher, the job is this process."""
        comm = cls.__new__(cls)
        comm._join("cf_comm_init_env", (), device, timeout, host_id, ops)
        return comm

    @classmethod
    def from_allgather(
        cls,
        allgather: Callable[[bytes], Sequence[bytes]],
        rank: int,
        size: int,
        *,
        device: object = "auto",
        timeout: float | None = None,
        host_id: str | None = None,
        ops: Iterable[str] | None = None,
    ) -> Comm:
        """`allgather` is called once, on this thread, and returns all ranks' bytes in order."""
        comm, gatherer = cls.__new__(cls), Gatherer(allgather, size)
        arguments = gatherer.function, None, *_place(rank, size)
        try:
            comm._join("cf_comm_init_allgather", arguments, device, timeout, host_id, ops)
        except Error as error:
            cause = gatherer.raised
            if isinstance(cause, Exception):
                raise Error(error.status, f"the allgather function failed: {cause!r}") from cause
            raise cause or error from None
        return comm

    @classmethod
    def from_torch(
        cls,
        group: object = None,
        *,
        device: object = "auto",
        timeout: float | None = None,
        host_id: str | None = None,
        ops: Iterable[str] | None = None,
    ) -> Comm:
        """Joins the members of a torch.distributed group, by default the world, in its order."""
        try:
            members = TorchGroup(group)
        except (ImportError, AttributeError, RuntimeError, ValueError) as error:
            raise Error(Status.ARGUMENT, f"cannot use the process group: {error}") from error
        if members.rank < 0:
            raise Error(Status.ARGUMENT, "this process is not a member of the process group")
        if device == "auto" and members.device:
            device = members.device
        place = members.allgather, members.rank, members.size
        return cls.from_allgather(*place, device=device, timeout=timeout, host_id=host_id, ops=ops)

    def _join(
        self,
        function: str,
        arguments: Sequence[object],
        device: object,
        timeout: float | None,
        host_id: str | None,
        ops: Iterable[str] | None,
    ) -> None:
        handle = self._handle = Handle()
        c = handle.library
        self._ops = _ops.load(ops)
        config, problem = configure(device, timeout, host_id)
        weakref.finalize(self, handle.finalize)
        try:
            handle.init(config, getattr(c, function), *arguments)
        except Error:
            if problem:
                raise Error(Status.ARGUMENT, problem) from None
            raise
        self._describe()

    def _describe(self) -> None:
        handle, c = self._handle, self._handle.library
        self._rank: int = c.cf_comm_rank(handle.pointer)
        self._size: int = c.cf_comm_size(handle.pointer)
        ordinal: int = c.cf_comm_device(handle.pointer)
        self._device = ordinal if ordinal >= 0 else None
        handle.keeper = Keeper(ordinal) if ordinal >= 0 else None
        # That of the last call, which is the best guess for one with no usable array.
        self._memory = MEMORY_HOST if self._device is None else MEMORY_GPU
        self._transport: str = c.cf_comm_transport(handle.pointer, self._memory).decode()

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def size(self) -> int:
        return self._size

    @property
    def device(self) -> int | None:
        """The number of this rank's GPU; None if the communicator takes host memory only."""
        return self._device

    @property
    def transport(self) -> str:
        """The slowest way that calls take, with a GPU those on it: gpu, shm, ib or tcp."""
        return self._transport

    def _call(self, memory: int, stream: object) -> Call:
        return Call(self._handle, (self._rank, self._size), self._device, memory, stream)

    def _submit(self, name: str, stream: object, prepare: Callable[[Call], Prepared]) -> None:
        call = self._call(self._memory, stream)
        with self._handle:
            try:
                function, arguments = prepare(call)
                call.wait_for_arrays()
            except Exception as problem:
                error = call.refuse(name, problem)
                raise error from (None if isinstance(problem, BadArgument) else problem)
            self._memory = call.memory
            call.make(function, arguments)

    def allreduce(
        self,
        send: object,
        recv: object = None,
        op: str = "sum",
        *,
        factor: object = None,
        stream: object = None,
    ) -> None:
        """Combines all ranks' `send` into `recv`, or in place, by sum, prod, min, max or avg.

        With a `factor` on every rank, a sum is of each rank's `send` times its own factor. That is
        a number, or an array of one element.
        """
        how = Reduction(op, factor)
        self._submit("allreduce", stream, lambda c: _collectives.allreduce(c, send, recv, how))

    def reduce(
        self,
        send: object,
        recv: object = None,
        op: str = "sum",
        root: int = 0,
        *,
        factor: object = None,
        stream: object = None,
    ) -> None:
        """As `allreduce`, but only the root gets the result. Other ranks' `recv` is ignored."""
        how = Reduction(op, factor)
        self._submit("reduce", stream, lambda c: _collectives.reduce(c, send, recv, how, root))

    def reduce_scatter(
        self,
        send: object,
        recv: object,
        op: str = "sum",
        *,
        factor: object = None,
        stream: object = None,
    ) -> None:
        """As `allreduce`, but rank r's `recv` gets only the r-th part of the result."""
        how = Reduction(op, factor)
        self._submit(
            "reduce_scatter", stream, lambda c: _collectives.reduce_scatter(c, send, recv, how)
        )

    def allgather(self, send: object, recv: object, *, stream: object = None) -> None:
        """Rank r's `send` is the r-th part of every rank's `recv`."""
        self._submit("allgather", stream, lambda c: _collectives.allgather(c, send, recv))

    def broadcast(
        self, send: object, recv: object = None, root: int = 0, *, stream: object = None
    ) -> None:
        """The root's `send` goes to each rank's `recv`, or to its `send` if it gives no `recv`."""
        self._submit("broadcast", stream, lambda c: _collectives.broadcast(c, send, recv, root))

    def scatter(self, send: object, recv: object, root: int = 0, *, stream: object = None) -> None:
        """Rank r gets the r-th part of the root's `send`. Other ranks' `send` is ignored."""
        self._submit("scatter", stream, lambda c: _parts.scatter(c, send, recv, root))

    def gather(self, send: object, recv: object, root: int = 0, *, stream: object = None) -> None:
        """Rank r's `send` is the r-th part of the root's `recv`. Other ranks' `recv` is ignored."""
        self._submit("gather", stream, lambda c: _parts.gather(c, send, recv, root))

    def scatterv(
        self,
        send: object,
        counts: Iterable[SupportsIndex] | None,
        displs: Iterable[SupportsIndex] | None,
        recv: object,
        root: int = 0,
        *,
        stream: object = None,
    ) -> None:
        """Rank r's `recv` gets counts[r] elements of the root's `send`, from element displs[r].

        It must have just that many. Other ranks' `send`, `counts` and `displs` are ignored.
        """
        table = _parts.Table(counts, displs)
        self._submit("scatterv", stream, lambda c: _parts.scatterv(c, send, recv, root, table))

    def gatherv(
        self,
        send: object,
        recv: object,
        counts: Iterable[SupportsIndex] | None,
        displs: Iterable[SupportsIndex] | None,
        root: int = 0,
        *,
        stream: object = None,
    ) -> None:
        """Rank r's `send`, of counts[r] elements, goes to element displs[r] of the root's `recv`.

        The gaps keep their values. Other ranks' `recv`, `counts` and `displs` are ignored.
        """
        table = _parts.Table(counts, displs)
        self._submit("gatherv", stream, lambda c: _parts.gatherv(c, send, recv, root, table))

    def send(self, send: object, peer: int, *, stream: object = None) -> None:
        """Meets the peer's next `recv` from this rank, and does not end before that."""
        self._submit("send", stream, Group().add("send", SEND, send, peer).prepare)

    def recv(self, recv: object, peer: int, *, stream: object = None) -> None:
        """Takes the peer's next `send` to this rank, which has the same length and type."""
        self._submit("recv", stream, Group().add("recv", RECV, recv, peer).prepare)

    def sendrecv(
        self,
        sends: Iterable[tuple[object, int]] = (),
        recvs: Iterable[tuple[object, int]] = (),
        *,
        stream: object = None,
    ) -> None:
        """Sends and receives that progress together, each an (array, peer)."""
        group = Group().add_pairs("sends", SEND, sends).add_pairs("recvs", RECV, recvs)
        self._submit("sendrecv", stream, group.prepare)

    def split(self, color: int | None, key: int = 0) -> Comm | None:
        """A new communicator of the ranks with this `color`, in the order of `key`, then of rank.

        Every rank calls it, and it blocks. One whose color is None gets None.
        """
        part = Comm.__new__(Comm)
        part._handle, part._ops = Handle(), self._ops
        weakref.finalize(part, part._handle.finalize)
        config, _ = configure(self._device, None, None)
        with self._handle:
            try:
                checked = NO_COLOR if color is None else integer("color", color, 0, _INT[1])
                place = checked, integer("key", key, *_INT)
            except BadArgument as problem:
                raise self._call(MEMORY_HOST, None).refuse("split", problem) from None
            part._handle.init_part(config, self._handle, *place)
        if color is None:
            return None
        part._describe()
        return part

    def refuse(self, reason: str, *, stream: object = None) -> NoReturn:
        """Stands in for this rank's next collective, which is REFUSED on every rank, this one too.

        It blocks like a call on host arrays. With a `stream`, it is queued like one on the GPU.
        """
        call = self._call(MEMORY_HOST if stream is None else MEMORY_GPU, stream)
        with self._handle:
            try:
                call.locate({})
            except BadArgument as problem:
                reason = f"{reason} (and {problem})"
            raise call.refuse("the call", BadArgument(reason))

    def call(self, name: str, /, *values: object, stream: object = None, **named: object) -> None:
        """Calls an outside op with the arguments that its op.ini lists, by position or by name."""

        def prepare(call: Call) -> Prepared:
            try:
                op = _ops.find(self._ops, name)
                bound = op.bind(values, named)
            except BadArgument:
                with suppress(BadArgument):
                    call.locate({**{str(at): each for at, each in enumerate(values)}, **named})
                raise
            call.locate(op.buffers(bound))
            return op.function, op.convert(call, bound)

        self._submit(name, stream, prepare)

    def register(self, array: object) -> Region:
        """Lets peers reach a GPU array directly. Every rank calls this, with an array or None."""
        handle, call, region = self._handle, self._call(MEMORY_GPU, None), ctypes.c_void_p()
        with handle:
            span = 0, 0
            try:
                if array is not None:
                    call.locate({"the array": array})
                    found = call.read("the array", written=False)
                    span = (found.address, found.count * found.itemsize) if found.gpu else span
            except Exception as problem:
                handle.attempt(handle.library.cf_comm_register, None, 0, None)
                raise Error(
                    Status.ARGUMENT, f"rank {self._rank} cannot register: {problem}"
                ) from None
            handle.run(handle.library.cf_comm_register, *span, region)
            handle.regions[region.value or 0] = call.arrays
            return Region(self, region.value or 0, bool(handle.library.cf_region_is_shared(region)))

    def sync(self) -> None:
        """Waits for the calls so far, graph launches included, and raises an error of theirs."""
        with self._handle:
            self._handle.run(self._handle.library.cf_comm_sync)
            if self._handle.keeper:
                self._handle.keeper.finish()

    def status(self) -> Error | None:
        """The error that a finished call has latched. Neither waits nor clears it; any thread."""
        return self._handle.status()

    def abort(self) -> None:
        """Ends the waits of every rank, from any thread. All that is left to do is to close."""
        self._handle.abort()

    def close(self) -> None:
        """Waits for this rank's calls and frees it. Raises an error that was not yet raised."""
        self._handle.close()

    def __enter__(self) -> Comm:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt) and not self._handle.is_inherited():
            self.abort()
        self._handle.close(quietly=kind is not None)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a communicator cannot be copied or pickled: each process joins by itself")

    def __repr__(self) -> str:
        return f"<collforge.Comm rank {self.rank} of {self.size}, device {self.device}>"


class Region:
    """A registration. Its array stays alive until this or the communicator is closed."""

    __module__ = "collforge"

    def __init__(self, comm: Comm, pointer: int, shared: bool) -> None:
        self.shared = shared
        """Whether every rank reaches this rank's array directly."""
        self._comm = comm
        self._pointer = pointer

    def close(self) -> None:
        """Waits for this rank's calls. Other ranks take no part."""
        handle = self._comm._handle
        if not self._pointer or not handle.pointer or handle.is_inherited():
            return
        with handle:
            handle.run(handle.library.cf_comm_deregister, self._pointer)
            del handle.regions[self._pointer]
            self._pointer = 0

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
