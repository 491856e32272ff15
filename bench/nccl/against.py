#!/usr/bin/env python3
"""Times Collforge against NCCL on one GPU under a private MPS daemon, and judges each target.

Exits 1 if a target is missed or was not fully measured. docs/bench.md has the method.
"""

from __future__ import annotations

import argparse
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from figures import plot, tables
from ranks import CONTROL, Failure, Ranks, private_mps
from results import COLLFORGE, ELEMENT, MIB, Case, Entrant, Results, nccl_entrants
from targets import LARGEST, ROWS, Plan, verdicts

ROOT = Path(__file__).resolve().parents[2]
TRIES = 3


class OutOfTime(Exception):
    pass


def environment_for(arguments: argparse.Namespace) -> dict[str, str]:
    environment = {"COLLFORGE_IFNAME": "lo", "COLLFORGE_TIMEOUT": "8", **os.environ}
    # MPS has too few connections for several clients that each ask for many.
    environment.pop("CUDA_DEVICE_MAX_CONNECTIONS", None)
    folders = [str(folder.resolve()) for folder in (arguments.nccl, arguments.library) if folder]
    folders.append(os.environ.get("LD_LIBRARY_PATH", ""))
    environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return environment


class Run:
    def __init__(self, arguments: argparse.Namespace, plan: Plan, results: Results):
        self.arguments, self.plan, self.results = arguments, plan, results
        self.began = time.monotonic()
        self.daemon = ExitStack()
        self.environment: dict[str, str] | None = None
        self.ranks: Ranks | None = None
        self.count = 0

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def check_time(self) -> None:
        if self.elapsed() > self.arguments.seconds:
            raise OutOfTime

    def stop_ranks(self) -> None:
        if self.ranks:
            self.ranks.close()
        self.ranks = None

    def stop(self) -> None:
        self.stop_ranks()
        self.daemon.close()
        self.environment = None

    def ranks_of(self, count: int) -> Ranks:
        if self.ranks and self.count == count:
            return self.ranks
        self.stop_ranks()
        if not self.environment:
            mps = private_mps(environment_for(self.arguments))
            self.environment = self.daemon.enter_context(mps)
        self.count = count
        self.ranks = Ranks(self.arguments.program, count, self.plan.largest, self.environment)
        start = self.ranks.answer()
        if start["gpus"] != 1:
            sys.exit("error: the targets are for one GPU: name it in CUDA_VISIBLE_DEVICES")
        library = self.arguments.library
        if library and not Path(start["path"]).parent.samefile(library):
            sys.exit(f"error: the ranks use {start['path']}, which is not in {library}")
        self.results.add("start", ranks=count, **start)
        return self.ranks

    def count_blocks(self, ranks: Ranks, entrant: Entrant, case: Case) -> bool:
        """Whether all ranks' blocks can be resident."""
        grid = ranks.ask(f"grid {case.words()}")
        self.results.add("grid", case=case, entrant=entrant, **grid)
        return bool(0 < grid["total"] <= grid["resident"])

    def measure(self, ranks: Ranks, entrant: Entrant, case: Case) -> None:
        us = None
        if not entrant.is_crowded(case.ranks) or self.count_blocks(ranks, entrant, case):
            to_beat = self.results.time(case, "nccl") if entrant.library == "nccl" else None
            us = ranks.ask(f"time {case.words()} {case.launch} {int((to_beat or 0) * 1e3)}")["us"]
        self.results.add("time", case=case, entrant=entrant, us=us)

    def use_communicator(self, count: int, entrant: Entrant, left: list[Case]) -> None:
        """Takes each case off the list before it runs, so that one that fails is not repeated."""
        ranks, who = self.ranks_of(count), {"ranks": count, "entrant": entrant}
        self.results.add("open", **who, **ranks.ask(f"open {entrant.words()}"))
        while left:
            self.check_time()
            self.measure(ranks, entrant, left.pop(0))
        self.results.add("memory", **who, **ranks.ask("memory"))
        for case in self.plan.cases(count, entrant.library):
            best = self.results.best(case, entrant.library)
            if best and best[1] == entrant and (case, entrant) not in self.results.blocks:
                self.count_blocks(ranks, entrant, case)
        ranks.ask("close")

    def enter(self, count: int, entrant: Entrant, cases: list[Case]) -> None:
        left = [case for case in cases if entrant.takes(case)]
        for _ in range(TRIES):
            self.check_time()
            print(
                f"{self.elapsed():4.0f} s: {count} ranks, {entrant.words()}, {len(left)} cases",
                file=sys.stderr,
            )
            before = len(left)
            try:
                self.use_communicator(count, entrant, left)
            except Failure as failure:
                self.results.add("failure", text=f"{count} ranks, {entrant.words()}: {failure}")
                # A client that was killed may leave MPS unusable.
                self.stop()
            if len(left) in (0, before):
                return

    def everything(self) -> None:
        """Crowded grids come last: they seldom win, and are the ones that might hang."""
        plan = self.plan
        for count in plan.ranks:
            rivals = plan.cases(count, "nccl")
            own_choice, *fixed = nccl_entrants(count)
            if rivals or "setup" in plan.rows:
                self.enter(count, COLLFORGE, plan.cases(count, "collforge"))
                self.enter(count, own_choice, rivals)
            for entrant in fixed:
                if rivals and not entrant.is_crowded(count):
                    self.enter(count, entrant, rivals)
        for count in reversed(plan.ranks):
            cliffs = [case for case in plan.cliff_cases(count) if case not in self.results.times]
            if cliffs:
                self.enter(count, COLLFORGE, cliffs)
            for entrant in nccl_entrants(count):
                if entrant.is_crowded(count) and plan.cases(count, "nccl"):
                    self.enter(count, entrant, plan.cases(count, "nccl"))


