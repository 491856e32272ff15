"""Compiler launchers must hit in a second build folder, by ccache's own count."""

import os
import re

import pytest
from cross.aarch64 import need
from harness import (
    BUILDER,
    SOURCE,
    collforge,
    compile_steps,
    quick_and_cached,
    run,
    tiny_op,
    toolkit,
    write,
)

LAUNCHERS = {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ["C", "CUDA"]}


@pytest.fixture
def env(tmp_path):
    """For a ccache that is empty and has its default settings."""
    need("ccache")
    unset = dict.fromkeys([*LAUNCHERS, *(name for name in os.environ if "CCACHE" in name)])
    return {**unset, "CCACHE_DIR": tmp_path / "ccache"}


def counts(env):
    """Hits and misses since the last call."""
    lines = run("ccache", "--print-stats", env=env).stdout.splitlines()
    stats = {name: int(count) for name, count in map(str.split, lines)}
    run("ccache", "--zero-stats", env=env)
    return stats["direct_cache_hit"] + stats["preprocessed_cache_hit"], stats["cache_miss"]


def build_kernels(folder, name, env, *flags, **options):
    flags = [*flags, "--ops=tiny", "--package=none", "--archs=9.0+PTX"]
    flags += [f"--build-dir={name}", f"--out={name}/dist"]
    return collforge("build", *flags, env=env, cwd=folder, **options)


def fatbin(folder):
    return next(folder.glob("dist/fatbin/*/tiny.fatbin")).read_bytes()


@pytest.mark.parametrize("cuda", ["12.9", "13.0"])
def test_every_kernel_hits_and_has_the_bytes_of_a_plain_build(tmp_path, env, cuda):
    tiny_op(tmp_path / "tiny")
    flag = f"--cuda={toolkit(cuda)}"
    for name, expected in [("first", (0, 2)), ("second", (2, 0))]:
        build_kernels(tmp_path, name, {**env, **LAUNCHERS}, flag)
        assert counts(env) == expected
    cached = fatbin(tmp_path / "second")
    assert len(compile_steps(build_kernels(tmp_path, "second", env, flag))) == 2
    assert counts(env) == (0, 0)
    assert fatbin(tmp_path / "second") == cached


def test_an_older_header_and_a_lost_kernel_are_still_seen(tmp_path, env):
    op = tiny_op(tmp_path / "tiny")
    env.update(LAUNCHERS)
    build_kernels(tmp_path, "b", env)
    os.utime(write(op / "value.cuh", "#define VALUE 2\n"), (1000, 1000))
    assert compile_steps(build_kernels(tmp_path, "b", env)) == ["tiny compute_90", "tiny sm_90"]
    write(op / "kernels.cu", "__attribute__((device)) int unused;\n")
    flags = ["--ops=tiny", "--package=none", "--archs=9.0", "--build-dir=b"]
    error = collforge("build", *flags, env=env, cwd=tmp_path, status=1).stderr
    assert "tiny holds no kernel for sm_90" in error


def test_host_code_hits_unless_it_reads_a_file_of_the_build_folder(tmp_path, env):
    collforge("new", tmp_path / "my_op")
    flags = ["--ops=my_op", "--archs=9.0", "--ib=off", "--package=tgz"]
    env |= LAUNCHERS | quick_and_cached(env["CCACHE_DIR"])
    seen = []
    for name in ["first", "second"]:
        folders = [f"--build-dir={name}", f"--out={name}/dist"]
        result = collforge("build", *flags, *folders, env=env, cwd=tmp_path)
        seen.append(counts(env))
    steps = len(re.findall("Building C|Compiling", result.stderr))
    [(_, first_misses), (hits, misses)] = seen
    assert first_misses >= steps > 50
    assert hits >= 0.85 * steps and misses <= 0.15 * steps
    assert len({path.read_text() for path in tmp_path.glob("*/dist/SHA256SUMS")}) == 1


def test_plain_cmake_takes_them_as_definitions(tmp_path, env):
    flags = [f"-D{name}={value}" for name, value in LAUNCHERS.items()]
    flags += ["-GNinja", f"-DCOLLFORGE_BUILDER={BUILDER}", "-DCMAKE_CUDA_ARCHITECTURES=90-real"]
    seen = []
    for name in ["first", "second"]:
        run("cmake", "-S", SOURCE, "-B", tmp_path / name, *flags, env=env)
        counts(env)
        for target in ["gather-fatbin", "cf_base"]:
            run("cmake", "--build", tmp_path / name, "--target", target, env=env)
            seen.append(counts(env))
    files = len(list(SOURCE.glob("base/*.c")))
    assert seen == [(0, 1), (0, files), (1, 0), (files, 0)]
