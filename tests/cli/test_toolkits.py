"""Finding and fetching toolkits, with stand-ins for releases, compilers and installers."""

import os
import shutil
import signal

import pytest
from harness import collforge, collforge_json, files_in, run, script, toolkit, write

UNSET = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CUDACXX", "CONDA_PREFIX", "VIRTUAL_ENV"])


def stand_in_nvcc(path, version, targets="'sm_80','sm_90'"):
    return script(
        path,
        f"""case $1 in
--version) echo "Cuda compilation tools, release {version}, V{version}.1" ;;
--help) echo "\n--gpu-code <code>\n such as 'sm_52'\n Allowed values for this option: {targets}." ;;
esac""",
    )


def found(*flags, **env):
    return collforge_json("archs", "--archs=8.0", *flags, env={**UNSET, **env})


def test_the_order_of_the_search(tmp_path):
    for minor, name in enumerate(["flag", "home", "path", "cxx", "on path"]):
        stand_in_nvcc(tmp_path / name / "bin/nvcc", f"12.{minor}")
    env = {
        "CUDA_HOME": tmp_path / "home",
        "CUDA_PATH": tmp_path / "path",
        "CUDACXX": tmp_path / "cxx/bin/nvcc",
        "PATH": f"{tmp_path}/on path/bin:/usr/bin:/bin",
    }
    assert found("--cuda", tmp_path / "flag", **env)["cuda"] == "12.0"
    assert found("--cuda", "12.3", **env)["nvcc"] == str(env["CUDACXX"])
    for minor, name in enumerate(["CUDA_HOME", "CUDA_PATH", "CUDACXX", "PATH"], 1):
        assert found(**env)["cuda"] == f"12.{minor}"
        del env[name]


