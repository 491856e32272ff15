"""Anyone's op, by `collforge build --ops` and by CMake, on a runtime that plain CMake built."""

import json
import os
import shutil
import zipfile

import pytest
from harness import (
    QUICK,
    SOURCE,
    collforge,
    compile_steps,
    copy_source,
    cuda_major,
    dynamic,
    fatbin_targets,
    files_in,
    has_namespaces,
    hiding_verbs_headers,
    need_namespaces,
    run,
    shrink_kernels,
    toolkit,
    verbs_references,
    write,
)

EXAMPLE = SOURCE / "examples/allreduce_rmsnorm"
ODD_TEXT = 'Sums "100%" %{name} %(exit 1) ${HOME} @name@ $<1:x> a;b [c \\n `id` é'


class Runtime:
    """A packager's build, of sources with one more op and one that the list leaves nothing of."""

    def __init__(self, folder):
        self.source = shrink_kernels(copy_source(folder / "the source"))
        self.build = folder / "the build"
        self.prefix = folder / "the prefix"
        collforge("new", self.source / "ops/extra")
        ini = self.source / "ops/allreduce/op.ini"
        ini.write_text(ini.read_text().replace("min_cc = 7.0", "min_cc = 9.0"))
        hidden = hiding_verbs_headers() if has_namespaces() else []
        self.configured = run(
            *hidden,
            *["cmake", "-S", self.source, "-B", self.build, "-G", "Ninja", "-DCOLLFORGE_WERROR=ON"],
            *["-DCMAKE_BUILD_TYPE=None", "-DCOLLFORGE_USE_IB=OFF", f"-DCOLLFORGE_CUDA={toolkit()}"],
            env={**QUICK, "TORCH_CUDA_ARCH_LIST": "8.0"},
        )
        run(*hidden, "cmake", "--build", self.build)
        run("cmake", "--install", self.build, "--prefix", self.prefix)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return Runtime(tmp_path_factory.mktemp("runtime"))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A new op with odd text in its op.ini, and the example, built into packages."""
    folder = tmp_path_factory.mktemp("ops") / "with spaces"
    collforge("new", folder / "my-op")
    write(
        folder / "my-op/op.ini",
        "kernels = kernels.cu\nsources = my_op.c\npackage = acme-sum\nversion = 2.5\n"
        f"license = MIT %{{x}}\ndescription = {ODD_TEXT}\narguments = send: in, recv: out\n"
        "c_flags = -DTEXT='a b' -include stdint.h -include stdio.h\n"
        "cuda_flags = -Xptxas -O2 -Xptxas -v -include stdint.h -include stdio.h\n"
        "link_flags = -Wl,--no-as-needed -lm -z now -z nodump -Xlinker -f -Xlinker 'a \"b'\n",
    )
    build(folder)
    return folder


def build(folder, *flags, archs="8.0;9.0", env=QUICK):
    ops = f"--ops=my-op,{EXAMPLE}"
    return collforge("build", ops, "--ib=off", "--archs", archs, *flags, cwd=folder, env=env)


def exported(library):
    lines = run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()
    return [line.split()[2].split("@")[0] for line in lines if line.split()[1] != "A"]


def test_a_folder_in_ops_is_built_in_and_a_skipped_op_is_recorded(runtime):
    assert "skipped allreduce" in runtime.configured.stderr
    library = runtime.prefix / "lib/libcollforge.so.1"
    assert {"cf_extra", "cf_allreduce"} <= set(exported(library))
    assert "<collforge/extra.h>" in (runtime.prefix / "include/collforge.h").read_text()
    assert b"allreduce needs compute capability 9.0" in library.read_bytes()
    manifest = json.loads((runtime.prefix / "share/collforge/manifest.json").read_text())
    ops = {op["name"]: op for op in manifest["ops"]}
    assert (ops["extra"]["targets"], ops["allreduce"]["targets"]) == (["sm_80"], [])
    assert "9.0" in ops["allreduce"]["skipped"]


def test_off_needs_no_verbs_header_and_holds_no_reference_to_verbs(runtime):
    need_namespaces()
    assert verbs_references(runtime.prefix / "lib/libcollforge.so.1") == set()


def test_plain_cmake_keeps_its_list_when_it_runs_again_and_cpack_packages(runtime, tmp_path):
    (runtime.source / "ops/extra/op.ini").touch()
    result = run("cmake", "--build", runtime.build, env={"TORCH_CUDA_ARCH_LIST": "9.0"})
    assert "Configuring done" in result.stdout
    assert compile_steps(result) == []
    run("cpack", "-G", "DEB;RPM;TGZ;External", "-B", tmp_path, cwd=runtime.build)
    kinds = sorted(path.suffix for path in tmp_path.glob("collforge*") if path.suffix != ".json")
    assert kinds == [".deb", ".deb", ".gz", ".rpm", ".rpm", ".whl"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-DCMAKE_CUDA_ARCHITECTURES=80;85", '"85" is not a compute capability'),
        ("-DCOLLFORGE_CUDA=13.77", "never downloads"),
    ],
)
def test_plain_cmake_refuses_by_the_same_rules(runtime, tmp_path, flag, message):
    builder = f"-DCOLLFORGE_BUILDER={runtime.build}/bin/collforge"
    assert message in run("cmake", "-S", SOURCE, "-B", tmp_path, builder, flag, status=1).stderr


def test_each_op_gets_its_own_fatbin_and_packages_and_the_runtime_none(work):
    cuda = f"cu{cuda_major()}"
    assert fatbin_targets(work / f"dist/fatbin/{cuda}/my_op.fatbin") == ["sm_80", "sm_90"]
    assert fatbin_targets(work / f"dist/fatbin/{cuda}/allreduce_rmsnorm.fatbin") == ["sm_90"]
    assert len(list(work.glob(f"dist/acme?sum?{cuda}?2.5-*"))) == 4
    assert len(list(work.glob(f"dist/collforge?allreduce?rmsnorm?{cuda}*"))) == 4
    assert len(files_in(work / "dist")) == 2 + 8 + 2


def test_text_from_op_ini_stays_text_in_every_format(work):
    [deb], [rpm], [wheel] = (work.glob(f"dist/acme*.{kind}") for kind in ["deb", "rpm", "whl"])
    runtime = f"collforge-cu{cuda_major()}"
    assert run("dpkg-deb", "-f", deb, "Description").stdout == ODD_TEXT + "\n"
    assert f"{runtime} (>= " in run("dpkg-deb", "-f", deb, "Depends").stdout
    query = run("rpm", "-qp", "--qf", "%{summary}|%{license}", rpm, env={"LC_ALL": "C.UTF-8"})
    assert query.stdout == ODD_TEXT + "|MIT %{x}"
    assert f"{runtime} >= " in run("rpm", "-qp", "--requires", rpm).stdout
    with zipfile.ZipFile(wheel) as archive:
        info = {name.split("/")[-1]: archive.read(name) for name in archive.namelist()}
    assert f"Summary: {ODD_TEXT}\n" in info["METADATA"].decode()
    assert b"[collforge.ops]\nmy_op = acme_sum_cu" in info["entry_points.txt"]
    arguments = json.loads(info["manifest.json"])["ops"][0]["arguments"]
    assert arguments == [{"name": "send", "type": "in"}, {"name": "recv", "type": "out"}]


def test_the_library_exports_only_its_own_names(work, tmp_path):
    run("tar", "-xf", *work.glob("dist/acme*.tar.gz"), "-C", tmp_path)
    [library] = tmp_path.glob("*/acme*/lib/libcollforge_my_op.so")
    assert exported(library) == ["cf_my_op"]
    assert {"libcollforge.so.1", "libm.so.6"} <= set(dynamic(library, "NEEDED"))


def test_a_flag_may_be_repeated(work):
    [library] = work.glob("build/host/*/lib/libcollforge_my_op.so")
    assert {"NOW", "NODUMP"} <= set(run("readelf", "--dynamic", library).stdout.split())
    assert dynamic(library, "AUXILIARY") == ['a "b']
    [host], [device] = (work.glob(f"build/{side}/*/build.ninja") for side in ["host", "device"])
    assert "-include stdint.h -include stdio.h" in host.read_text()
    assert "-Xptxas -O2 -Xptxas -v -include stdint.h -include stdio.h" in device.read_text()


def test_packages_left_with_other_targets_are_named(work, tmp_path):
    out = shutil.copytree(work / "dist", tmp_path / "dist")

    def named(*flags, **options):
        error = build(work, "--out", out, *flags, **options).stderr
        return sorted(line.split()[1] for line in error.splitlines() if "same version" in line)

    others = sorted(str(path) for path in out.glob("acme*") if path.suffix != ".gz")
    assert len(others) == 3
    assert named("--package=none") == []
    assert named("--package=tgz", archs="9.0") == others
    assert named("--package=none", "--release=2", archs="9.0") == []


def test_host_code_is_rebuilt_only_for_a_change(work, tmp_path):
    def compiled(**options):
        result = build(work, "--package=tgz", "--out", tmp_path, **options)
        assert compile_steps(result) == []
        return [line.split("/")[-1] for line in result.stderr.splitlines() if "Building C" in line]

    build(work, "--package=tgz", "--out", tmp_path)
    assert compiled() == []
    (work / "my-op/include/collforge/my_op.h").touch()
    assert compiled() == ["my_op.c.o"]
    source = work / "my-op/my_op.c"
    os.utime(write(source, source.read_text() + "int cf_older;\n"), (1000, 1000))
    assert compiled() == ["my_op.c.o"]
    os.utime(write(work / "my-op/exports.map", "{ global: cf_older; local: *; };"), (1000, 1000))
    assert compiled() == []
    assert exported(*work.glob("build/host/*/lib/libcollforge_my_op.so")) == ["cf_older"]
    another = {**QUICK, "CFLAGS": f"{QUICK['CFLAGS']} -DANOTHER"}
    assert "comm.c.o" in compiled(env=another)
    env = {**another, "C_INCLUDE_PATH": tmp_path}
    flags = ["--ops=my-op", "--package=tgz", "--out", tmp_path]
    assert "comm.c.o" in build(work, *flags, archs="9.0", env=env).stderr


def configure_against(runtime, source, folder, archs, **options):
    flags = [f"-DCMAKE_PREFIX_PATH={runtime.prefix}", f"-DCOLLFORGE_CUDA={toolkit()}"]
    return run("cmake", "-S", source, "-B", folder, *flags, env={"CUDAARCHS": archs}, **options)


def test_a_new_op_builds_with_find_package_and_has_a_test(runtime, tmp_path):
    collforge("new", tmp_path / "an op")
    folder = tmp_path / "b"
    configure_against(runtime, tmp_path / "an op", folder, "90")
    run("cmake", "--build", folder)
    assert fatbin_targets(folder / "fatbin/an_op.fatbin") == ["sm_90", "compute_90"]
    assert compile_steps(run("cmake", "--build", folder)) == []
    has_gpu = collforge("archs", "--archs=native", status=None).returncode == 0
    if not has_gpu:
        assert "(Skipped)" in run("ctest", cwd=folder).stdout
    run("cpack", "--config", "CPackConfig-an_op.cmake", "-G", "DEB;External", cwd=folder)
    assert len([*folder.glob("an-op-cu*.deb"), *folder.glob("an_op_cu*.whl")]) == 2


def test_the_example_builds_with_find_package_for_its_own_targets(runtime, work, tmp_path):
    write(
        tmp_path / "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(p C)\nfind_package(Collforge 0.1 REQUIRED)\n"
        f"collforge_add_op([[{EXAMPLE}]])\n",
    )
    error = configure_against(runtime, tmp_path, tmp_path / "b", "80", status=1).stderr
    assert "cannot build allreduce_rmsnorm" in error
    configure_against(runtime, tmp_path, tmp_path / "b", "80-real;90-real")
    run("cmake", "--build", tmp_path / "b")
    [by_builder] = work.glob("dist/fatbin/*/allreduce_rmsnorm.fatbin")
    assert (tmp_path / "b/fatbin/allreduce_rmsnorm.fatbin").read_bytes() == by_builder.read_bytes()
    assert exported(tmp_path / "b/libcollforge_allreduce_rmsnorm.so") == ["cf_allreduce_rmsnorm"]
