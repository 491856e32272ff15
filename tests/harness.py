"""Running the collforge command as a user would, in an environment that the test controls."""

import functools
import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1]
BUILDER = os.environ["CF_TEST_BUILDER"]
STEERING = re.compile(
    r"COLLFORGE_(?!CACHE$|OFFLINE$).*|.*IGNORE_CUDA_DETECTION|TORCH_CUDA_ARCH_LIST|CUDAARCHS"
    r"|NVCC_GENCODE|CMAKE_BUILD_PARALLEL_LEVEL|NINJA_STATUS"
)
OPS = sorted(path.parent.name for path in SOURCE.glob("ops/*/op.ini"))
# For builds whose speed at run time is of no interest; each saves two thirds of a compiler's time.
# CFLAGS cannot undo the build type's -O3, which comes later.
QUICK = {
    "CFLAGS": "-DCF_ONE_REDUCTION_LOOP",
    "CMAKE_C_COMPILER_LAUNCHER": 'sh;-c;exec "$@" -O0;sh',
}
WITH_MPI = ["--mpi=mpicc.openmpi"] if shutil.which("mpicc.openmpi") else []
QUICK_KERNELS = {"NVCC_APPEND_FLAGS": "--Ofast-compile=max"}  # from CUDA 12.9 on
# For the matrix, and for builds that must give its bytes.
AS_MATRIX = {**QUICK_KERNELS, "CMAKE_C_COMPILER_LAUNCHER": SOURCE / "tests/matrix/launcher.sh"}
# nvcc reads cuda_runtime.h before any source, and for a tiny one that is nearly all of its time.
NO_HEADERS = "-D__CUDA_RUNTIME_H__"
KERNEL = 'extern "C" __attribute__((global)) void k(float *p) { *p = VALUE; }\n'


def environment(changes=None):
    """This process's variables less those that steer a build, with `changes`; None removes one."""
    merged = {name: value for name, value in os.environ.items() if not STEERING.fullmatch(name)}
    merged["COLLFORGE_IFNAME"] = "lo"
    merged.update(changes or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def quick_and_cached(cache):
    """QUICK, through a ccache in that folder if ccache is installed."""
    ccache = shutil.which("ccache")
    launcher = QUICK["CMAKE_C_COMPILER_LAUNCHER"] + (f";{ccache}" if ccache else "")
    return {**QUICK, "CMAKE_C_COMPILER_LAUNCHER": launcher, "CCACHE_DIR": cache}


def run(*command, env=None, status=0, cwd=None, timeout=600):
    result = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def collforge(*arguments, **options):
    return run(BUILDER, *arguments, **options)


def collforge_json(*arguments, **options):
    return json.loads(collforge(*arguments, "--json", **options).stdout)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def script(path, body):
    write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return path


def tiny_op(folder, ini=""):
    """An op with no host side that compiles in no time."""
    write(folder / "op.ini", f"[op]\nkernels = kernels.cu\ncuda_flags = {NO_HEADERS}\n{ini}\n")
    write(folder / "kernels.cu", '#include "value.cuh"\n' + KERNEL)
    write(folder / "value.cuh", "#ifndef VALUE\n#define VALUE 1\n#endif\n")
    return folder


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def compile_steps(result):
    """The device steps that a build ran, as "tiny sm_90"."""
    found = re.findall(r"(?:Compiling|Assembling) (\w+) for (\w+)", result.stderr + result.stdout)
    return sorted(" ".join(step) for step in found)


def fatbin_targets(path):
    """Reads the entry headers without the builder's help."""
    data, at, targets = path.read_bytes(), 16, []
    while at < len(data):
        kind, header, payload, cc, flags = (
            int.from_bytes(data[at + start : at + start + size], "little")
            for start, size in [(0, 2), (4, 4), (8, 8), (28, 4), (40, 8)]
        )
        suffix = "a" if flags & 0x100000 else "f" if flags & 0x200000 else ""
        targets.append(f"{'compute' if kind == 1 else 'sm'}_{cc}{suffix}")
        at += header + payload
    return targets


@functools.cache
def toolkit(version=None):
    """The nvcc of a CUDA version, or of the default one. Fetches it if need be, or skips."""
    flags = ["--cuda", version] if version else []
    result = collforge("fetch", *flags, "--archs=9.0", "--package=none", "--json", status=None)
    if result.returncode == 1:
        pytest.skip(result.stderr.strip().splitlines()[-1])
    return Path(json.loads(result.stdout)["toolkits"][0]["nvcc"])


def copy_source(folder):
    """The sources as a fresh clone has them, without git."""
    local = shutil.ignore_patterns(".*", "build", "dist")
    shutil.copytree(
        SOURCE, folder, ignore=lambda at, names: local(at, names) if Path(at) == SOURCE else []
    )
    return folder


def shrink_kernels(source, but=None):
    """Gives the built-in ops of a copy of the sources one tiny kernel each."""
    for op in set(OPS) - {but}:
        write(source / "ops" / op / "kernels.cu", KERNEL.replace("VALUE", "1"))
        with (source / "ops" / op / "op.ini").open("a") as ini:
            ini.write(f"cuda_flags = {NO_HEADERS}\n")
    return source


def dynamic(path, tag):
    """The values of one kind of entry in an ELF file's dynamic section."""
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", path).stdout)


def find_cuobjdump():
    """From NVIDIA's wheel in ci/requirements.txt, the toolkit, or PATH."""
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")
    folders = [*wheels, toolkit().parent, os.environ["PATH"]]
    found = shutil.which("cuobjdump", path=":".join(map(str, folders)))
    return found or pytest.skip("cuobjdump is not installed")


def cuda_major():
    return re.search(r"release (\d+)", run(toolkit(), "--version").stdout)[1]


def has_namespaces():
    return not run("unshare", "--map-root-user", "--mount", "--net", "true", status=None).returncode


def need_namespaces():
    if not has_namespaces():
        pytest.skip("this user cannot create namespaces")


def hiding_verbs_headers():
    """The start of a command that runs where the system has no verbs header."""
    hide = """
        for folder in /usr/include/infiniband /usr/local/include/infiniband; do
            [ ! -d $folder ] || mount -t tmpfs none $folder || exit
        done
        exec "$@"
    """
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]


def verbs_references(path):
    """The names of rdma-core's library and functions that a file holds."""
    found = re.findall(rb"libibverbs[\w.]*|ibv_\w+", path.read_bytes())
    return {name.decode() for name in found}