def measure(arguments: argparse.Namespace) -> None:
    if not arguments.program.is_file():
        sys.exit(f"error: there is no {arguments.program}: run ci/gpu-test, or give --program")
    if not shutil.which(CONTROL):
        sys.exit(f"error: {CONTROL} is not in PATH: it comes with the NVIDIA driver")
    plan = Plan(
        arguments.rows, arguments.ranks, arguments.types, arguments.factor, arguments.max_mib * MIB
    )
    arguments.results.write_text("")
    results = Results(arguments.results)
    settings = {k: v for k, v in os.environ.items() if k.startswith(("COLLFORGE_", "NCCL_"))}
    results.add("run", **asdict(plan), settings=settings)
    run = Run(arguments, plan, results)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run.everything()
    except (OutOfTime, KeyboardInterrupt):
        results.add("failure", text=f"the run was cut short after {run.elapsed():.0f} s")
    except subprocess.SubprocessError as error:
        results.add("failure", text=f"cannot start MPS: {error}")
    finally:
        run.stop()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, help="the file of results to write, or with --saved to read")
    add("--saved", action="store_true", help="measure nothing, and so need no GPU")
    add("--plot", type=Path, metavar="SVG", help="draw the plot there")
    add("--library", type=Path, metavar="FOLDER", help="that of libcollforge.so (the build's)")
    add("--nccl", type=Path, metavar="FOLDER", help="that of libnccl.so.2 (the system's)")
    add("--program", type=Path, default=ROOT / "build/gpu/bin/collforge-vs-nccl")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--ranks", nargs="+", type=int, choices=(2, 4, 8), default=[4, 8, 2], help="in this order")
    add("--types", nargs="+", choices=ELEMENT, default=["f32", "bf16"])
    add("--factor", type=int, choices=(2, 4, 8, 16), default=2, help="from one size to the next")
    add("--max-mib", type=int, default=LARGEST // MIB, metavar="N", help="the largest size")
    add("--seconds", type=float, default=math.inf, help="start no case after this long")
    arguments = parser.parse_args()
    if not 1 <= arguments.max_mib <= LARGEST // MIB:
        parser.error(f"--max-mib is {arguments.max_mib}: expected 1 to {LARGEST // MIB}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    try:
        if not arguments.saved:
            measure(arguments)
        results = Results(arguments.results)
        if not results.run:
            raise ValueError("it is empty")
        if arguments.plot:
            arguments.plot.write_text(plot(results))
    except OSError as error:
        sys.exit(f"error: {error}")
    except (ValueError, KeyError) as error:
        sys.exit(f"error: {arguments.results} is not a file of results: {error}")
    judged = verdicts(results)
    print(tables(results), "", *judged, *(f"FAILED: {text}" for text in results.failures), sep="\n")
    return int(bool(results.failures) or not all(verdict.is_reached() for verdict in judged))


if __name__ == "__main__":
    sys.exit(main())
