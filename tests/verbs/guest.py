"""A QEMU guest with Soft-RoCE, which sees this machine's files read-only and has no network."""

import fcntl
import os
import platform
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import run, write

MODULES = [
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "crc32_generic",
    "dummy",
    "veth",
    "ib_uverbs",
    "rdma_rxe",
]
TOOLS = [
    "qemu-system-x86_64",
    "busybox",
    "cpio",
    "depmod",
    "modprobe",
    "rdma",
    "ip",
    "setpriv",
    "unshare",
]
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
LO_BYTES = "/sys/class/net/lo/statistics/tx_bytes"

INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
share="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
/busybox mount $share,ro,cache=loose root /host
/busybox mount $share work /host{work}
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir /host/dev/shm
/busybox mount -t tmpfs shm /host/dev/shm
/busybox chroot /host /bin/sh {work}/job
/busybox poweroff -f
"""

# Each case leaves its output, its status, and the kernel's counters from before and after it.
JOB = """
export PATH={path} COLLFORGE_IFNAME=lo COLLFORGE_TIMEOUT=120
cd {work}
counters() {{
    for file in /sys/class/infiniband/*/ports/1/hw_counters/rcvd_pkts {lo_bytes} /proc/uptime; do
        [ -e $file ] && read -r count rest <$file && echo $file:$count
    done
}}
run_case() {{
    counters >$1.before
    timeout 300 sh -ec "$2" >$1.out 2>$1.err
    echo $? >$1.status
    counters >$1.after
}}
"""


def tool(name):
    return shutil.which(name, path=PATH)


def cache_folder():
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("COLLFORGE_CACHE") or Path(home) / "collforge")


def download_kernel(folder, *options):
    depends = run("apt-cache", *options, "depends", "linux-image-amd64", status=None).stdout
    for name in re.findall(r"Depends: (linux-image-\S+)", depends)[:1]:
        run("apt-get", *options, "download", name, cwd=folder, status=None)
    return next(folder.glob("*.deb"), None)


def fetch_kernel(folder, scratch):
    """Keeps the kernel and its modules, numbered in the order to load them. Installs nothing."""
    if os.environ.get("COLLFORGE_OFFLINE", "").lower() not in ("", "0", "false", "no", "off"):
        pytest.skip("COLLFORGE_OFFLINE is set, and the guest's kernel is not in the cache")
    if not tool("apt-get"):
        pytest.skip("the guest's kernel is a Debian package, and there is no apt-get")
    package = download_kernel(scratch)
    if not package:
        # The system's package lists may be stale or gone, and are not ours to change.
        (scratch / "lists/partial").mkdir(parents=True)
        private = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        run("apt-get", *private, "update", status=None)
        package = download_kernel(scratch, *private)
    if not package:
        pytest.skip("apt-get cannot download Debian's linux-image-amd64 for the guest")
    tree = scratch / "tree"
    run("dpkg-deb", "--extract", package, tree)
    if not (tree / "lib").exists():
        (tree / "lib").symlink_to("usr/lib")
    version = next((tree / "lib/modules").iterdir()).name
    run(tool("depmod"), "--basedir", tree, version)
    needed = run(tool("modprobe"), "-d", tree, "-S", version, "--show-depends", "-a", *MODULES)
    (scratch / "kept/modules").mkdir(parents=True)
    for order, path in enumerate(dict.fromkeys(re.findall(r"insmod (.*\.ko\S*)", needed.stdout))):
        shutil.copy(path, scratch / f"kept/modules/{order:02}-{Path(path).name}")
    shutil.copy(tree / f"boot/vmlinuz-{version}", scratch / "kept/vmlinuz")
    (scratch / "kept").rename(folder)


def kernel():
    """The folder with the kernel. Skips the test if no guest can be booted here."""
    check_tools()
    folder = cache_folder() / "guest-kernel-1"  # a new number for a new list of modules
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                fetch_kernel(folder, Path(scratch))
    return folder


def check_tools():
    if platform.machine() != "x86_64":
        pytest.skip("the guest runs this machine's programs, which must be for x86_64")
    missing = [name for name in TOOLS if not tool(name)]
    if missing:
        pytest.skip(f"the guest needs {', '.join(missing)}")
    if "NEEDED" in run("readelf", "--dynamic", tool("busybox")).stdout:
        pytest.skip("the guest needs a static busybox (busybox-static)")
    if not Path("/etc/libibverbs.d/rxe.driver").exists():
        pytest.skip("the guest needs rdma-core's Soft-RoCE provider (ibverbs-providers)")


def make_initramfs(work, modules):
    tree = work / "initramfs"
    shutil.copytree(modules, tree / "modules")
    shutil.copy(tool("busybox"), tree / "busybox")
    (tree / "host").mkdir()
    write(tree / "init", INIT.format(work=shlex.quote(str(work)))).chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs.cpio", cwd=tree)
    return work / "initramfs.cpio"


@dataclass
class Case:
    status: int
    out: str
    err: str
    packets: dict  # that each adapter received meanwhile
    tcp_bytes: int  # all that the loopback interface carried meanwhile

    def expect(self, status=0):
        assert self.status == status, self.out + self.err
        return self


def read_case(work, name):
    def read(suffix):
        return (work / f"{name}.{suffix}").read_text(errors="replace")

    if not (work / f"{name}.after").exists():
        return Case(-1, "", "the guest ended early:\n" + (work / "console").read_text(), {}, 0)
    before, after = (dict(re.findall(r"(.*):(\d+)", read(when))) for when in ("before", "after"))
    grown = {path: int(count) - int(before.get(path, 0)) for path, count in after.items()}
    packets = {path.split("/")[4]: count for path, count in grown.items() if "rcvd_pkts" in path}
    return Case(int(read("status")), read("out"), read("err"), packets, grown[LO_BYTES])


def run_in_guest(work, cases):
    """Boots once, and runs the shell commands of `cases` in order. Returns a Case for each name."""
    folder = kernel()
    job = JOB.format(path=shlex.quote(PATH), work=shlex.quote(str(work)), lo_bytes=LO_BYTES)
    lines = [f"run_case {name} {shlex.quote(command)}" for name, command in cases.items()]
    write(work / "job", job + "\n".join(lines))
    share = "local,security_model=none,multidevs=remap"
    run(
        *(tool("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "1024"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{work}/console", "-kernel", folder / "vmlinuz"),
        *("-initrd", make_initramfs(work, folder / "modules")),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"),
        *("-virtfs", f"{share},path=/,mount_tag=root,readonly=on"),
        *("-virtfs", f"{share},path={work},mount_tag=work"),
        timeout=1000,
    )
    return {name: read_case(work, name) for name in cases}