@pytest.mark.parametrize(
    ("variable", "layout"),
    [
        ("CONDA_PREFIX", "bin/nvcc"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/bin/nvcc"),
        ("HOME", ".local/lib/python3.12/site-packages/nvidia/cu13/bin/nvcc"),
        ("CUDA_HOME", "nvidia/cu13/bin/nvcc"),
    ],
)
def test_layouts(tmp_path, variable, layout):
    nvcc = stand_in_nvcc(tmp_path / layout, "13.77")
    assert found("--cuda=13.77", **{variable: tmp_path})["nvcc"] == str(nvcc)


def test_a_stale_or_broken_toolkit_is_passed_over_aloud(tmp_path):
    script(tmp_path / "broken/bin/nvcc", "exit 7")
    good = stand_in_nvcc(tmp_path / "good/bin/nvcc", "12.2")
    env = {"CUDA_HOME": tmp_path / "gone", "CUDA_PATH": tmp_path / "broken", "CUDACXX": good}
    result = collforge("archs", "--archs=all", env=env)
    assert result.stdout == "sm_80 sm_90 compute_90\n"
    assert "where there is no nvcc" in result.stderr
    assert "failed with status 7" in result.stderr
    assert "holds no bin/nvcc" in collforge("archs", "--cuda", tmp_path, status=2).stderr


def test_a_new_release_needs_no_new_collforge(tmp_path):
    stand_in_nvcc(tmp_path / "bin/nvcc", "15.0", "'compute_150','sm_100','sm_150',\n'sm_150a'")
    result = collforge("archs", "--cuda", tmp_path, "--archs=9.0;15.0a;all-major")
    assert result.stdout == "sm_100 sm_150 sm_150a compute_150\n"
    assert "starts at 10.0" in result.stderr
    error = collforge("archs", "--cuda", tmp_path, "--archs=15.1", status=2).stderr
    assert "nearest is 15.0" in error


@pytest.fixture
def newer_gcc(tmp_path):
    body = f'exec "{shutil.which("g++")}" -U__GNUC__ -D__GNUC__=99 "$@"'
    return script(tmp_path / "bin/g++", body)


def test_a_named_compiler_that_is_too_new_stops_the_build_at_once(tmp_path, newer_gcc):
    flags = ["--cuda", toolkit(), "--archs=9.0"]
    result = collforge("build", *flags, env={"CUDAHOSTCXX": newer_gcc}, cwd=tmp_path, status=1)
    assert "GCC 99" in result.stderr
    assert "too new for CUDA" in result.stderr
    assert "CUDAHOSTCXX=g++-" in result.stderr
    assert not (tmp_path / "build").exists()
    waived = {"CUDAHOSTCXX": newer_gcc, "NVCC_APPEND_FLAGS": "-allow-unsupported-compiler"}
    collforge("build", "--dry-run", *flags, env=waived)


def test_relocatable_code_is_refused_in_nvccs_variables_too():
    flags = ["build", "--dry-run", "--cuda", toolkit(), "--archs=9.0"]
    error = collforge(*flags, env={"NVCC_APPEND_FLAGS": "-rdc=true"}, status=2).stderr
    assert "NVCC_APPEND_FLAGS, -rdc is for device code that is linked later" in error


def test_an_older_compiler_on_path_replaces_a_default_that_is_too_new(tmp_path, newer_gcc):
    script(tmp_path / "bin/g++-9", f'exec "{shutil.which("g++")}" "$@"')
    env = {"PATH": f"{newer_gcc.parent}:{os.environ['PATH']}", "CUDAHOSTCXX": None}
    plan = collforge_json("build", "--dry-run", "--cuda", toolkit(), "--archs=9.0", env=env)
    assert "/g++-" in plan["toolkits"][0]["host_compiler"]


@pytest.fixture
def bare(tmp_path):
    """A machine with an empty cache and nothing on PATH."""
    (tmp_path / "bin").mkdir()
    unset = dict.fromkeys(["MAMBA_EXE", "CONDA_EXE", "COLLFORGE_OFFLINE"])
    return {**UNSET, **unset, "PATH": tmp_path / "bin", "COLLFORGE_CACHE": tmp_path / "cache"}


@pytest.mark.parametrize(("flags", "env"), [(["--offline"], {}), ([], {"COLLFORGE_OFFLINE": "1"})])
def test_offline_lists_all_that_is_missing_and_runs_no_installer(tmp_path, bare, flags, env):
    script(tmp_path / "bin/micromamba", f': >"{tmp_path}/ran"')
    flags = [*flags, "--cuda=12.3,13.77", "--archs=9.0"]
    error = collforge("build", *flags, env={**bare, **env}, cwd=tmp_path, status=1).stderr
    for missing in ["CUDA 12.3", "CUDA 13.77", "CMake 3.25 or newer", "Ninja", "rpmbuild"]:
        assert f"\n  {missing}: " in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bin"]


@pytest.fixture
def only_cuda_missing(tmp_path, bare):
    for name in ["cmake", "ninja", "mkdir"]:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return bare


def fetch(version, env):
    return collforge("fetch", "--cuda", version, "--archs=9.0", "--package=none", env=env, status=1)


def test_with_no_installer_the_error_names_the_ways_out(only_cuda_missing):
    error = fetch("12.3", only_cuda_missing).stderr
    assert "micromamba, mamba or conda" in error
    assert "--cuda" in error


@pytest.mark.parametrize("conda", ["micromamba", "mamba", "conda"])
def test_a_failed_fetch_falls_back_to_pip_and_leaves_nothing(tmp_path, only_cuda_missing, conda):
    script(tmp_path / "bin" / conda, 'mkdir -p "$5/bin"; echo "conda: $*"; exit 1')
    script(tmp_path / "bin/python3", 'echo "python: $*"; exit 1')
    error = fetch("13.77", only_cuda_missing).stderr
    assert error.index("fetching CUDA 13.77") < error.index("conda: create")
    assert "--override-channels --channel conda-forge cuda-nvcc-impl=13.77" in error
    assert error.index("conda: create") < error.index("python: -m pip install")
    assert run("ls", "-A", tmp_path / "cache").stdout == ""
    assert "python:" not in fetch("12.3", only_cuda_missing).stderr


def test_a_folder_that_no_fetch_made_is_left_alone(tmp_path, only_cuda_missing):
    script(tmp_path / "bin/micromamba", f': >"{tmp_path}/ran"')
    notes = write(tmp_path / "cache/cuda-13.77/notes.txt", "mine")
    for _ in range(2):
        error = fetch("13.77", only_cuda_missing).stderr
        assert f"{notes.parent} is in the way" in error
        assert "move it away" in error
    assert files_in(tmp_path / "cache") == ["cuda-13.77/notes.txt"]
    assert not (tmp_path / "ran").exists()


def test_what_a_killed_fetch_left_is_replaced(tmp_path, only_cuda_missing):
    conda = script(tmp_path / "bin/micromamba", 'mkdir "$5"; : >"$5/half"; kill -KILL $PPID')
    collforge("fetch", "--cuda=12.3", "--package=none", env=only_cuda_missing, status=-9)
    assert files_in(tmp_path / "cache") == ["cuda-12.3.fetching", "cuda-12.3/half"]
    script(conda, 'mkdir "$5"')
    assert "has no nvcc" in fetch("12.3", only_cuda_missing).stderr
    assert files_in(tmp_path / "cache") == ["cuda-12.3/collforge-part.json"]


@pytest.mark.parametrize("tool", ["ninja", "nvcc"])
def test_an_interruption_is_not_blamed_on_a_tool_just_fetched(tmp_path, only_cuda_missing, tool):
    signals = script(tmp_path / "signals", "kill $PPID")
    copy = f'"{shutil.which("cp")}" "{signals}" "$5/bin/{tool}"'
    script(tmp_path / "bin/micromamba", f'mkdir -p "$5/bin"; {copy}')
    (tmp_path / "bin" / tool).unlink(missing_ok=True)
    flags = ["--cuda=13.77", "--archs=9.0", "--package=none"]
    error = collforge("fetch", *flags, env=only_cuda_missing, status=-signal.SIGTERM).stderr
    assert "interrupted" in error.splitlines()[-1]
