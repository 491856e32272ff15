"""What Collforge must reach: the cases that each row needs, and its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from results import ELEMENT, KIB, MIB, Case, Results, size_name

ROWS = ("small", "plain", "registered", "rooted", "eager", "setup", "cliff")
MODES = ("plain", "registered")
SMALL = 8 * KIB
LARGEST = 256 * MIB
ROOTED_RANKS = 4
CLIFF = 1.5


class Race(NamedTuple):
    """Collforge on `case` must be `needed` times as fast as NCCL on the best of `rivals`."""

    case: Case
    rivals: list[Case]
    needed: float


class Check(NamedTuple):
    """A figure, which is None if it was not measured."""

    where: str
    value: float | None
    is_whole: bool = True


@dataclass
class Verdict:
    title: str
    checks: list[Check]
    bound: float
    is_ceiling: bool = False

    def misses(self) -> list[Check]:
        """The worst first."""
        sign = -1 if self.is_ceiling else 1
        return [c for c in self._ranked() if sign * (c.value or 0) < sign * self.bound]

    def _ranked(self) -> list[Check]:
        measured = [check for check in self.checks if check.value is not None]
        return sorted(measured, key=lambda check: check.value or 0, reverse=self.is_ceiling)

    def gaps(self) -> int:
        return sum(check.value is None or not check.is_whole for check in self.checks)

    def is_reached(self) -> bool:
        return not self.misses() and not self.gaps()

    def __str__(self) -> str:
        misses = self.misses()
        word = "SHORT" if misses else "INCOMPLETE" if self.gaps() else "reached"
        side = "at most" if self.is_ceiling else "at least"
        text = f"{word}: {self.title}, {side} {self.bound:.3g}"
        for worst in self._ranked()[:1]:
            text += f": worst {worst.value:.3f} ({worst.where})"
        if misses:
            text += f"; {len(misses)} of {len(self.checks)} miss"
        if self.gaps():
            text += f"; {self.gaps()} of {len(self.checks)} not fully measured"
        return text + "".join(f"\n    {miss.value:.3f} ({miss.where})" for miss in misses[1:4])


@dataclass
class Plan:
    rows: list[str]
    ranks: list[int]
    types: list[str]
    factor: int
    largest: int

    @staticmethod
    def of(run: dict[str, Any]) -> Plan:
        return Plan(run["rows"], run["ranks"], run["types"], run["factor"], run["largest"])

    def sizes(self, first: int, last: int) -> list[int]:
        """Both ends, and 1 KiB times the powers of the factor."""
        last = min(last, self.largest)
        powers = (int(KIB * self.factor**n) for n in range(-10, 30))
        return sorted(size for size in {first, last, *powers} if first <= size <= last)

    def races(self, row: str, ranks: int) -> list[Race]:
        def allreduces(first: int, last: int, **how: Any) -> list[Case]:
            sizes = self.sizes(first, last)
            return [Case(ranks, "allreduce", t, size, **how) for t in self.types for size in sizes]

        if row == "small":
            return [
                Race(case, [case._replace(buffers=m) for m in MODES], 1.7 if ranks == 2 else 2)
                for case in allreduces(8, SMALL)
            ]
        cases: list[Case] = []
        needed = 1.0
        if row == "plain":
            cases, needed = allreduces(2 * SMALL, LARGEST), 1.2 if ranks == 2 else 1.4
        elif row == "registered":
            cases, needed = allreduces(8, LARGEST, buffers="registered"), 1 / 1.03
        elif row == "eager":
            cases, needed = allreduces(8, SMALL, launch="eager"), 1.5
        elif row == "rooted" and ranks == ROOTED_RANKS:
            # These only copy, so one type stands for all.
            sizes, ops = self.sizes(KIB, LARGEST), ("scatter", "gather")
            cases, needed = [Case(ranks, op, self.types[0], s) for op in ops for s in sizes], 1.8
        return [Race(case, [case], needed) for case in cases]

    def neighbours(self, ranks: int) -> list[tuple[Case, Case]]:
        """Pairs that must take about as long."""
        curves = [Case(ranks, "allreduce", t, 0, m) for t in self.types for m in MODES]
        if ranks == ROOTED_RANKS:
            curves += [Case(ranks, op, self.types[0], 0) for op in ("scatter", "gather")]
        pairs = []
        for curve in curves:
            step = ELEMENT[curve.type] * (1 if curve.op == "allreduce" else ranks)
            for size in (KIB, 16 * KIB, 256 * KIB, 4 * MIB, 32 * MIB):
                case = curve._replace(size=size)
                pairs += [(case, case._replace(size=size + step)), (case, case._replace(offset=1))]
            # Wherever a switch point lies, two of these stand close on either side of it.
            ladder = [
                curve._replace(size=(quarters * 4 * KIB << doublings))
                for doublings in range(8)
                for quarters in (4, 5, 6, 7)
            ]
            if curve.type == self.types[0]:
                pairs += zip(ladder, ladder[1:])
        return [pair for pair in pairs if pair[1].size <= self.largest]

    def cases(self, ranks: int, library: str) -> list[Case]:
        """Eager ones come first, as a captured call makes a communicator's later ones dearer."""
        races = [race for row in self.rows for race in self.races(row, ranks)]
        if library == "nccl":
            cases = [case for race in races for case in race.rivals]
        else:
            cases = [race.case for race in races]
        return sorted(dict.fromkeys(cases), key=lambda case: case.launch != "eager")

    def cliff_cases(self, ranks: int) -> list[Case]:
        pairs = self.neighbours(ranks) if "cliff" in self.rows else []
        return list(dict.fromkeys(case for pair in pairs for case in pair))


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def judge_race(results: Results, race: Race) -> Check:
    rival = min(filter(None, (results.time(c, "nccl") for c in race.rivals)), default=None)
    own = results.time(race.case, "collforge")
    where = f"{race.case}: {own} us against {rival}"
    return Check(where, ratio(rival, own), all(map(results.has_every_nccl, race.rivals)))


