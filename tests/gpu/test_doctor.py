"""collforge-doctor on a GPU. Takes its path; exit status 77 means skipped."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
DOCTOR = Path(sys.argv[1]).resolve()
BARE = {"COLLFORGE_IFNAME": "lo"}
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
INIT = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"


def run(*command, env=None):
    """The GPUs are the subject here, so adapters are left out."""
    env = {**BARE, "COLLFORGE_TRANSPORT": "tcp", **(env or {})}
    result = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def numbers(version):
    return [int(part) for part in version.split(".")]


def check_stale_compat(report, folder):
    forced = {"LD_LIBRARY_PATH": str(folder)}
    chosen = json.loads(run(DOCTOR, "--json", env=forced))["libcuda"]
    assert chosen["path"] == report["libcuda"]["path"] and str(folder) in chosen["why"], chosen
    assert run(DOCTOR, "--exec", sys.executable, "-c", INIT, env=forced) == "0\n"
    print("passed over", folder)


def main():
    if run(DOCTOR, "--fit").split(": ")[-1].startswith("no GPU"):
        print("skipped: this node has no GPU")
        sys.exit(SKIPPED)
    report = json.loads(run(DOCTOR, "--json"))
    assert {gpu["collective"]["result"] for gpu in report["gpus"]} == {"right"}, report
    bench = [DOCTOR.with_name("collforge-bench"), "allreduce", "--memory", "gpu", "--max", "8"]
    assert "right" in run(*bench, "--ranks", "2", "--threads")
    assert run(DOCTOR, "--exec", sys.executable, "-c", INIT) == "0\n"
    for file in Path("/usr/local/cuda/compat").rglob("libcuda.so.*.*"):
        if numbers(file.name.removeprefix("libcuda.so.")) < numbers(report["kernel_driver"] or "0"):
            check_stale_compat(report, file.parent)
    if mpirun := shutil.which("mpirun"):
        job = json.loads(run(mpirun, "-n", "2", DOCTOR, "--json", env={**os.environ, **OPEN_MPI}))
        assert (job["ranks"], job["gpu_collective"]["result"]) == (2, "right"), job
    else:
        print("not tried under mpirun, which is not installed")


if __name__ == "__main__":
    main()
