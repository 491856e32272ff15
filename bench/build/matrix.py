#!/usr/bin/env python3
"""Times the eight variants in one cold `collforge build` against eight cold builds of one each.

The separate builds run one after the other with all jobs, by the flags that --dry-run lists, and
must give the same bytes as the whole. Exits 1 if one command is not --limit times faster.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]
MATRIX = ["--cuda=12.9,13.0", "--ib=on,off", "--cpu=x86_64,aarch64"]


class Build(NamedTuple):
    seconds: float
    cpu_seconds: float
    checksums: set[str]


def output(command: list[str]) -> str:
    env = {name: text for name, text in os.environ.items() if "COMPILER_LAUNCHER" not in name}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr}")
    return result.stdout


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cold_build(name: str, command: list[str]) -> Build:
    with tempfile.TemporaryDirectory() as folder:
        start, cpu_start = time.perf_counter(), cpu_seconds()
        output([*command, "--offline", f"--build-dir={folder}/build", f"--out={folder}/dist"])
        seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu_start
        lines = Path(folder, "dist/SHA256SUMS").read_text().splitlines()
        wheel = max(path.stat().st_size for path in Path(folder).glob("dist/collforge_cu*.whl"))
    print(f"{name:24} {seconds:8.1f} s {cpu:8.1f} s of CPU, wheel {wheel / 1e6:.1f} MB", flush=True)
    return Build(seconds, cpu, {line for line in lines if not line.endswith(" index.json")})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builder", default=str(SOURCE / "build/bin/collforge"))
    parser.add_argument("--archs", default="all-major", help="the default of a machine with no GPU")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--limit", type=float, default=3)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="build only each toolkit's cheapest variant (aarch64, no IB) and count it four times, "
        "which gives a lower bound in under half the time",
    )
    options = parser.parse_args()
    if not Path(options.builder).is_file():
        parser.error(f"there is no {options.builder}: `ci/build --dry-run` makes it")

    flags = [*MATRIX, f"--archs={options.archs}"]
    variants = json.loads(output([options.builder, "fetch", *flags, "--json"]))["variants"]
    timed = [v for v in variants if not options.quick or (v["cpu"] == "aarch64" and not v["ib"])]
    build = [options.builder, "build", f"-j{options.jobs}"]
    print(f"{options.archs}, {options.jobs} jobs")
    whole = cold_build("one command", [*build, *flags])
    parts = [cold_build(f"{v['name']} for {v['cpu']}", [*build, *v["flags"]]) for v in timed]

    weight = len(variants) / len(timed)
    ratio = weight * sum(part.seconds for part in parts) / whole.seconds
    cpu_ratio = weight * sum(part.cpu_seconds for part in parts) / whole.cpu_seconds
    bound = "at least " if options.quick else ""
    print(f"{bound}{ratio:.2f} times faster, {cpu_ratio:.2f} in CPU time (limit {options.limit})")
    for line in sorted(set().union(*(part.checksums for part in parts)) - whole.checksums):
        sys.exit(f"{line.split()[1]} differs when it is built alone")
    return int(ratio < options.limit)


if __name__ == "__main__":
    sys.exit(main())
