#!/usr/bin/env python3
"""Times `collforge inspect` against `cuobjdump -lelf` on one library, and measures its heap.

Exits 1 if inspect is less than 20 times as fast, or needs 100 MB of heap. With --gpu it also
decompresses all that the GPU would load, which has no counterpart, so only the heap is judged.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

SPEEDUP_MIN = 20
HEAP_MB_MAX = 100
MB = 10**6


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def answer(command: list[str], heap_mb: int) -> bytes:
    """The output within RLIMIT_DATA, which covers malloc and every private writable mapping."""
    limit = f"--data={heap_mb * MB}"
    return subprocess.run(["prlimit", limit, *command], capture_output=True, check=False).stdout


def heap_mb(command: list[str]) -> int:
    """The smallest limit under which the command gives its usual answer."""
    expected = subprocess.run(command, capture_output=True, check=True).stdout
    too_small, enough = 0, 4096
    while enough - too_small > 1:
        middle = (too_small + enough) // 2
        if answer(command, middle) == expected:
            enough = middle
        else:
            too_small = middle
    return enough


def parse_arguments() -> argparse.Namespace:
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", default=cuda / "lib64/libcublasLt.so", type=Path)
    parser.add_argument("--collforge", default=Path(__file__).parents[2] / "build/bin/collforge")
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--runs", default=5, type=int)
    arguments = parser.parse_args()
    for name in ["collforge", "cuobjdump"]:
        if not shutil.which(getattr(arguments, name)):
            parser.error(f"cannot find {getattr(arguments, name)}: name the program with --{name}")
    if not arguments.library.is_file():
        parser.error(f"there is no {arguments.library}: name a library")
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    library = str(arguments.library)
    inspect = [str(arguments.collforge), "inspect", library]
    commands = {
        "cuobjdump -lelf": [arguments.cuobjdump, "-lelf", library],
        "collforge inspect": inspect,
        "collforge inspect --gpu 9.0": [*inspect, "--gpu=9.0"],
    }
    # The commands take turns, and the first round only fills the page cache.
    rounds = [
        {name: seconds(command) for name, command in commands.items()}
        for _ in range(arguments.runs + 1)
    ][1:]
    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    peer = medians.pop("cuobjdump -lelf")
    met = peer / medians["collforge inspect"] >= SPEEDUP_MIN
    print(f"{library}: {arguments.library.stat().st_size // MB} MB, median of {len(rounds)} runs")
    print(f"{'cuobjdump -lelf':28} {peer:7.3f} s")
    for name, median in medians.items():
        heap = heap_mb(commands[name])
        print(f"{name:28} {median:7.3f} s {peer / median:6.1f} times as fast {heap:4} MB of heap")
        met &= heap < HEAP_MB_MAX
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
