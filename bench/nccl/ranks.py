"""A private MPS daemon, and the ranks of collforge-vs-nccl that run under it."""

from __future__ import annotations

import json
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

CONTROL = "nvidia-cuda-mps-control"
CONTROL_S = 10
ANSWER_S = 25


class Failure(Exception):
    """The ranks have died, or do not answer."""


@contextmanager
def private_mps(environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Gives the environment for its clients."""
    folder = tempfile.mkdtemp(prefix="mps")
    own = {**environment, "CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}

    def control(*flags: str, command: bytes = b"") -> None:
        subprocess.run(
            [CONTROL, *flags],
            input=command,
            stdout=subprocess.DEVNULL,
            env=own,
            timeout=CONTROL_S,
            check=True,
        )

    try:
        control("-d")
        # Clients see the daemon's GPUs, numbered anew.
        yield {name: value for name, value in own.items() if name != "CUDA_VISIBLE_DEVICES"}
    finally:
        with suppress(subprocess.SubprocessError):
            control(command=b"quit\n")
        shutil.rmtree(folder, ignore_errors=True)


class Ranks:
    """`collforge-vs-nccl --help` lists the requests."""

    def __init__(self, program: Path, count: int, largest: int, environment: dict[str, str]):
        self.process = subprocess.Popen(
            [str(program), str(count), str(largest)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
        )
        self.unread = b""

    def _line(self, deadline: float) -> bytes:
        output = self.process.stdout
        assert output
        while b"\n" not in self.unread:
            if not select.select([output], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Failure(f"no answer within {ANSWER_S} s")
            more = output.read(4096)
            if not more:
                raise Failure("the ranks have ended")
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line

    def answer(self) -> dict[str, Any]:
        deadline = time.monotonic() + ANSWER_S
        # NCCL writes its own log there too.
        while not (line := self._line(deadline)).startswith(b"{"):
            print(line.decode(errors="replace"), file=sys.stderr)
        return dict(json.loads(line))

    def ask(self, request: str) -> dict[str, Any]:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{request}\n".encode())
        try:
            return self.answer()
        except Failure as failure:
            raise Failure(f"{request}: {failure}") from None

    def close(self) -> None:
        """The ranks end with their input, or else with their parent."""
        try:
            self.process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
