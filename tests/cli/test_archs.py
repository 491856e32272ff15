"""`collforge archs`: spellings, sources, filters and dialects."""

from pathlib import Path

import pytest
from harness import (
    KERNEL,
    NO_HEADERS,
    OPS,
    collforge,
    collforge_json,
    fatbin_targets,
    run,
    tiny_op,
    toolkit,
    write,
)

LINES = Path(__file__).with_name("arch-lists.tsv").read_text().splitlines()
CASES = [line.split("\t") for line in LINES if not line.startswith("#")]
SOURCES = ["COLLFORGE_CUDA_ARCH_LIST", "TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "NVCC_GENCODE"]


def archs(text, *flags, cuda="13.0", **options):
    return collforge("archs", "--cuda", cuda, "--archs", text, *flags, **options)


@pytest.mark.parametrize(("cuda", "text", "status", "expected"), CASES)
def test_cases(cuda, text, status, expected):
    result = archs(text, cuda=cuda, status=int(status))
    if status == "0":
        assert result.stdout == expected + "\n"
    else:
        assert result.stdout == ""
        assert expected in result.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("code=[sm_80,compute_80]", "sm_80 compute_80"),
        ('code=\\"sm_80,compute_80\\"', "sm_80 compute_80"),
        ("-gencode code=sm_80,arch=compute_80", "sm_80"),
        ("code=sm_80 arch=compute_90,code=sm_90", "sm_80 sm_90"),
    ],
)
def test_code_needs_no_arch_before_it(text, expected):
    assert archs(text).stdout == expected + "\n"


@pytest.mark.parametrize(
    "text", ["code=", "code=lto_80", "arch=compute_80", "arch=sm_80,code=sm_80"]
)
def test_an_incomplete_gencode_is_refused(text):
    assert f'"{text}" is not understood: expected a flag' in archs(text, status=2).stderr


# arch=compute_..., code=..., and what nvcc makes of them; None where it refuses.
PAIRS = [
    ("80", "sm_90a", "sm_90a"),
    ("100", "sm_103f", "sm_103f"),
    ("100f", "sm_100", "sm_100f"),
    ("100f", "sm_103", "sm_103f"),
    ("100f", "sm_103a", "sm_103a"),
    ("100f", "compute_100f", "compute_100f"),
    ("80", "compute_90", None),
    ("90", "sm_80", None),
    ("90", "sm_100f", None),
    ("90", "compute_90a", None),
    ("90a", "sm_90", None),
    ("100a", "sm_103a", None),
    ("100f", "sm_120", None),
    ("100f", "sm_120a", None),
    ("100f", "compute_100", None),
    ("103f", "sm_100f", None),
]


@pytest.mark.parametrize(("arch", "code", "expected"), PAIRS)
def test_a_gencode_means_what_it_does_to_nvcc(tmp_path, arch, code, expected):
    flag = f"-gencode=arch=compute_{arch},code={code}"
    result = archs(flag, status=0 if expected else 2)
    assert result.stdout.split() == ([expected] if expected else [])
    if not expected:
        assert f'"{flag}" is refused by nvcc' in result.stderr
        assert f"use arch=compute_{code.split('_')[1]} " in result.stderr
    source, fatbin = write(tmp_path / "k.cu", KERNEL), tmp_path / "k.fatbin"
    nvcc = [toolkit("13.0"), "-fatbin", NO_HEADERS, "-DVALUE=1"]
    refused = run(*nvcc, flag, source, "-o", fatbin, status=None).returncode
    assert ([] if refused else fatbin_targets(fatbin)) == result.stdout.split()


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("[sm_100,sm_103]", "sm_100f sm_103f"),
        ("'sm_100, sm_103',sm_80", "sm_80 sm_100f sm_103f"),
        ("[sm_100],sm_103", "sm_100f sm_103"),
        ("sm_100,compute_80", "sm_100f compute_80"),
    ],
)
def test_an_arch_applies_only_to_its_own_codes(codes, expected):
    assert archs(f"-gencode arch=compute_100f,code={codes}").stdout == expected + "\n"


def test_the_output_of_nvidia_smi_is_a_list():
    assert archs("compute_cap\r\n9.0\r\n8.0\r\n").stdout == "sm_80 sm_90\n"


