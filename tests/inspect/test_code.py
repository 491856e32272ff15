"""Targets, drivers and verdicts, on what real toolkits write."""

import re
import struct

import pytest
from harness import SOURCE, collforge, collforge_json, run, toolkit, write
from samples import entries, library, patched

MIXED = "sm_80 sm_90a sm_100f compute_90"


def outcome(look, path, gpu=None, driver=None, **options):
    """The verdict, having checked that the exit status goes with it."""
    flags = [f"--{name}={value}" for name, value in [("gpu", gpu), ("driver", driver)] if value]
    verdict = look(path, *flags, status=None, **options)["verdict"]
    collforge("inspect", path, *flags, status=int(verdict["outcome"] != "runs"), **options)
    return verdict


@pytest.mark.parametrize(
    ("cuda", "target", "driver"),
    [
        ("12.0", "sm_70", "525"),
        ("12.0", "sm_90a", "525"),
        ("12.9", "sm_100", "525"),
        ("12.9", "sm_100a", "525"),
        ("12.9", "sm_100f", "525"),
        ("13.0", "sm_80", "580"),
        ("13.0", "sm_90a", "580"),
        ("13.0", "sm_120f", "580"),
    ],
)
def test_a_cubin_tells_its_target_and_cuda(look, samples, cuda, target, driver):
    result = look(samples.cubin(target, cuda=cuda))
    assert (result["kind"], result["targets"], result["min_driver"]) == ("cubin", [target], driver)
    assert not result["min_driver_is_lower_bound"]


@pytest.mark.parametrize(
    ("cuda", "targets", "flags", "driver", "ptx_driver", "reason"),
    [
        ("12.0", "sm_80 compute_80", (), "525", "525", "CUDA 12"),
        ("12.9", MIXED, (), "525", "575", "CUDA 12"),
        ("12.9", "sm_100", (), "525", None, "CUDA 12"),
        ("12.9", "compute_80", (), "575", "575", "PTX 8.8"),
        ("12.9", "sm_80", ("--compress-mode=size",), "550", None, "zstd"),
        ("13.0", "sm_80", ("--compress-mode=speed",), "580", None, "CUDA 13"),
        ("13.0", MIXED, (), "580", "580", "CUDA 13"),
    ],
)
def test_the_minimum_driver(look, samples, cuda, targets, flags, driver, ptx_driver, reason):
    result = look(samples.packed(targets, *flags, cuda=cuda))
    assert result["targets"] == targets.split()
    assert (result["min_driver"], result["ptx_min_driver"]) == (driver, ptx_driver)
    assert reason in result["min_driver_reason"]
    assert not result["min_driver_is_lower_bound"]


def test_the_newest_cuda_in_a_file_counts_wherever_it_stands(look, samples, tmp_path):
    old, new = samples.packed("sm_100", cuda="12.9"), samples.packed("sm_80")
    for order in [(old, new), (new, old)]:
        assert look(library(tmp_path / "lib.so", *order))["min_driver"] == "580"


@pytest.mark.parametrize(
    ("gpu", "driver", "expected", "loaded", "words"),
    [
        ("8.0", "525.60.13", "runs", "sm_80", "driver 525"),
        ("8.9", None, "runs", "sm_80", "it loads sm_80"),
        ("8.0", "520", "fails", "sm_80", "needs driver 525 or newer for cubins from CUDA 12"),
        ("7.5", "580", "fails", None, "a build with 7.5"),
        ("8.7", None, "fails", None, "has only sm_80"),
        ("H100", "R535", "runs", "sm_90a", "sm_90a"),
        ("sm_103", "570", "runs", "sm_100f", "sm_100f"),
        ("120", "570.86", "fails", "compute_90", "needs driver 575 or newer for PTX 8.8"),
        ("rtx 50", "575", "runs", "compute_90", "compiles PTX"),
        ("14.0", None, "runs", "compute_90", "compiles PTX"),
        (None, "525", "runs", None, "driver 525"),
        (None, "470", "fails", None, "driver 525"),
    ],
)
def test_verdicts(look, samples, gpu, driver, expected, loaded, words):
    verdict = outcome(look, samples.packed(MIXED, cuda="12.9"), gpu, driver)
    assert (verdict["outcome"], verdict["targets"]) == (expected, [loaded] if loaded else [])
    assert words in verdict["reason"]


def test_the_text_has_every_fact(samples, tmp_path):
    path = library(tmp_path / "lib.so", samples.packed(MIXED, cuda="12.9"))
    text = collforge("inspect", path, "--gpu=9.0", "--driver=535").stdout
    for row in [
        f"targets +{MIXED}",
        "min driver +525, for cubins from CUDA 12",
        " +575, for PTX 8.8, on a GPU that only PTX serves",
        "driver links +none",
        "verdict +runs on CC 9.0 with driver 535",
        "because +it loads sm_90a; it needs driver 525 .*",
    ]:
        assert re.search(f"^  {row}$", text, re.MULTILINE), text


