"""Runs each libFuzzer target for CF_TEST_FUZZ_SECONDS, under ASan and UBSan, from real inputs."""

import os
import re
import shutil
import struct
import tarfile
from pathlib import Path

import pytest
from harness import SOURCE, run, write
from samples import Samples, library, member, tar, wheel

BUILD = Path(os.environ["CF_TEST_BUILD"]) / "fuzz"
SECONDS = int(os.environ.get("CF_TEST_FUZZ_SECONDS", "4"))
NAMES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))
TARGETS = "sm_90a sm_100f compute_90"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    probe = write(tmp_path_factory.mktemp("probe") / "p.c", "int LLVMFuzzerTestOneInput;")
    command = ["clang", "-fsanitize=fuzzer,address", probe, "-o", probe.with_suffix("")]
    if not shutil.which("clang") or run(*command, status=None).returncode:
        pytest.skip("Clang with libFuzzer is not installed")
    settings = [f"-DCOLLFORGE_{name}=ON" for name in ["BUILDER_ONLY", "TESTS", "SANITIZE"]]
    settings += ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_BUILD_TYPE=None"]
    settings += ["-DCMAKE_C_FLAGS=-O1 -g1 -fsanitize=fuzzer-no-link"]
    run("cmake", "-S", SOURCE, "-B", BUILD, "-GNinja", *settings)
    run("cmake", "--build", BUILD, "--target", *(f"fuzz_{name}" for name in NAMES))
    return BUILD / "bin"


def arch_list_seeds(samples):
    cases = (SOURCE / "tests/cli/arch-lists.tsv").read_bytes()
    return set(re.split(b"[\t\n]", cases))


def op_ini_seeds(samples):
    paths = [*SOURCE.glob("*/*/op.ini"), SOURCE / "builder/template/op.ini.in"]
    return [path.read_bytes() for path in paths]


def fatbin_seeds(samples):
    modes = ["none", "speed", "size"]
    return [samples.packed(TARGETS, f"--compress-mode={mode}").read_bytes() for mode in modes]


def binary_seeds(samples):
    fatbin, folder = samples.packed(TARGETS), samples.folder
    small = ["-s", "-Wl,-z,noseparate-code,-z,norelro,-soname,libp.so"]
    shutil.copy(samples.cubin("sm_90a"), folder / "a_name_of_more_than_sixteen_letters.cubin")
    run("ar", "rcs", folder / "lib.a", samples.object("sm_90"), *folder.glob("a_name*"))
    paths = [
        samples.cubin("sm_90a"),
        samples.object("sm_90"),
        library(folder / "section.so", fatbin, samples.packed("sm_100f"), flags=small),
        library(folder / "data.so", fatbin, section=".rodata", flags=small),
        folder / "lib.a",
    ]
    return [path.read_bytes() for path in paths]


def package_seeds(samples):
    folder = samples.folder
    archive = tar(
        folder / "data.tar",
        member("a/b", b"text"),
        member("a/soft", type=tarfile.SYMTYPE, linkname="b"),
        member("a/hard", type=tarfile.LNKTYPE, linkname="a/b"),
    )
    listings = [run("cmake", "-E", "tar", mode, archive).stdout for mode in ["tf", "tvf"]]
    run("ar", "rcS", folder / "p.deb", write(folder / "debian-binary", "2.0\n"), archive)
    # The start of an RPM: a lead, and a signature that gives the size of the rest.
    rpm = b"\xed\xab\xee\xdb".ljust(96, b"\0") + struct.pack(
        ">10I", 0, 0, 1, 4, 1000, 4, 0, 1, 4, 0
    )
    paths = [archive, folder / "p.deb", wheel(folder / "p.whl", {"a": b"text"})]
    return ["\0".join(listings).encode(), rpm + b"rest", *(path.read_bytes() for path in paths)]


@pytest.mark.parametrize("name", NAMES)
def test_fuzzing_finds_nothing(programs, tmp_path, name):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(globals()[f"{name}_seeds"](Samples(tmp_path))):
        (corpus / str(number)).write_bytes(seed)
    # An input that fails is kept in the build folder, and the output names it.
    flags = ["-seed=1", f"-max_total_time={SECONDS}", "-timeout=20", f"-artifact_prefix={BUILD}/"]
    result = run(
        programs / f"fuzz_{name}", *flags, corpus, env={"TMPDIR": tmp_path}, timeout=SECONDS + 120
    )
    start, end = (
        int(re.search(rf"{stage} +cov: \d+ ft: (\d+)", result.stderr)[1])
        for stage in ["INITED", "DONE"]
    )
    assert end > start, "the fuzzer reached nothing new, so it is not instrumented"
