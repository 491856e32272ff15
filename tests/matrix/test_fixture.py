"""Builds all the variants that this machine can, for the tests of whole packages."""

import os
import shutil
from pathlib import Path

import pytest
from harness import AS_MATRIX, WITH_MPI, collforge

FOLDER = Path(os.environ["CF_TEST_BUILD"]) / "matrix"
WANTED = {"--cuda": ["12.9", "13.0"], "--ib": ["on", "off"], "--cpu": ["x86_64", "aarch64"]}
# Few targets, and such that only CUDA 12 serves a V100.
ARCHS = "--archs=7.0 9.0"


@pytest.fixture(scope="module")
def refusals():
    """Why each value of a flag that cannot be built here cannot."""
    found = {}
    for flag, values in WANTED.items():
        for value in values:
            flags = {"--ib": "off", flag: value}
            words = [f"{name}={text}" for name, text in flags.items()]
            result = collforge("fetch", ARCHS, *words, status=None)
            assert result.returncode in (0, 1), result.stderr
            if result.returncode:
                found[flag, value] = result.stderr.strip()
    return found


def test_what_can_be_built_is_built(refusals):
    shutil.rmtree(FOLDER / "dist", ignore_errors=True)
    (FOLDER / "dist").mkdir(parents=True)
    flags = [*WITH_MPI]
    for flag, values in WANTED.items():
        left = [value for value in values if (flag, value) not in refusals]
        if not left:
            pytest.skip(refusals[flag, values[0]])
        flags.append(f"{flag}={','.join(left)}")
    folders = ["--build-dir", FOLDER / "build", "--out", FOLDER / "dist"]
    result = collforge("build", ARCHS, *flags, *folders, env=AS_MATRIX, timeout=1700)
    (FOLDER / "build.log").write_text(result.stderr)
    assert all(Path(line).is_file() for line in result.stdout.splitlines())


def test_nothing_was_left_out(refusals):
    if refusals:
        pytest.skip("; ".join(f"{flag} {value}: {why}" for (flag, value), why in refusals.items()))
    assert len(list((FOLDER / "dist").glob("collforge_cu*.whl"))) == 8