def test_without_libzstd_the_driver_is_a_lower_bound(look, samples, tmp_path):
    run("cc", "-shared", write(tmp_path / "none.c", "int none;"), "-o", tmp_path / "libzstd.so.1")
    env, path = {"LD_LIBRARY_PATH": tmp_path}, samples.packed("sm_80")
    result = look(path, env=env)
    assert (result["targets"], result["min_driver"]) == (["sm_80"], "550")
    assert result["min_driver_is_lower_bound"]
    assert "install libzstd" in collforge("inspect", path, env=env).stderr
    assert outcome(look, path, "8.0", "535", env=env)["outcome"] == "fails"
    assert outcome(look, path, "8.0", "570", env=env)["outcome"] == "unknown"
    assert look(samples.packed(MIXED), env=env)["min_driver"] == "580"


def test_ptx_newer_than_the_table_is_a_lower_bound(look, samples, tmp_path):
    data = samples.packed("compute_80", cuda="12.9").read_bytes()
    path = tmp_path / "future.fatbin"
    path.write_bytes(patched(data, entries(data)[0][0] + 24, struct.pack("<HH", 0, 30)))
    assert look(path)["min_driver_is_lower_bound"]
    assert outcome(look, path, "9.0", "999")["outcome"] == "unknown"


def test_a_cubin_too_large_for_the_heap_is_read(look, samples, tmp_path):
    path = samples.large(40, "balance")
    result = look(path, env={"TMPDIR": tmp_path})
    assert (result["min_driver"], result["min_driver_is_lower_bound"]) == ("580", False)
    assert not list(tmp_path.iterdir())
    assert (
        "TMPDIR" not in collforge("inspect", samples.packed("sm_80"), env={"TMPDIR": "/no"}).stderr
    )
    assert "folder in /no" in collforge("inspect", path, env={"TMPDIR": "/no"}, status=1).stderr


def test_the_empty_fatbin_of_a_linked_program_is_no_gap(look, samples):
    path = samples.program("sm_80 compute_80")
    fatbins = look(path)["binaries"][0]["fatbins"]
    assert [each["targets"] for each in fatbins if each["empty"]] == [["sm_80"]]
    verdict = outcome(look, path, "9.0")
    assert (verdict["outcome"], verdict["targets"]) == ("runs", ["compute_80"])


def test_objects_and_static_libraries(look, samples, tmp_path):
    old, new = samples.object("sm_80"), samples.object("sm_90", "-rdc=true")
    assert look(new)["targets"] == ["sm_90"]
    long_name = tmp_path / "a_name_of_more_than_sixteen_letters.o"
    long_name.write_bytes(new.read_bytes())
    run("ar", "rc", tmp_path / "lib.a", old, write(tmp_path / "odd.txt", "odd"), long_name)
    assert look(tmp_path / "lib.a")["targets"] == ["sm_80", "sm_90"]
    verdict = outcome(look, tmp_path / "lib.a", "8.0")
    assert verdict["outcome"] == "fails"
    assert f"{long_name.name} has only sm_90" in verdict["reason"]
    run("ar", "rcT", tmp_path / "thin.a", old)
    assert "thin archive" in collforge("inspect", tmp_path / "thin.a", status=1).stderr


CALLS = 'extern "C" __device__ int f(int);\n__global__ void k(int *p) { *p = f(*p); }\n'
READS = "extern __device__ int v[];\n__global__ void k(int *p) { *p = v[1]; }\n"
SELF_CONTAINED = """#include <cassert>
#include <cstdio>
extern __shared__ int s[];
__global__ void k(void **p) { assert(p); printf("%d", *s); free(*p); *p = malloc(1); }
"""
ALONE = [("cubin", "sm_80", "12.0"), ("fatbin", "sm_80", "13.0"), ("fatbin", "compute_80", "13.0")]


@pytest.mark.parametrize(("kind", "target", "cuda"), ALONE)
def test_unlinked_code_with_undefined_symbols_does_not_run(look, samples, kind, target, cuda):
    def unlinked(source):
        return samples.nvcc(f".{kind}", target, f"-{kind}", "-rdc=true", cuda=cuda, source=source)

    for source, symbol in [(CALLS, "f"), (READS, "v")]:
        for machine in [{"gpu": "8.0"}, {"driver": "580"}]:
            verdict = outcome(look, unlinked(source), **machine)
            assert verdict["outcome"] == "fails"
            assert f"leaves {symbol} undefined: link it with nvcc -dlink" in verdict["reason"]
    assert outcome(look, unlinked(SELF_CONTAINED), "8.0")["outcome"] == "runs"


