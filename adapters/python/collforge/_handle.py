"""The life of a cf_comm: its locks, its end, and signals that come while it waits."""

from __future__ import annotations

import ctypes
import os
import threading
import warnings
from collections.abc import Callable, Generator
from typing import Any

from ._error import Error, Status
from ._library import Config, Progress, last_error, library
from ._streams import Keeper

_LASTING = (Status.TIMEOUT, Status.ABORTED, Status.PEER)


class Handle:
    """`with handle` gives one thread at a time the use of it."""

    def __init__(self) -> None:
        self.library = library()
        self.pointer = ctypes.c_void_p()
        self.keeper: Keeper | None = None  # with a GPU
        self.regions: dict[int, object] = {}  # the array of each registration
        self._pid = os.getpid()
        self._use = threading.RLock()
        self._in_use = False  # a signal handler runs on the thread that has the lock
        self._existence = threading.RLock()  # for what any thread may do at any time
        self._raised: BaseException | None = None
        self._cancel = ctypes.c_uint64()
        self._told: set[int] = set()  # the lasting errors that the caller knows of
        watch = self._watch()
        next(watch)
        self._progress = Progress(watch.send)

    def _watch(self) -> Generator[None, object, None]:
        """The progress function. Python runs signal handlers as soon as it gets here.

        ctypes would swallow what they raise. A plain function could meet that before its `try`,
        but a generator resumes inside.
        """
        while True:
            try:
                if self._raised:
                    self._cancel.value = 1
                    self.abort()
                while True:
                    yield
            except GeneratorExit:
                return
            except BaseException as raised:
                self._raised = raised

    def _pass_on_signal(self) -> None:
        raised, self._raised = self._raised, None
        if raised:
            raise raised

    def init(self, config: Config, function: Any, *arguments: object) -> None:
        config.progress, config.cancel = self._progress, ctypes.pointer(self._cancel)
        status = function(*arguments, config, self.pointer)
        error = last_error(status) if status else None
        if self._raised:
            self.close(quietly=True)
        self._pass_on_signal()
        if error:
            raise error

    def init_part(self, config: Config, parent: Handle, color: int, key: int) -> None:
        """Either one's progress function may meet a signal, and the errors are the parent's."""
        try:
            self.init(config, self.library.cf_comm_split, parent.pointer, color, key)
        except Error as error:
            if error.status in _LASTING and parent.status():
                parent._told.add(error.status)
            raise
        finally:
            parent._pass_on_signal()

    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    def _refuse_child(self) -> None:
        if self.is_inherited():
            raise Error(
                Status.ARGUMENT,
                f"the communicator belongs to process {self._pid}: a forked child needs its own",
            )

    def _refuse_closed(self) -> None:
        if not self.pointer:
            raise Error(Status.ARGUMENT, "the communicator is closed")

    def __enter__(self) -> None:
        self._refuse_child()
        self._use.acquire()
        if self._in_use or not self.pointer:
            self._use.release()
            self._refuse_closed()
            raise Error(Status.ARGUMENT, "the communicator is in the middle of another call")
        self._in_use = True

    def __exit__(self, *exception: object) -> None:
        self._in_use = False
        self._use.release()

    def attempt(self, function: Callable[..., int], *arguments: object) -> Error | None:
        status = function(self.pointer, *arguments)
        error = last_error(status) if status else None
        if status in _LASTING:
            self._told.add(status)
        self._pass_on_signal()
        return error

    def run(self, function: Callable[..., int], *arguments: object) -> None:
        error = self.attempt(function, *arguments)
        if error:
            raise error

    def status(self) -> Error | None:
        self._refuse_child()
        with self._existence:
            self._refuse_closed()
            status = self.library.cf_comm_status(self.pointer)
            return last_error(status) if status else None

    def abort(self) -> None:
        self._refuse_child()
        with self._existence:
            self._told.add(Status.ABORTED)
            if self.pointer:
                self.library.cf_comm_abort(self.pointer)

    def _destroy(self) -> Error | None:
        """Syncs first, since that wait can be ended by a signal or by another thread."""
        try:
            told = set(self._told)
            error = self.attempt(self.library.cf_comm_sync)
            if error and error.status == Status.TIMEOUT:
                self.abort()
            if self.keeper and (not error or error.status in (Status.MISMATCH, Status.REFUSED)):
                self.keeper.finish()
        finally:
            with self._existence:
                pointer, self.pointer = self.pointer, ctypes.c_void_p()
            # The events may be of a context that ends with the communicator.
            if self.keeper:
                self.keeper.release_all()
            status = self.library.cf_comm_destroy(pointer)
            self.regions.clear()
            if self.keeper:
                self.keeper.release_graphs()
        error = error or (last_error(status) if status else None)
        self._pass_on_signal()
        return error if error and error.status not in told else None

    def close(self, quietly: bool = False) -> None:
        if self.is_inherited():
            return
        with self._use:
            if self._in_use:
                # From a signal handler, in a call. The finaliser does the rest.
                self.abort()
            elif self.pointer:
                with self:
                    error = self._destroy()
                if error and not quietly:
                    raise error

    def finalize(self) -> None:
        # At exit a daemon thread may still be in a call.
        if self.is_inherited() or not self._use.acquire(blocking=False):
            return
        try:
            self.close()
        except Error as error:
            warnings.warn(f"a communicator ended with an error: {error}", RuntimeWarning, 1)
        finally:
            self._use.release()