@pytest.mark.parametrize("first", range(len(SOURCES)))
@pytest.mark.parametrize("blank", [None, "", " ; "])
def test_the_first_source_that_is_not_empty_wins_and_is_reported(first, blank):
    lists = ["7.5", "8.0", "8.6", "8.9"]
    env = dict(zip(SOURCES, [blank] * first + lists[first:]))
    result = archs("", env=env)
    assert result.stdout == f"sm_{lists[first].replace('.', '')}\n"
    assert f"from {SOURCES[first]}" in result.stderr
    assert archs("9.0", env=env).stdout == "sm_90\n"


def test_a_bad_item_names_its_source():
    result = archs("", env={"CUDAARCHS": "80;8o"}, status=2)
    assert 'from CUDAARCHS, "8o"' in result.stderr


def test_a_drop_says_why_which_cuda_and_which_gpus():
    notes = archs("7.0;8.0").stderr
    assert "dropped 7.0 (from --archs): CUDA 13.0 cannot build 7.0" in notes
    assert "12.9 is the last" in notes
    assert "7.0 (V100), 7.5 (T4, RTX 20); add 7.5" in notes
    assert "T4" not in archs("7.0;7.5").stderr
    assert "no GPU loses" in archs("8.0;8.6", cuda="11.0").stderr


def test_strict_refuses_a_drop_but_not_a_change():
    assert "dropped 7.0" in archs("7.0;8.0", "--strict", status=1).stderr
    assert archs("10.1;10.0;10.0f", "--strict").stdout == "sm_100f sm_110\n"


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("cmake", "80-real;90;90a-real"),
        ("torch", "8.0;9.0+PTX;9.0a"),
        (
            "NVCC",
            "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 "
            "-gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_90,code=compute_90",
        ),
    ],
)
def test_dialects_print_the_filtered_list(dialect, expected):
    assert archs("7.0 8.0 9.0a 9.0+PTX", "--format", dialect).stdout == expected + "\n"


def test_a_dialect_says_what_it_cannot_express():
    result = archs("8.0;compute_90", "--format=torch", status=1)
    assert result.stdout == ""
    assert "cannot express compute_90" in result.stderr
    assert archs("8.0;compute_90", "--format=cmake").stdout == "80-real;90-virtual\n"
    assert "3.31.8" in archs("10.0f", "--format=cmake").stderr


@pytest.mark.parametrize(
    ("ini", "expected", "note"),
    [
        ("min_cc = 9.0", "sm_90 sm_100 compute_100", "tiny needs compute capability 9.0 or newer"),
        ("max_cc = 9.0", "sm_80 sm_90", "up to 9.0"),
        ("needs_a = yes", "sm_90a sm_100a compute_100a", "9.0 (from --archs) became 9.0a"),
    ],
)
def test_an_op_gets_its_own_list(tmp_path, ini, expected, note):
    result = archs("8.0;9.0;10.0+PTX", "--op", tiny_op(tmp_path / "tiny", ini))
    assert result.stdout == expected + "\n"
    assert note in result.stderr


@pytest.mark.parametrize("text", ["8.0;8.6", "8.0+PTX;8.6"])
def test_a_gpu_above_an_ops_maximum_loses_its_code(tmp_path, text):
    notes = archs(text, "--op", tiny_op(tmp_path / "tiny", "max_cc = 8.0")).stderr
    assert "now have no code: 8.6 (A10, A40, RTX 30), 8.9" in notes
    assert "; add" not in notes


def test_limits_apply_only_with_op():
    assert archs("6.0;7.0", cuda="12.9").stdout == "sm_60 sm_70\n"
    assert archs("6.0;7.0", "--op", "allreduce", cuda="12.9").stdout == "sm_70\n"
    assert "needs CUDA 12.0" in archs("8.0", "--op", "gather", cuda="11.8", status=1).stderr
    assert ", ".join(OPS) in archs("8.0", "--op", "alreduce", status=2).stderr


def test_ptx_does_not_step_down_below_an_ops_minimum(tmp_path):
    op = tiny_op(tmp_path / "tiny", "min_cc = 10.0")
    assert "12.8 is the first" in archs("12.0+PTX", "--op", op, cuda="12.4", status=1).stderr


def test_json_holds_the_targets_and_what_became_of_the_rest():
    result = collforge_json("archs", "--cuda=12.4", "--archs=8.0;12.0+PTX")
    assert result["targets"] == ["sm_80", "compute_90"]
    assert result["list_source"] == "--archs"
    assert [change["target"] for change in result["dropped"]] == ["sm_120"]
    assert [(c["target"], c["became"]) for c in result["changed"]] == [
        ("compute_120", "compute_90")
    ]
