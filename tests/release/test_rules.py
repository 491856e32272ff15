"""Each rule of the release check, broken in a package of the matrix that is then packed again."""

import json
import os
import platform
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import SOURCE, collforge, collforge_json, files_in, run, write

DIST = Path(os.environ["CF_TEST_DIST"])
VERSION = (SOURCE / "VERSION").read_text().strip()
CPU = platform.machine()
OTHER_CPU = {"x86_64": "aarch64", "aarch64": "x86_64"}[CPU]
DEB_CPUS = {"x86_64": "amd64", "aarch64": "arm64"}
LIBRARY = "lib/libcollforge.so.1"
BENCH = "bin/collforge-bench"
MAIN = "int main(void) { return 0; }\n"
# rpmbuild is told all, and finds out nothing by itself.
SPEC = """
%define __os_install_post %{{nil}}
%define _build_id_links none
%define _binary_payload w1.gzdio
Name: {name}
Version: {version}
Release: 1
Summary: Packed again
License: Apache-2.0
AutoReqProv: no
{fields}
%description
%install
cp -a {root}/. %{{buildroot}}
%files
/opt/collforge
"""


def original(kind, variant, cpu):
    name = f"collforge-{variant}"
    pattern = {
        "tgz": f"{name}-{VERSION}-{cpu}.tar.gz",
        "deb": f"{name}_*_{DEB_CPUS[cpu]}.deb",
        "rpm": f"{name}-{VERSION}-*.{cpu}.rpm",
        "wheel": f"{name.replace('-', '_')}-*_{cpu}.whl",
    }[kind]
    return next(DIST.glob(pattern), None) or pytest.skip(f"the matrix has no {pattern}")


class Package:
    """One of the matrix, unpacked. `tree` is the variant's folder in it."""

    def __init__(self, folder, kind="tgz", variant="cu13-noib", cpu=CPU):
        source = original(kind, variant, cpu)
        self.kind, self.variant, self.cpu = kind, variant, cpu
        self.folder = folder / f"{kind}-{variant}-{cpu}"
        self.path = self.folder / source.name
        self.root = self.folder / "root"
        self.root.mkdir(parents=True)
        if kind == "deb":
            run("dpkg-deb", "--raw-extract", source, self.root)
            self.fields = (self.root / "DEBIAN/control").read_text().rstrip() + "\n"
        else:
            run("cmake", "-E", "tar", "xf", source, cwd=self.root)
        if kind == "rpm":
            versions = re.findall(r".*GLIBC_.*", run("rpm", "-qp", "--requires", source).stdout)
            self.fields = "".join(f"Requires: {version}\n" for version in versions)
            recommends = run("rpm", "-qp", "--recommends", source).stdout
            self.fields += f"Recommends: {recommends}" if recommends else ""
        [library] = self.root.rglob("libcollforge.so.1")
        self.tree = library.parents[1]

    def pack(self):
        if self.kind == "tgz":
            with tarfile.open(self.path, "w:gz", compresslevel=1) as tar:
                for top in self.root.iterdir():
                    tar.add(top, top.name)
        elif self.kind == "wheel":
            with zipfile.ZipFile(self.path, "w") as wheel:
                for name in files_in(self.root):
                    wheel.write(self.root / name, name)
        elif self.kind == "deb":
            write(self.root / "DEBIAN/control", self.fields)
            run("dpkg-deb", "-Zgzip", "-z1", "--build", self.root, self.path)
        else:
            facts = {"version": VERSION, "fields": self.fields, "root": self.root}
            text = SPEC.format(name=f"collforge-{self.variant}", **facts)
            spec = write(self.folder / "spec", text)
            run("rpmbuild", "-bb", "--target", self.cpu, f"-D_topdir {self.folder}", spec)
            next(self.folder.glob("RPMS/*/*.rpm")).rename(self.path)
        return self.path

    def set_field(self, field, value):
        """Replaces the field, or with None removes it."""
        self.fields = re.sub(rf"(?m)^{field}:.*\n", "", self.fields)
        self.fields += f"{field}: {value}\n" if value else ""

    def add_to_field(self, field, value):
        old = re.findall(rf"(?m)^{field}: (.*)", self.fields)
        self.set_field(field, ", ".join([*old, value]))


def compile_c(output, text, *flags):
    source = write(output.parent / "source.c", text)
    output.unlink(missing_ok=True)
    run("cc", "-fPIC", source, "-Wl,--no-as-needed", *flags, "-o", output)
    source.unlink()
    return output


