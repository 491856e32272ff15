"""The matrix's packages, and bare systems to install them into."""

import fcntl
import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from harness import SOURCE, need_namespaces, run, write

DIST = Path(os.environ.get("CF_TEST_DIST", "no dist"))
CPU = platform.machine()
VERSION = (SOURCE / "VERSION").read_text().strip()
LAUNCHING = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


def tool(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def packages(pattern, dist=DIST):
    return sorted(dist.glob(pattern)) or pytest.skip(f"the matrix has no {pattern}")


def variants(at_least=1):
    """This CPU's, from the least to the most preferred as the default."""
    names = [
        re.search(r"cu\d+-\w+", path.name)[0] for path in packages(f"collforge-cu*-{CPU}.tar.gz")
    ]
    if len(names) < at_least:
        pytest.skip(f"the matrix has fewer than {at_least} variants")
    return sorted(names, key=lambda name: (name.split("-")[0], name.endswith("-ib")))


def unpack(tarball, folder):
    """Fails on a file that is there already."""
    run("tar", "--keep-old-files", "-xf", tarball, "-C", folder)


def cached(name, fill):
    """A folder of the cache, which `fill(folder)` makes from this machine's apt mirror once."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("COLLFORGE_CACHE") or f"{home}/collforge")
    folder, draft = cache / name, cache / f"{name}.draft"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            if os.environ.get("COLLFORGE_OFFLINE", "").lower() not in (
                "",
                "0",
                "false",
                "no",
                "off",
            ):
                pytest.skip(f"COLLFORGE_OFFLINE is set, and the cache has no {name}")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder


def suite():
    found = re.search(r"^VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text(), re.M)
    return found[1] if found else pytest.skip("this is not a release of Debian or Ubuntu")


def debootstrap(folder):
    sources = run(tool("apt-get"), "indextargets", "--format", "$(ORIGIN) $(CODENAME) $(REPO_URI)")
    mirror = re.search(rf"^(?:Debian|Ubuntu) {suite()} (\S+)", sources.stdout, re.M)
    if not mirror:
        pytest.skip(f"apt has no list for {suite()}: run apt-get update")
    # The namespace takes with it whatever a debootstrap that is cut short has mounted.
    command = [tool("debootstrap"), "--variant=minbase", suite(), folder, mirror[1]]
    run("unshare", "--mount", *command, timeout=800)
    for bulk in ["var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*", "usr/share/locale/*/*/*"]:
        for path in folder.glob(bulk):
            path.unlink()


class System:
    """A copy of a minimal Debian with no CUDA, compiler or network."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            pytest.skip("a chroot needs root")
        need_namespaces()
        self.folder, self.root = folder, folder / "root"
        base = cached(f"minbase-{suite()}-{CPU}", debootstrap)
        self.root.mkdir()
        # Nothing writes into a file of /usr, so links will do.
        link = ["--link"] if base.stat().st_dev == folder.stat().st_dev else []
        run("cp", "-a", *link, base / "usr", self.root)
        run("cp", "-a", *(path for path in base.iterdir() if path.name != "usr"), self.root)

    def run(self, *command, **options):
        enter = 'ip link set lo up && mount -t proc proc "$1/proc" && exec chroot "$@"'
        walls = ["unshare", "--mount", "--net", "sh", "-c", enter, "sh", self.root]
        return run(*walls, "/usr/bin/env", "-i", *command, **options)

    def admin(self, *command, **options):
        return self.run("PATH=/usr/sbin:/usr/bin:/sbin:/bin", *command, **options)

    def bring(self, files):
        return [f"/tmp/{Path(shutil.copy(file, self.root / 'tmp')).name}" for file in files]

    def default(self):
        return self.admin("readlink", "-f", "/opt/collforge/default").stdout.strip().split("/")[-1]

    def contents(self):
        """Every path but the package managers' own records."""
        own = r"/(tmp|var/(log|cache|lib/(apt|rpm)))(/|$)|/var/lib/dpkg/(?!alternatives|info)"
        paths = run("find", self.root, "-printf", "/%P\\n").stdout.splitlines()
        return {path for path in paths if not re.match(own, path)}

    def seen(self):
        """The start of a command that has this machine's tools, and this system's Collforge."""
        script = """
            for entry in /opt/*/; do
                [ -d "$entry" ] && [ "$entry" != /opt/collforge/ ] || continue
                mkdir -p "$1$entry" && mount --rbind "$entry" "$1$entry" || exit
            done
            mount --rbind "$1/opt" /opt && mount --bind "$2" /etc/alternatives || exit
            shift 2 && exec "$@"
        """
        links = self.folder / "alternatives"
        run("cp", "-aT", "/etc/alternatives", links)
        run("cp", "-a", *self.root.glob("etc/alternatives/*collforge*"), links)
        return ["unshare", "--mount", "sh", "-c", script, "sh", self.root, links]


class Debs(System):
    def files(self, name, dist=DIST):
        return packages(f"{name}_{'amd64' if CPU == 'x86_64' else 'arm64'}.deb", dist)

    def install(self, *files, **options):
        flags = [
            "-y",
            "--no-install-recommends",
            "-oDpkg::Use-Pty=0",
            "-oDpkg::Options::=--force-unsafe-io",
        ]
        return self.admin("apt-get", "install", *flags, *self.bring(files), **options)

    def remove(self, *names, **options):
        return self.admin("dpkg", "--remove", *names, **options)

    def versions(self):
        form = "${db:Status-Abbrev}${Package} ${Version}\\n"
        lines = self.admin("dpkg-query", "--show", "--showformat", form).stdout.splitlines()
        return dict(line.split()[1:] for line in lines if "collforge" in line)


class Rpms(System):
    """This machine's rpm, which runs the scriptlets inside the system."""

    def __init__(self, folder):
        super().__init__(folder)
        self.rpm = [tool("rpm"), f"--root={self.root}", "--dbpath=/var/lib/rpm"]
        self.describe_base()

    def describe_base(self):
        """Tells rpm of the system's C library and shell, so that it can check dependencies."""
        names = ["libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "ld-*"]
        libraries = [path for name in names for path in self.root.glob(f"usr/lib/*-gnu/{name}")]
        elfdeps = run("rpm", "--eval", "%{_rpmconfigdir}/elfdeps").stdout.strip()
        found = run(tool(elfdeps), "--provides", *libraries).stdout.split()
        provides = "".join(f"Provides: {name}\n" for name in [*found, "rtld(GNU_HASH)", "/bin/sh"])
        spec = f"Name: base\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\n{provides}"
        spec += "%description\n%files\n"
        places = [f"--define=_{name} {self.folder}" for name in ["topdir", "tmppath", "dbpath"]]
        run(tool("rpmbuild"), "-bb", *places, write(self.folder / "base.spec", spec))
        self.install(*self.folder.glob("RPMS/*/base-*.rpm"))

    def files(self, name, dist=DIST):
        return packages(f"{name}.{CPU}.rpm", dist)

    def change(self, *words, **options):
        """A scriptlet that fails is only a warning to rpm."""
        result = run(*self.rpm, *words, **options)
        assert "scriptlet" not in result.stderr, result.stderr
        return result

    def install(self, *files, **options):
        return self.change("--upgrade", *files, **options)

    def remove(self, *names, **options):
        return self.change("--erase", *names, **options)

    def versions(self):
        query = ["--query", "--all", "collforge*", "--qf", "%{name} %{version}-%{release}\\n"]
        return dict(line.split() for line in run(*self.rpm, *query).stdout.splitlines())