def test_a_device_link_makes_relocatable_code_run(look, samples, tmp_path):
    sources = [CALLS, 'extern "C" __device__ int f(int x) { return x; }\n']
    objects = [samples.object("sm_80", "-rdc=true", source=source) for source in sources]
    path = tmp_path / "linked.fatbin"
    run(toolkit("13.0"), "-arch=sm_80", "-dlink", "-fatbin", *objects, "-o", path)
    assert outcome(look, path, "8.0")["outcome"] == "runs"
    assert outcome(look, objects[0], "8.0")["outcome"] == "runs"


def test_lto_ir_does_not_run(look, samples):
    path = samples.object("lto_80", "-rdc=true")
    assert "LTO IR" in outcome(look, path, "8.0")["reason"]


def test_fatbins_among_plain_data_are_found(look, samples, tmp_path):
    decoy = tmp_path / "magic"
    decoy.write_bytes(samples.packed("sm_80").read_bytes()[:8] + b"only the magic, as in a tool")
    path = library(tmp_path / "lib.so", decoy, samples.packed("sm_80"), section=".rodata")
    assert look(path)["targets"] == ["sm_80"]


def test_a_library_without_a_section_table_is_searched(look, samples, tmp_path):
    path = library(tmp_path / "lib.so", samples.packed("sm_80"))
    path.write_bytes(patched(path.read_bytes(), 40, bytes(8)))
    assert look(path)["targets"] == ["sm_80"]


@pytest.mark.parametrize(
    ("fatbins", "anyones", "nvidias"),
    [
        (["sm_80", "sm_90"], "fails", "fails"),
        (["sm_80 sm_90", "sm_90"], "unknown", "unknown"),
        (["sm_80 sm_90", "sm_90a"], "unknown", "runs"),
        (["sm_80 sm_90", "sm_80", "sm_90"], "unknown", "runs"),
        (["sm_80", "sm_90a"], "fails", "fails"),
    ],
)
def test_fatbins_for_other_gpus_in_one_library(look, samples, tmp_path, fatbins, anyones, nvidias):
    paths = [samples.packed(targets) for targets in fatbins]
    assert outcome(look, library(tmp_path / "lib.so", *paths), "8.0")["outcome"] == anyones
    path = library(tmp_path / "lib.so", *paths, flags=["-Wl,-soname,libcublas.so.13"])
    assert outcome(look, path, "8.0")["outcome"] == nvidias
    joined = tmp_path / "joined.fatbin"
    joined.write_bytes(b"".join(path.read_bytes() for path in paths))
    assert outcome(look, joined, "8.0")["outcome"] == "fails"


@pytest.mark.parametrize("lists", [["sm_80", "sm_90", "sm_80 sm_90"], ["sm_80 sm_90", "sm_90a"]])
def test_objects_with_uneven_arch_lists_are_not_said_to_run(look, samples, tmp_path, lists):
    objects = [samples.object(targets) for targets in lists]
    run("cc", "-shared", *objects, "-o", tmp_path / "lib.so")
    run("ar", "rc", tmp_path / "lib.a", *objects)
    for name in ["lib.so", "lib.a"]:
        verdict = outcome(look, tmp_path / name, "8.0")
        assert verdict["outcome"] == "unknown"
        assert f"has only {lists[1]};" in verdict["reason"]
        assert "rebuilt for 8.0" in verdict["reason"]


@pytest.mark.parametrize(
    ("soname", "expected"),
    [
        ("libnccl.so.2", "runs"),
        ("libcudnn_ops.so.9", "runs"),
        ("libcublasLt-17d45838.so.12", "runs"),
        ("libnccl-net.so", "unknown"),
        ("libcublas_helpers.so.1", "unknown"),
    ],
)
def test_only_nvidias_sonames_excuse_a_gap(look, samples, tmp_path, soname, expected):
    fatbins = samples.packed("sm_80 sm_90"), samples.packed("sm_90a")
    path = library(tmp_path / "libnccl.so.2", *fatbins, flags=[f"-Wl,-soname,{soname}"])
    assert outcome(look, path, "8.0")["outcome"] == expected


def op_library(path, *ops, objects=()):
    """A stripped library of ops, each given as the values for the template of its image."""
    template = (SOURCE / "cmake/templates/image.c.in").read_text()
    sources = []
    for op in ops:
        text = re.sub(r"@(\w+)@", lambda match, op=op: str(op.get(match[1], 0)), template)
        sources.append(write(path.with_name(f"{op['name']}.c"), text))
    includes = [f"-I{SOURCE / folder}/include" for folder in ["base", "runtime"]]
    run("cc", "-shared", "-fPIC", "-Wl,--gc-sections", *includes, *sources, *objects, "-o", path)
    run("strip", path)
    return path