def stand_in(folder, soname, function="function"):
    return compile_c(folder / soname, f"void {function}(void) {{}}", "-shared", f"-Wl,-h,{soname}")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_broken(package, rule, file, *words, flags=()):
    """The package fails by that rule, on a line that names it, the file and a way out."""
    path = package.pack() if isinstance(package, Package) else package
    lines = collforge("check", path, *flags, status=1).stderr.splitlines()
    where = re.escape(str(path)) + (rf": \S*{re.escape(file)}" if file else "")
    found = [line for line in lines if re.match(rf"{where}: \[{rule}\] .+: \w+ .+", line)]
    assert any(all(word in line for word in words) for line in found), "\n".join(lines)


@pytest.fixture
def tarball(tmp_path):
    return Package(tmp_path)


def test_the_whole_matrix_passes():
    result = collforge_json("check", DIST, "--build-dir", DIST.parent / "build")
    packages = [name for name in files_in(DIST) if re.search(r"\.(whl|rpm|deb|gz)$", name)]
    assert packages and [Path(path).name for path in result["checked"]] == packages
    assert result["findings"] == []


@pytest.mark.parametrize("kind", ["wheel", "rpm", "deb", "tgz"])
def test_packing_again_breaks_nothing_by_itself(tmp_path, kind):
    result = collforge("check", Package(tmp_path, kind, "cu13-ib").pack())
    assert (result.stdout, result.stderr) == ("1 checked, and no rule is broken\n", "")


def test_code_for_other_targets(tmp_path):
    package = Package(tmp_path, "wheel")
    shutil.copy(Package(tmp_path, variant="cu12-noib").tree / LIBRARY, package.tree / LIBRARY)
    assert_broken(package, "targets", LIBRARY, '"sm_70 sm_90" of gather', 'says "sm_90"')


def test_a_planned_target_with_no_code(tarball):
    edit(tarball.tree / "share/collforge/manifest.json", '"sm_90"', '"sm_90", "compute_90"')
    assert_broken(tarball, "targets", LIBRARY, 'says "sm_90 compute_90"')


def test_no_code_at_all(tarball):
    (tarball.tree / LIBRARY).unlink()
    assert_broken(tarball, "targets", None, 'holds "" of allreduce')


def test_no_manifest(tarball):
    (tarball.tree / "share/collforge/manifest.json").unlink()
    assert_broken(tarball, "targets", None, "manifest.json")


def test_a_program_for_another_cpu(tmp_path, tarball):
    shutil.copy(Package(tmp_path, cpu=OTHER_CPU).tree / BENCH, tarball.tree / BENCH)
    assert_broken(tarball, "cpu", BENCH, f"code for {OTHER_CPU}", f"says {CPU}")


@pytest.mark.parametrize(
    ("kind", "label"),
    [("wheel", "Tag"), ("rpm", "Arch"), ("deb", "Architecture"), ("tgz", "top folder")],
)
def test_a_name_for_another_cpu(tmp_path, kind, label):
    path = original(kind, "cu13-noib", CPU)
    name = path.name.replace(CPU, OTHER_CPU).replace(DEB_CPUS[CPU], DEB_CPUS[OTHER_CPU])
    renamed = Path(shutil.copy(path, tmp_path / name))
    assert_broken(renamed, "cpu", None, f"name says {OTHER_CPU}", label)
    assert_broken(renamed, "cpu", LIBRARY, f"code for {CPU}")


def test_compiled_code_in_the_source_tarball(tmp_path):
    path = tmp_path / f"collforge-{VERSION}.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        tar.add(compile_c(tmp_path / "a.out", MAIN), f"collforge-{VERSION}/ops/a.out")
    assert_broken(path, "cpu", "ops/a.out", "among the sources")


@pytest.mark.parametrize("kind", ["wheel", "rpm", "deb"])
def test_a_program_for_a_newer_glibc(tmp_path, kind):
    package = Package(tmp_path, kind)
    script = write(tmp_path / "map", "GLIBC_2.99 { global: late; };")
    flags = ["-shared", "-Wl,-h,libm.so.6", f"-Wl,--version-script={script}"]
    libm = compile_c(tmp_path / "libm.so.6", "int late;", *flags)
    compile_c(package.tree / BENCH, "extern int late; int main(void) { return late; }", libm)
    assert_broken(package, "glibc", BENCH, "needs glibc 2.99")


