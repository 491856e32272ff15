"""collforge-bench on a GPU. Takes the program's path; exit status 77 means skipped."""

import json
import os
import re
import subprocess
import sys

SKIPPED = 77


def bench(*arguments):
    result = subprocess.run(
        [sys.argv[1], *arguments], capture_output=True, text=True, timeout=120, check=False
    )
    if "this run needs a GPU" in result.stderr:
        print("skipped:", result.stderr)
        sys.exit(SKIPPED)
    assert result.returncode == 0, result.stderr
    return result.stdout


def main():
    sizes = ["--ranks", "4", "--min", "1K", "--max", "4M", "--factor", "64"]
    for op, flags in [
        ("allreduce", []),
        ("scatter", ["--graph"]),
        ("gather", ["--registered"]),
        ("broadcast", ["--registered"]),
        ("reduce", ["--graph"]),
        ("allgather", ["--graph"]),
        ("reduce_scatter", []),
    ]:
        rows = json.loads(bench(op, "--memory", "gpu", "--json", *sizes, *flags))
        assert [row["bytes"] for row in rows] == [1 << 10, 1 << 16, 1 << 22]
        assert all(row["ranks"] == 4 and row["transport"] == "gpu" for row in rows)
        assert all(row["time_us"] > 0 for row in rows)
    table = bench("allreduce", "--threads", "--type", "bf16", "--reduction", "avg", *sizes)
    assert table.count("right") == 3

    tuned = bench("--tune", "--graph", "--threads", "--ranks", "2")
    assert re.fullmatch(r"COLLFORGE_SWITCH_POINTS=allreduce=\w+:\w+(,\w+=\w+){6}\n", tuned), tuned
    print(tuned)
    os.environ.update([tuned.strip().split("=", 1)])
    table = bench("allreduce", "--threads", "--ranks", "2", "--sizes", "12,65540", "--offset", "1")
    assert table.count("right") == 2


if __name__ == "__main__":
    main()
