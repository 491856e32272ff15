"""PyTorch on the adapter, on a GPU. Takes the library's path; exit status 77 means skipped."""

import contextlib
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SKIPPED = 77
LIBRARY = Path(sys.argv[1]).resolve()
EXAMPLE = Path(__file__).parents[2] / "examples/ddp.py"
JOB = Path(__file__).with_name("torch_job.py")
HAS_GPU = "import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
LIMIT = float(os.environ.get("CF_TEST_SECONDS", "70"))


def threads_of(pid):
    """Collforge's are named cf-*, and none outlives its communicator."""
    found = set()
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            name, state = re.match(r"\d+ \((.*)\) (.)", (task / "stat").read_text()).groups()
            found.add(f"{name} ({state})")
    return ", ".join(sorted(found))


def run_rank(command, env):
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        process = subprocess.Popen(command, env=env, stdout=file, stderr=subprocess.STDOUT)
        try:
            status = process.wait(LIMIT)
        except subprocess.TimeoutExpired:
            silence = time.time() - log.stat().st_mtime
            status = f"a timeout, {silence:.1f} s after its last line: {threads_of(process.pid)}"
            process.kill()
            process.wait()
        return status, log.read_text()


def run(ranks, script, *flags, windows=0, **variables):
    env = {
        "COLLFORGE_TIMEOUT": "60",
        "COLLFORGE_MAX_BLOCKS": "8",  # the jobs run side by side
        **os.environ,
        **variables,
        "LD_PRELOAD": str(LIBRARY),
        "COLLFORGE_LOG": "info",
        "WORLD_SIZE": str(ranks),
        "OMP_NUM_THREADS": "1",
    }
    envs = [{**env, "RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(ranks) as pool:
        command = [sys.executable, script, *flags, "--init", f"file://{folder}/store"]
        results = list(pool.map(run_rank, [command] * ranks, envs))

    passed = f"all is right on {ranks} ranks" in results[0][1]
    for rank, (status, output) in enumerate(results):
        served = f"collforge-nccl: rank {rank} of {ranks}: took [1-9].* shared {windows} windows"
        passed = passed and status == 0 and bool(re.search(served, output))
    report = [f"{'ok' if passed else 'FAILED'}: {script.name} on {ranks} ranks {' '.join(flags)}"]
    for rank, (status, output) in enumerate(results[: 1 if passed else ranks]):
        lines = [f"    {line}" for line in output.splitlines() if "collforge: info" not in line]
        report += [f"  rank {rank} ended with {status}", *lines[-25:]]
    print("\n".join(report), flush=True)
    return passed


def main():
    has_gpu = subprocess.run([sys.executable, "-c", HAS_GPU], capture_output=True, check=False)
    if has_gpu.returncode != 0 or not importlib.util.find_spec("torch"):
        print("SKIPPED: it needs a GPU and PyTorch")
        return SKIPPED
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(run, 2, EXAMPLE),
            pool.submit(run, 4, EXAMPLE),
            pool.submit(run, 4, EXAMPLE, "--eager", TORCH_NCCL_USE_COMM_NONBLOCKING="1"),
            pool.submit(run, 2, JOB, windows=1),
        ]
    return 0 if all(job.result() for job in jobs) else 1


sys.exit(main())