def test_a_wheel_with_a_tag_of_the_older_kind(tmp_path):
    wheel = original("wheel", "cu13-noib", CPU)
    renamed = tmp_path / re.sub(r"manylinux_2_\d+", "manylinux2010", wheel.name)
    assert_broken(shutil.copy(wheel, renamed), "glibc", LIBRARY, "says 2.12")


@pytest.mark.parametrize(("kind", "field"), [("rpm", "Requires"), ("deb", "Depends")])
def test_no_glibc_label(tmp_path, kind, field):
    package = Package(tmp_path, kind)
    package.set_field(field, None)
    assert_broken(package, "glibc", LIBRARY, "requires no version")


FOREIGN = [
    ("driver", "libcuda.so.1", "cuInit"),
    ("driver", "libnvidia-ml.so.1", "nvmlInit"),
    ("rdma-core", "libibverbs.so.1", "ibv_open_device"),
    ("rdma-core", "librdmacm.so.1", "rdma_listen"),
]


@pytest.mark.parametrize(("rule", "soname", "function"), FOREIGN)
def test_linking_bundling_or_calling_what_is_the_nodes(tmp_path, tarball, rule, soname, function):
    library = stand_in(tmp_path, soname, function)
    compile_c(tarball.tree / BENCH, MAIN, library)
    shutil.copy(library, tarball.tree / "lib/renamed")
    write(tarball.tree / "lib" / soname.replace(".so", "-1a2b3c4d.so"), "by its name alone")
    caller = f"void {function}(void); void call(void) {{ {function}(); }}"
    compile_c(tarball.tree / "lib/caller.so", caller, "-shared")
    path = tarball.pack()
    assert_broken(path, rule, BENCH, f"links {soname}", "dlopen")
    assert_broken(path, rule, "lib/renamed", "is a library of")
    assert_broken(path, rule, "-1a2b3c4d.so.1", "is a library of")
    assert_broken(path, rule, "lib/caller.so", f"needs the symbol {function}")


def test_libibverbs_linked_statically_and_stripped(tarball):
    archive = Path(run("cc", "-print-file-name=libibverbs.a").stdout.strip())
    if not archive.is_absolute():
        pytest.skip("libibverbs.a is not installed")
    text = "int ibv_get_device_list(int *); int main(void) { return ibv_get_device_list(0); }"
    compile_c(tarball.tree / BENCH, text, archive, "-s", "-Wl,--unresolved-symbols=ignore-all")
    assert_broken(tarball, "rdma-core", BENCH, "a copy of libibverbs")


@pytest.mark.parametrize(
    ("rule", "kind", "variant", "field", "name"),
    [
        ("driver", "deb", "cu13-ib", "Depends", "libcuda1"),
        ("driver", "deb", "cu13-ib", "Recommends", "nvidia-driver-580"),
        ("driver", "rpm", "cu13-ib", "Requires", "libcuda.so.1()(64bit)"),
        ("driver", "rpm", "cu13-ib", "Suggests", "cuda-drivers"),
        ("rdma-core", "deb", "cu13-ib", "Depends", "libibverbs1"),
        ("rdma-core", "deb", "cu13-noib", "Recommends", "ibverbs-providers"),
        ("rdma-core", "rpm", "cu13-ib", "Requires", "rdma-core"),
        ("rdma-core", "rpm", "cu13-noib", "Recommends", "libibverbs"),
    ],
)
def test_asking_for_what_is_the_nodes(tmp_path, rule, kind, variant, field, name):
    package = Package(tmp_path, kind, variant)
    package.add_to_field(field, name)
    assert_broken(package, rule, None, f"{field} names {name}")


def test_a_wheel_that_requires_the_driver(tmp_path):
    package = Package(tmp_path, "wheel")
    [metadata] = package.root.glob("*.dist-info/METADATA")
    edit(metadata, "Requires-Python", "Requires-Dist: nvidia-ml-py>=12\nRequires-Python")
    assert_broken(package, "driver", None, "Requires-Dist names nvidia-ml-py")


@pytest.mark.parametrize("kind", ["rpm", "deb"])
def test_an_ib_package_that_recommends_nothing(tmp_path, kind):
    package = Package(tmp_path, kind, "cu13-ib")
    package.set_field("Recommends", None)
    assert_broken(package, "rdma-core", None, "does not recommend libibverbs")


