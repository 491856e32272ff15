"""Choosing compilers and C libraries, by the builder and by the toolchain files."""

import shutil

import pytest
from cross.aarch64 import glibc_needed, is_for, need, on_x86_64, sysroot
from harness import SOURCE, collforge, collforge_json, run, script, toolkit, write

pytestmark = on_x86_64

BOTH = "--cpu=x86_64,aarch64"
CROSS = "aarch64-linux-gnu-gcc"
# Threads, dlopen and stat all have newer symbols in newer C libraries.
PROBE = """
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/stat.h>
#ifndef FROM_CFLAGS
#error CFLAGS was lost
#endif
_Static_assert((__GLIBC_MINOR__ == 28) == OLD, "the headers are another glibc's");
static void *nothing(void *argument) { return argument; }
int main(void)
{
    pthread_t thread;
    struct stat about;
    return pthread_create(&thread, NULL, nothing, NULL) || stat("/", &about) || !dlopen(NULL, 1);
}
"""


def configure_probe(folder, name, *flags, env=None, **options):
    write(folder / "probe.c", PROBE)
    write(
        folder / "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(probe C)\nadd_executable(probe probe.c)\n"
        "target_link_libraries(probe pthread dl)\n",
    )
    env = {"CFLAGS": f"-DFROM_CFLAGS -DOLD={int('2.28' in name)}", **(env or {})}
    file = SOURCE / f"cmake/toolchains/{name}.cmake"
    command = ["cmake", "-B", "b", "-GNinja", "--toolchain", file, *flags]
    return run(*command, env=env, cwd=folder, **options)


def build_probe(folder, *arguments, **options):
    configure_probe(folder, *arguments, **options)
    run("cmake", "--build", folder / "b")
    assert "PATH" not in run("readelf", "--dynamic", folder / "b/probe").stdout
    return folder / "b/probe"


@pytest.mark.parametrize("cc", [None, "clang"])
@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_a_program_needs_no_more_than_glibc_2_28(tmp_path, cpu, cc):
    need(*([cc, CROSS] if cc else []))
    link = tmp_path / "a sysroot"
    link.symlink_to(sysroot(cpu))
    flags = [f"-DCOLLFORGE_SYSROOT={link}"] if cc else []
    probe = build_probe(tmp_path, f"{cpu}-linux-glibc2.28", *flags, env={"CC": cc})
    assert is_for(cpu, probe)
    assert glibc_needed(probe) <= 28


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_the_other_files_take_the_distributions_glibc(tmp_path, cpu):
    need(CROSS)
    probe = build_probe(tmp_path, f"{cpu}-linux-gnu")
    assert is_for(cpu, probe)
    assert glibc_needed(probe) > 28


@pytest.fixture
def bare(tmp_path):
    """An empty cache, and a PATH with neither conda nor a cross compiler."""
    for name in ["cmake", "ninja", "g++", "cc", "as"]:
        script(tmp_path / "bin" / name, f'exec "{shutil.which(name)}" "$@"')
    unset = dict.fromkeys(["MAMBA_EXE", "CONDA_EXE", "CONDA_PREFIX", "COLLFORGE_OFFLINE"])
    return {**unset, "PATH": tmp_path / "bin", "COLLFORGE_CACHE": tmp_path / "cache"}


def fetch(*flags, command=collforge, **options):
    fixed = ["--cuda", toolkit(), "--archs=9.0", "--ib=off", "--package=tgz"]
    return command("fetch", *fixed, *flags, **options)


def plan(*flags, **options):
    return fetch("--dry-run", *flags, command=collforge_json, **options)


def test_a_dry_run_lists_what_would_be_fetched(tmp_path, bare):
    assert plan(BOTH, env=bare)["missing"] == [
        "the glibc 2.28 sysroot for x86_64",
        "a C compiler for aarch64",
        "the glibc 2.28 sysroot for aarch64",
    ]
    assert plan(env={**bare, "COLLFORGE_SYSROOT": "none"})["missing"] == []
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("obstacle", ["there is none", "failed with status 7", "forbids fetching"])
def test_a_sysroot_may_be_lacking_but_no_compiler(tmp_path, bare, obstacle):
    if obstacle != "there is none":
        script(tmp_path / "bin/micromamba", "exit 7")
    flags = ["--offline"] if obstacle == "forbids fetching" else []
    result = fetch(*flags, env=bare)
    assert "for x86_64, so its packages are built against the local glibc" in result.stderr
    assert "x86_64: cc against its own glibc" in result.stdout
    error = fetch(BOTH, *flags, env=bare, status=1).stderr
    assert obstacle in error and "gcc-aarch64-linux-gnu" in error