@pytest.mark.parametrize(("name", "others"), [("op1", []), ("four", ["compute_80"])])
def test_an_op_runs_only_within_its_limits(look, samples, tmp_path, name, others):
    fatbin = samples.packed("sm_80 compute_80")
    path = op_library(
        tmp_path / "lib.so",
        {"name": name, "fatbin": fatbin, "min_cc": 86, "max_cc": 89},
        {"name": "unlimited", "fatbin": fatbin},
        objects=[samples.object(targets) for targets in others],
    )
    for gpu in ["8.6", "8.9"]:
        assert outcome(look, path, gpu)["outcome"] == "runs"
    assert outcome(look, path, driver="580")["outcome"] == "runs"
    for gpu, need in [("8.0", "8.6 or newer (its min_cc)"), ("9.0", "8.9 or older (its max_cc)")]:
        verdict = outcome(look, path, gpu)
        assert verdict["outcome"] == "fails"
        assert verdict["reason"] == f"the op {name} needs a GPU of CC {need}"


def test_every_op_must_run_and_is_named_after_stripping(look, samples, tmp_path):
    path = op_library(
        tmp_path / "lib.so",
        {"name": "plain", "fatbin": samples.packed("sm_80 sm_90")},
        {"name": "hopper_only", "fatbin": samples.packed("sm_90a")},
    )
    ops = {each["op"]: each["targets"] for each in look(path)["binaries"][0]["fatbins"]}
    assert ops == {"plain": ["sm_80", "sm_90"], "hopper_only": ["sm_90a"]}
    assert outcome(look, path, "9.0")["outcome"] == "runs"
    verdict = outcome(look, path, "8.0")
    assert verdict["outcome"] == "fails"
    assert "the op hopper_only has only sm_90a" in verdict["reason"]


def test_host_needs_agree_with_readelf(look, tmp_path):
    for name in ["libcuda.so.1", "libnvidia-ml.so.1", "libcudart.so.13"]:
        source = write(tmp_path / "none.c", "int none;")
        run("cc", "-shared", source, f"-Wl,-soname,{name}", "-o", tmp_path / name)
    source = "#include <stdlib.h>\nint main(int n, char **v) { return !reallocarray(*v, n, n); }"
    path = tmp_path / "program"
    links = ["-Wl,--no-as-needed", *sorted(tmp_path.glob("lib*"))]
    run("cc", write(tmp_path / "main.c", source), *links, "-o", path)
    facts = run("readelf", "--dynamic", "--version-info", path).stdout
    versions = re.findall(r"GLIBC_([\d.]+)", facts)
    result = look(path)
    assert result["glibc"] == max(versions, key=lambda text: list(map(int, text.split("."))))
    assert result["binaries"][0]["needed"] == re.findall(r"Shared library: \[(.*)\]", facts)
    assert result["driver_links"] == ["libcuda.so.1", "libnvidia-ml.so.1"]
    assert result["cpus"] == run("uname", "-m").stdout.split()
    assert (result["targets"], result["min_driver"]) == ([], None)
    assert outcome(look, path, "9.0")["reason"] == "no device code was found in it"
    assert look(tmp_path / "libcuda.so.1")["binaries"][0]["soname"] == "libcuda.so.1"


def test_every_file_is_answered_and_the_worst_sets_the_status(samples, tmp_path):
    files = [tmp_path / "missing", samples.packed("sm_90"), samples.packed("sm_80")]
    results = collforge_json("inspect", *files, "--gpu=8.0", status=2)
    assert [each["file"] for each in results] == list(map(str, files))
    assert "No such file" in results[0]["error"]
    assert [each["verdict"]["outcome"] for each in results[1:]] == ["fails", "runs"]
    assert collforge("inspect", *files, "--gpu=8.0", status=2).stderr.count("error: ") == 2
    collforge("inspect", *files[1:], "--gpu=8.0", status=1)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--gpu=hopper!", '"hopper!": expected one compute capability'),
        ("--gpu=9.0a", '"9.0a": expected one compute capability'),
        ("--gpu=8.0,9.0", '"8.0,9.0": expected one compute capability'),
        ("--gpu=8.5", "the nearest is 8.6"),
        ("--driver=12.4", "a CUDA version; the driver that came with it is 550"),
        ("--driver=535x", '"535x": expected a version'),
    ],
)
def test_a_bad_flag_is_quoted(samples, flag, words):
    assert words in collforge("inspect", samples.packed("sm_80"), flag, status=2).stderr