def test_folders_of_the_build_machine(tmp_path, tarball):
    build, toolkit = tmp_path / "a build", tmp_path / "toolkit"
    write(build / "CMakeCache.txt", f"COLLFORGE_CUDA:STRING={toolkit}/bin/nvcc\n")
    compile_c(tarball.tree / BENCH, f'const char *file = "{SOURCE}/tools/main.c";\n{MAIN}')
    write(tarball.tree / "lib/pkgconfig/collforge.pc", f"Cflags: -I{toolkit}/include\n")
    (tarball.tree / "lib/link").symlink_to(build / "lib")
    path, flags = tarball.pack(), ["--build-dir", build]
    assert_broken(path, "build-paths", BENCH, f"{SOURCE}/tools/main.c", "source folder")
    assert_broken(path, "build-paths", ".pc", f"{toolkit}/include", "toolkit", flags=flags)
    assert_broken(path, "build-paths", "lib/link", "the build folder", flags=flags)


def test_the_cache_in_a_script_of_the_package(tmp_path):
    package = Package(tmp_path, "deb")
    edit(package.root / "DEBIAN/postinst", "set -e", f"PATH={tmp_path}/cache/bin")
    result = collforge(
        "check", package.pack(), env={"COLLFORGE_CACHE": tmp_path / "cache"}, status=1
    )
    assert f"[build-paths] its metadata names {tmp_path}/cache/bin, in the cache" in result.stderr


def test_a_path_that_only_looks_like_the_build_folder(tarball):
    write(tarball.tree / "notes", f"/tmp /tmp/not-there ${{prefix}}{SOURCE} lib{SOURCE} {SOURCE}2")
    collforge("check", tarball.pack(), "--build-dir=/tmp")


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_an_rpath_out_of_the_package(tarball, tags):
    compile_c(tarball.tree / BENCH, MAIN, f"-Wl,{tags},-rpath,$ORIGIN/../lib:/home/someone/lib")
    assert_broken(tarball, "build-paths", BENCH, "RPATH names /home/someone/lib")


def test_an_internal_name_exported(tarball):
    text = "void cf_version(void) {} void cf_allreduce(void) {} void cf_error_set(void) {}"
    compile_c(tarball.tree / LIBRARY, text, "-shared")
    assert_broken(tarball, "exports", LIBRARY, "exports cf_error_set, which")


def test_an_adapter_that_exports_its_internals(tarball):
    adapter = "lib/libcollforge-nccl.so"
    text = "void ncclSend(void) {} void cf_nccl_launch(void) {}"
    compile_c(tarball.tree / adapter, text, "-shared")
    assert_broken(tarball, "exports", adapter, "exports cf_nccl_launch, which")


def test_a_library_that_no_map_describes(tarball):
    stand_in(tarball.tree / "lib", "libhelper.so.1", "help")
    assert_broken(tarball, "exports", "libhelper.so.1", "exports help")


@pytest.mark.parametrize("kind", ["wheel", "rpm", "deb", "tgz"])
def test_a_file_in_two_variants(tmp_path, kind):
    packages = [Package(tmp_path, kind, variant) for variant in ["cu13-ib", "cu13-noib"]]
    for package in packages:
        (package.tree.parent / "README").write_text("the same in both")
    first, second = (package.pack() for package in packages)
    result = collforge("check", first, second, "--json", status=1)
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["package"], finding["rule"]) == (str(second), "shared-files")
    assert finding["file"].endswith("README") and first.name in finding["message"]


def test_an_installed_tree(tarball):
    collforge("check", tarball.tree)
    stand_in(tarball.tree / "lib", "libcuda.so.1")
    assert_broken(tarball.tree, "driver", "lib/libcuda.so.1")


def test_a_large_wheel_gets_a_note(tmp_path):
    package = Package(tmp_path, "wheel")
    (package.tree / "ballast").write_bytes(bytes(10_000_000))
    assert "is meant to stay under 10" in collforge("check", package.pack()).stderr


@pytest.mark.parametrize("kind", ["wheel", "rpm", "deb", "tgz"])
def test_what_cannot_be_checked_does_not_pass(tmp_path, kind):
    path = original(kind, "cu13-noib", CPU)
    data = path.read_bytes()
    (tmp_path / path.name).write_bytes(data[: len(data) // 2])
    assert "damaged" in collforge("check", tmp_path, status=2).stderr
    renamed = shutil.copy(path, tmp_path / "download")
    assert "is not named as" in collforge("check", renamed, status=2).stderr


def test_an_empty_folder_does_not_pass(tmp_path):
    assert "holds no packages" in collforge("check", tmp_path, status=2).stderr
    assert "No such file" in collforge("check", tmp_path / "typo.deb", status=2).stderr