def judge_neighbours(results: Results, pair: tuple[Case, Case]) -> Check:
    first, second = (results.time(case, "collforge") for case in pair)
    step = ratio(second, first)
    other = "unaligned" if pair[1].offset else size_name(pair[1].size)
    return Check(f"{pair[0]}: {first} us; {other}: {second}", step and max(step, 1 / step))


def ready_ms(results: Results, ranks: int, library: str) -> float | None:
    setup = results.setups.get((ranks, library))
    return setup["init_ms"] + setup["first_call_ms"] if setup else None


def share_of_copy_rate(results: Results, case: Case) -> float | None:
    """Every rank's input is read once and its output written once, all in one GPU's memory."""
    rate = ratio(2 * case.ranks * case.size / 1e3, results.time(case, "collforge"))
    return ratio(rate, results.copy_rate())


def verdicts_of(plan: Plan, results: Results, row: str, ranks: int) -> Iterator[Verdict]:
    title = f"{row}, {ranks} ranks"
    races = plan.races(row, ranks)
    if races:
        checks = [judge_race(results, race) for race in races]
        yield Verdict(f"{title}, NCCL's time over ours", checks, races[0].needed)
    if row == "registered" and plan.largest == LARGEST:
        cases = [race.case for race in races if race.case.size == LARGEST]
        checks = [Check(str(case), share_of_copy_rate(results, case)) for case in cases]
        yield Verdict(f"{title}, share of the copy rate", checks, 0.9)
    if row == "setup":
        share = ratio(ready_ms(results, ranks, "collforge"), ready_ms(results, ranks, "nccl"))
        checks = [Check("init and the first call", share)]
        yield Verdict(f"{title}, our time over NCCL's", checks, 0.5, is_ceiling=True)
        checks = [Check("after all cases", results.mib.get((ranks, "collforge")))]
        yield Verdict(f"{title}, MiB of GPU memory per rank", checks, 64, is_ceiling=True)
    if row == "cliff":
        checks = [judge_neighbours(results, pair) for pair in plan.neighbours(ranks)]
        yield Verdict(f"{title}, step between neighbours", checks, CLIFF, is_ceiling=True)


def verdicts(results: Results) -> list[Verdict]:
    plan = Plan.of(results.run)
    rows = ((row, ranks) for row in plan.rows for ranks in sorted(plan.ranks))
    return [verdict for row, ranks in rows for verdict in verdicts_of(plan, results, row, ranks)]