def test_a_fetched_compiler_serves_from_a_moved_cache_and_leaves_no_path(tmp_path, bare):
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    env = {**bare, "MAMBA_EXE": conda}
    del env["COLLFORGE_OFFLINE"]
    result = fetch("--cpu=aarch64", env=env, status=None)
    if result.returncode == 1 and "fetch" in result.stderr:
        pytest.skip(result.stderr.splitlines()[-1])
    assert "fetching a C compiler for aarch64" in result.stderr
    env["COLLFORGE_CACHE"] = cache = (tmp_path / "cache").rename(tmp_path / "moved")
    [toolchain] = plan("--cpu=aarch64", env=env)["toolchains"]
    assert toolchain["compiler"].startswith(f"{cache}/gcc-")

    only_the_cache = "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"
    probe = build_probe(tmp_path, "aarch64-linux-glibc2.28", only_the_cache, env=env)
    assert toolchain["compiler"] in (tmp_path / "b/CMakeCache.txt").read_text()
    assert is_for("aarch64", probe) and glibc_needed(probe) <= 28
    shutil.rmtree(cache)


def test_a_toolchain_file_never_downloads(tmp_path, bare):
    error = configure_probe(tmp_path, "x86_64-linux-glibc2.28", env=bare, status=1).stderr
    assert "-DCOLLFORGE_SYSROOT=DIR" in error and "x86_64-linux-gnu.cmake" in error
    assert not (tmp_path / "cache").exists()


def test_named_sysroots_go_to_their_cpus(tmp_path, bare):
    folders = [sysroot("aarch64"), sysroot("x86_64")]
    env = {**bare, "COLLFORGE_SYSROOT": ":".join(map(str, folders))}
    found = [toolchain["sysroot"] for toolchain in plan(BOTH, env=env)["toolchains"]]
    assert found == [str(folder) for folder in reversed(folders)]
    error = fetch(env={"COLLFORGE_SYSROOT": tmp_path}, status=2).stderr
    assert f'COLLFORGE_SYSROOT names "{tmp_path}"' in error


@pytest.mark.parametrize(
    ("cc", "expected"),
    [("gcc -m64", ["gcc -m64", CROSS]), (f"env {CROSS}", ["cc", f"env {CROSS}"])],
)
def test_cc_serves_the_cpu_that_it_builds_for(cc, expected):
    need(CROSS)
    toolchains = plan(BOTH, env={"CC": cc})["toolchains"]
    assert [toolchain["compiler"].split("/")[-1] for toolchain in toolchains] == expected


def test_a_users_toolchain_file_decides_alone_and_must_fit(tmp_path, bare):
    own = {"CMAKE_TOOLCHAIN_FILE": write(tmp_path / "own.cmake", "message(STATUS mine)\n")}
    assert plan("--cpu=aarch64", env={**bare, **own})["missing"] == []
    assert "is for one CPU" in fetch(BOTH, env=own, status=2).stderr
    collforge("new", tmp_path / "my_op")
    flags = ["--archs=9.0", "--ops=my_op", "--package=tgz", "--cpu=aarch64"]
    error = " ".join(collforge("build", *flags, env=own, cwd=tmp_path, status=1).stderr.split())
    assert "-- mine" in error and "The build is for aarch64, but" in error


def test_a_compiler_for_another_cpu_than_the_label_is_refused(tmp_path):
    file = SOURCE / "cmake/toolchains/aarch64-linux-gnu.cmake"
    command = ["cmake", "-S", SOURCE, "-B", tmp_path, "--toolchain", file]
    error = " ".join(run(*command, env={"CC": "gcc"}, status=1).stderr.split())
    assert "does not build for aarch64" in error


@pytest.mark.parametrize("archs", ["all-major", "7.0;8.6+PTX;9.0a;12.0f"])
def test_the_flags_of_each_variant_plan_it_alone_and_alike(archs):
    flags = ["--cuda=12.9,13.0", "--ib=on,off", BOTH, "--release=3", "--package=deb,wheel"]
    env = {"TORCH_CUDA_ARCH_LIST": archs}
    whole = collforge_json("build", "--dry-run", *flags, "--ops=gather,scatter", env=env)
    assert len({(variant["name"], variant["cpu"]) for variant in whole["variants"]}) == 8

    def targets(result, cuda):
        [ops] = [kit["ops"] for kit in result["toolkits"] if kit["cuda"] == cuda]
        return {op["name"]: op["targets"] for op in ops}

    for variant in whole["variants"]:
        alone = collforge_json("build", "--dry-run", *variant["flags"])
        assert alone["variants"] == [variant]
        assert targets(alone, variant["cuda"]) == targets(whole, variant["cuda"])
        assert (alone["release"], alone["package_formats"]) == (3, ["wheel", "deb"])
