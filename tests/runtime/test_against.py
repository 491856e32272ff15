"""The verdicts, tables and plot of bench/nccl/against.py, from made-up results."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import run

AGAINST = Path(__file__).parents[2] / "bench/nccl/against.py"
OURS = ["collforge", 0, 0]
BEST = ["nccl", 16, 16]
NCCL = [["nccl", 0, 32], ["nccl", 64, 64], ["nccl", 32, 32], BEST, ["nccl", 8, 8]]
START = {"kind": "start", "gpu": "A <GPU>", "collforge": "1", "nccl": 23203, "copy_gb_s": 3000}
SIZES = [8, 64, *(1 << n for n in (10, 13, 14, 18, 22, 26, 28))]


def case(size, buffers="plain", offset=0):
    return [4, "allreduce", "f32", size, buffers, "graph", offset]


def time(which, entrant, us):
    return {"kind": "time", "case": which, "entrant": entrant, "us": us}


def opened(entrant, init, first):
    fields = {"init_ms": init, "first_call_ms": first, "mib": 40}
    return {"kind": "open", "ranks": 4, "entrant": entrant, **fields}


def winning():
    """Three times as fast as NCCL's best, and at 95% of the copy rate for the largest size."""
    records = [opened(OURS, 100, 1), opened(NCCL[0], 150, 150)]
    records.append({"kind": "memory", "ranks": 4, "entrant": OURS, "mib": 41})
    for size in SIZES:
        us = 754 if size == 1 << 28 else 10
        for which in (case(size), case(size, "registered")):
            records.append(time(which, OURS, us))
            records += [time(which, each, us * (3 if each == BEST else 4)) for each in NCCL]
            records.append({"kind": "grid", "case": which, "entrant": OURS, "blocks": 7})
            records.append({"kind": "grid", "case": which, "entrant": BEST, "blocks": 15})
    return records


def judge(folder, records, *flags, rows=("small", "plain", "registered", "setup")):
    plan = {"rows": rows, "ranks": [4], "types": ["f32"], "factor": 16, "largest": 1 << 28}
    lines = map(json.dumps, [{"kind": "run", **plan}, START, *records])
    (folder / "results").write_text("\n".join(lines))
    return run(sys.executable, "-B", AGAINST, folder / "results", "--saved", *flags, status=None)


def test_all_reached(tmp_path):
    result = judge(tmp_path, winning(), "--plot", tmp_path / "it.svg")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("\nreached: ") == 6
    assert "| allreduce, 4 ranks, f32, plain | 10.0 / 30.0 (7/15) |" in result.stdout
    lines = ElementTree.parse(tmp_path / "it.svg").findall(".//{*}g/{*}polyline")
    assert [len(line.get("points").split()) for line in lines[-4:]] == [8] * 4


@pytest.mark.parametrize(
    ("change", "row", "text"),
    [
        (time(case(64, "registered"), NCCL[0], 19), "small", "1.900 (allreduce f32 plain 64 B"),
        (time(case(1 << 22), NCCL[1], 13), "plain", "1.300 (allreduce f32 plain 4 MiB"),
        (time(case(1 << 22, "registered"), OURS, 31), "registered", "worst 0.968"),
        (time(case(1 << 28, "registered"), OURS, 800), "registered", "0.9: worst 0.895"),
        ({"kind": "memory", "ranks": 4, "entrant": OURS, "mib": 65}, "setup", "worst 65.000"),
    ],
)
def test_one_miss_makes_its_row_short(tmp_path, change, row, text):
    result = judge(tmp_path, [*winning(), change])
    [short] = [line for line in result.stdout.splitlines() if line.startswith("SHORT")]
    assert result.returncode == 1
    assert short.startswith(f"SHORT: {row}, 4 ranks")
    assert text in short


def test_a_block_count_that_was_not_tried_is_no_win(tmp_path):
    result = judge(tmp_path, [record for record in winning() if record["entrant"] != NCCL[1]])
    assert result.returncode == 1
    assert "INCOMPLETE: plain, 4 ranks" in result.stdout


@pytest.mark.parametrize("us", [16, 6.25])
def test_a_cliff_goes_up_or_down(tmp_path, us):
    result = judge(tmp_path, [*winning(), time(case(1024, offset=1), OURS, us)], rows=["cliff"])
    assert "SHORT: cliff, 4 ranks, step between neighbours, at most 1.5: worst 1.6" in result.stdout
