"""The cases, and the file of results: one JSON object a line, so that a cut run keeps its own."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

KIB = 1 << 10
MIB = 1 << 20
ELEMENT = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
BLOCKS_IN_ALL = 256
MULTIPROCESSORS = 128


def size_name(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


class Case(NamedTuple):
    ranks: int
    op: str
    type: str
    size: int
    buffers: str = "plain"
    launch: str = "graph"
    offset: int = 0

    def words(self) -> str:
        return f"{self.op} {self.type} {self.buffers} {self.size} {self.offset}"

    def __str__(self) -> str:
        unaligned = ", unaligned" if self.offset else ""
        return f"{self.op} {self.type} {self.buffers} {size_name(self.size)}{unaligned}"


class Entrant(NamedTuple):
    """A library with limits on its blocks per rank; 0 leaves one to the library."""

    library: str
    least: int = 0
    most: int = 0

    def words(self) -> str:
        return f"nccl {self.least} {self.most}" if self.library == "nccl" else self.library

    def is_crowded(self, ranks: int) -> bool:
        """Its blocks are resident only if several fit a multiprocessor."""
        return self.least * ranks > MULTIPROCESSORS

    def takes(self, case: Case) -> bool:
        """NCCL's own choice is there for small calls, which may want fewer blocks than 8."""
        return self.library != "nccl" or self.least > 0 or case.size <= MIB


COLLFORGE = Entrant("collforge")


def nccl_entrants(ranks: int) -> list[Entrant]:
    """First its own choice, which alone would not allow for the other ranks on the GPU."""
    fixed = [Entrant("nccl", n, n) for n in (64, 32, 16, 8) if n * ranks <= BLOCKS_IN_ALL]
    return [Entrant("nccl", 0, min(64, MULTIPROCESSORS // ranks)), *fixed]


class Results:
    def __init__(self, path: Path):
        self.path = path
        self.run: dict[str, Any] = {}
        self.starts: list[dict[str, Any]] = []
        self.failures: list[str] = []
        # A time is None where the blocks cannot be resident.
        self.times: dict[Case, dict[Entrant, float | None]] = {}
        self.blocks: dict[tuple[Case, Entrant], int] = {}
        # Each library's first communicator, by the number of ranks.
        self.setups: dict[tuple[int, str], dict[str, Any]] = {}
        self.mib: dict[tuple[int, str], float] = {}
        for line in path.read_text().splitlines():
            self._take(json.loads(line))

    def add(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, **fields})
        with self.path.open("a") as file:
            print(line, file=file)
        self._take(json.loads(line))

    def _take(self, record: dict[str, Any]) -> None:
        kind = record["kind"]
        if kind == "run":
            self.run = record
        elif kind == "start":
            self.starts.append(record)
        elif kind == "failure":
            self.failures.append(record["text"])
        elif kind == "time":
            times = self.times.setdefault(Case(*record["case"]), {})
            times[Entrant(*record["entrant"])] = record["us"]
        elif kind == "grid":
            self.blocks[Case(*record["case"]), Entrant(*record["entrant"])] = record["blocks"]
        else:
            key = record["ranks"], record["entrant"][0]
            if kind == "open":
                self.setups.setdefault(key, record)
            elif self.setups[key]["entrant"] == record["entrant"]:
                self.mib[key] = max(self.mib.get(key, self.setups[key]["mib"]), record["mib"])

    def best(self, case: Case, library: str) -> tuple[float, Entrant] | None:
        times = self.times.get(case, {}).items()
        return min(((us, who) for who, us in times if us and who.library == library), default=None)

    def time(self, case: Case, library: str) -> float | None:
        best = self.best(case, library)
        return best[0] if best else None

    def blocks_of(self, case: Case, library: str) -> int | None:
        best = self.best(case, library)
        return self.blocks.get((case, best[1])) if best else None

    def has_every_nccl(self, case: Case) -> bool:
        tried = self.times.get(case, {})
        return all(who in tried for who in nccl_entrants(case.ranks) if who.takes(case))

    def copy_rate(self) -> float | None:
        return max((start["copy_gb_s"] for start in self.starts), default=None)
