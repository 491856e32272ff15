"""Made-up nodes: stand-in drivers at the real paths, in a mount namespace."""

import functools
import json
import os
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, need_namespaces, run, script, write
from launch.jobs import tool

BUILD = Path(os.environ["CF_TEST_BUILD"])
DOCTOR, BENCH = BUILD / "bin/collforge-doctor", BUILD / "bin/collforge-bench"
PROGRAM = BUILD / "tests/doctor/doctor_program"
VARIANT = json.loads(next(BUILD.glob("packaging/*/manifest.json")).read_text())["variant"]
MAJOR = int(VARIANT[2:4])
NEEDED = {12: 525, 13: 580}[MAJOR]
OLD, COMPAT, NEW = f"{NEEDED - 10}.86.15", f"{NEEDED}.95.05", f"{NEEDED}.178.04"
SYSTEM_FOLDER, COMPAT_FOLDER = "/usr/local/system", "/usr/local/cuda/compat"
# Of the kernels the stand-in imitates only the relay, which this sends all calls through.
RELAYED = {"COLLFORGE_PEER_ACCESS": "off"}
COMPANIONS = {"libnvidia-ptxjitcompiler.so": 1, "libnvidia-nvvm.so": 4}


def files_of(folder, version):
    """What a process that runs on that driver has mapped."""
    return sorted(f"{folder}/{stem}.{version}" for stem in ["libcuda.so", *COMPANIONS])


@functools.cache
def compiled(scratch, soname, *flags):
    output = scratch / f"{len(list(scratch.iterdir()))}.so"
    fake = BUILD / "tests/runtime"
    driver = [Path(__file__).with_name("libcuda.c"), f"-L{fake}", "-lcf_fake_cuda", "-ldl"]
    inputs = [*driver, f"-Wl,-rpath,{fake}"] if soname == "libcuda.so.1" else ["-xc", "/dev/null"]
    includes = [f"-I{SOURCE / folder}" for folder in (".", "runtime/include", "base/include")]
    run("cc", "-shared", "-fPIC", *includes, f"-Wl,-soname,{soname}", *flags, *inputs, "-o", output)
    return output


class Node:
    def __init__(self, root, scratch):
        need_namespaces()
        if any(Path("/usr").glob("lib*/libcuda.so.1")) or any(
            Path("/usr/lib").glob("*-gnu/libcuda.so.1")
        ):
            pytest.skip("a real driver lies in the loader's own folders, where it cannot be hidden")
        self.root, self.scratch = root, scratch
        for folder in "sys", "proc/driver", "usr/local":
            (root / folder).mkdir(parents=True)
        self.cache()
        mounts = [
            f"[ ! -e /{path} ] || mount --bind '{root}/{path}' /{path} || exit"
            for path in ("sys", "proc/driver", "usr/local", "etc/ld.so.cache")
        ]
        inside = script(root / "inside", "\n".join([*mounts, 'exec "$@"']))
        self.enter = ["unshare", "--map-current-user", "--keep-caps", "--mount", inside]

    def path(self, path):
        return self.root / path.lstrip("/")

    def kernel(self, version):
        write(self.path("/sys/module/nvidia/version"), f"{version}\n")
        return self.pci_gpu()

    def pci_gpu(self, address="0000:1a:00.0"):
        alias = "pci:v000010DEd00002330sv000010DEsd000016C1bc03sc02i00\n"
        write(self.path(f"/sys/bus/pci/devices/{address}/modalias"), alias)
        return self

    def driver(self, folder, version, branches=None):
        cuda = MAJOR * 1000 + 90 - 1000 * (int(version.split(".")[0]) < NEEDED)
        flags = [f"-DCUDA={cuda}", *([f'-DBRANCHES="{branches}"'] if branches else [])]
        self.path(folder).mkdir(parents=True, exist_ok=True)
        for stem, number in {"libcuda.so": 1, **COMPANIONS}.items():
            made = compiled(self.scratch, f"{stem}.{number}", *flags * (stem == "libcuda.so"))
            shutil.copy(made, self.path(f"{folder}/{stem}.{version}"))
            self.path(f"{folder}/{stem}.{number}").symlink_to(f"{stem}.{version}")
        self.path(f"{folder}/libcuda.so").symlink_to("libcuda.so.1")
        return self

    def stub(self):
        folder = "/usr/local/cuda/lib64/stubs"
        self.path(folder).mkdir(parents=True)
        shutil.copy(compiled(self.scratch, "libcuda.so.1"), self.path(f"{folder}/libcuda.so"))
        self.path(f"{folder}/libcuda.so.1").symlink_to("libcuda.so")
        return folder

    def cache(self, *folders, form="new"):
        """By the real ldconfig, which sees the node's folders and no others."""
        write(self.path("/etc/ld.so.conf"), "\n".join(folders))
        ldconfig = [tool("ldconfig"), "-X", "-c", form, "-r", self.root]
        run("unshare", "--map-root-user", *ldconfig)
        return self

    def system(self, version):
        return self.kernel(version).driver(SYSTEM_FOLDER, version).cache(SYSTEM_FOLDER)

    def compat(self, version=COMPAT, branches=f"470, {NEEDED - 10},{NEEDED}", folder=COMPAT_FOLDER):
        return self.driver(folder, version, branches)

    def run(self, *command, status=0, **variables):
        """With no variables but those given."""
        variables = {"COLLFORGE_IFNAME": "lo", **RELAYED, **variables}
        given = [f"{name}={value}" for name, value in variables.items()]
        return run(*self.enter, "env", "-i", *given, *command, status=status, timeout=120)

    def report(self, doctor=DOCTOR, **options):
        report = json.loads(self.run(doctor, "--json", **options).stdout)
        assert report["ok"] == (not report["problems"]) == (options.get("status", 0) == 0)
        return report

    def fit(self, doctor=DOCTOR, **variables):
        [line] = self.run(doctor, "--fit", **variables).stdout.splitlines()
        score, reason = line.split(" ", 1)
        return int(score), reason


def said(output, word):
    """The rest of each line that starts with that word."""
    lines = (line.split(None, 1) for line in output.splitlines())
    return sorted(line[1] for line in lines if line and line[0] == word)
