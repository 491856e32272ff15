from __future__ import annotations

import enum


class Status(enum.IntEnum):
    """The values of cf_status."""

    OK = 0
    ARGUMENT = 1
    UNSUPPORTED = 2
    NO_MEMORY = 3
    SYSTEM = 4
    DRIVER = 5
    NO_CODE = 6
    NOT_BUILT = 7
    MISMATCH = 8
    REFUSED = 9
    TIMEOUT = 10
    ABORTED = 11
    PEER = 12


class Error(RuntimeError):
    """A failure. Its `status` is a Status, or a plain number from a later release's library."""

    __module__ = "collforge"

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = Status(status) if status in list(Status) else status
        self.message = message

    def __str__(self) -> str:
        return self.message


class BadArgument(Exception):
    """Why this rank cannot take a call. The other ranks have yet to be told."""
