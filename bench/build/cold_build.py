#!/usr/bin/env python3
"""Times a cold `collforge build --package none` against `nvcc -fatbin --threads N`.

Both compile the built-in ops for the same targets, with the same flags and number of jobs, in
turns. Exits 1 if the ratio of the medians is above --limit.
"""

import argparse
import configparser
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]


def output(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr}")
    return result.stdout


def seconds(commands: list[list[str]]) -> float:
    start = time.perf_counter()
    for command in commands:
        output(command)
    return time.perf_counter() - start


def nvcc_command(toolkit: dict[str, Any], op: dict[str, Any], jobs: int, out: str) -> list[str]:
    folder = SOURCE / "ops" / op["name"]
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(folder / "op.ini")
    includes = [folder / "include", SOURCE / "base/include", SOURCE / "runtime/include"]
    return [
        *[toolkit["nvcc"], "-ccbin", toolkit["host_compiler"], "-std=c++17"],
        *["-fatbin", "-Xfatbin", "-compress-all", "--threads", str(jobs)],
        *shlex.split(ini["op"].get("cuda_flags", "")),
        *[f"-I{path}" for path in includes],
        *[f"-gencode=arch=compute_{name.split('_')[1]},code={name}" for name in op["targets"]],
        *[str(folder / ini["op"]["kernels"]), "-o", f"{out}/{op['name']}.fatbin"],
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builder", default=str(SOURCE / "build/bin/collforge"))
    parser.add_argument("--archs", default="8.0;9.0+PTX")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--limit", type=float, default=1.05)
    options = parser.parse_args()
    if not Path(options.builder).is_file():
        parser.error(f"there is no {options.builder}: `ci/build --dry-run` makes it")

    build = [options.builder, "build", "--package=none", f"--archs={options.archs}"]
    build.append(f"-j{options.jobs}")
    [toolkit] = json.loads(output([options.builder, "fetch", *build[2:], "--json"]))["toolkits"]
    ops = [op for op in toolkit["ops"] if op["targets"]]
    ours, theirs = [], []
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            ours.append(seconds([[*build, f"--build-dir={folder}/b", f"--out={folder}/out"]]))
            theirs.append(seconds([nvcc_command(toolkit, op, options.jobs, folder) for op in ops]))

    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"CUDA {toolkit['cuda']}, {options.archs}, {len(ops)} ops, {options.jobs} jobs")
    for name, times in [("collforge", ours), ("nvcc", theirs)]:
        print(
            f"{name:10} {statistics.median(times):7.2f} s  ({min(times):.2f} to {max(times):.2f})"
        )
    print(f"{'ratio':10} {ratio:7.3f}    (limit {options.limit})")
    return int(ratio > options.limit)


if __name__ == "__main__":
    sys.exit(main())
