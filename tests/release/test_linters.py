"""The matrix, judged by the tools of each format's own ecosystem.

An exception is a pattern for the start of a finding, from its tag on, and the reason for it.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import run

DIST = Path(os.environ["CF_TEST_DIST"])
SOURCES = r".*opt/collforge/builder/share/collforge/source/"
IN_OPT = "The variants install side by side, each in a folder of /opt/collforge"
NO_ADDRESS = "The project has no mail address or home page, and makes none up"
NO_MANUAL = "The manual is --help and the pages in the builder's share/collforge/source/docs"
AS_TARBALL = "The builder holds the source tarball's files unchanged, and runs none of its scripts"
ALTERNATIVES = "The links are update-alternatives' own, and are made only where that is installed"

LINTIAN = {
    r"dir-or-file-in-opt \[opt/collforge/": IN_OPT,
    r"malformed-contact Maintainer": NO_ADDRESS,
    r"bogus-mail-host-in-debian-changelog": NO_ADDRESS,
    r"initial-upload-closes-no-bugs": "It is not an upload to Debian's archive",
    r"no-manual-page \[usr/bin/collforge\]": NO_MANUAL,
    r"package-contains-vcs-control-file" + SOURCES: AS_TARBALL,
    r"python3-script-but-no-python3-dep" + SOURCES: AS_TARBALL,
}

RPMLINT = {
    r"dir-or-file-in-opt /opt/collforge": IN_OPT,
    r"non-versioned-file-in-library-package /opt/collforge": IN_OPT,
    r"no-major-in-name": IN_OPT,
    r"(postin-without-ldconfig|library-without-ldconfig-postun) /opt/": "ldconfig skips /opt",
    r"binary-or-shlib-defines-rpath \S+ \(R\w+: \$ORIGIN/\.\./lib\)": "A program finds its variant",
    r"invalid-soname \S+ libcollforge-(nccl|mpi)\.so$": "Its ABI is another's; users preload it",
    r"no-url-tag": NO_ADDRESS,
    r"no-signature": "Signing is the publisher's step, with their key, before `collforge index`",
    r"no-documentation|no-manual-page-for-binary collforge$": NO_MANUAL,
    r"invalid-license Apache-2.0": "It is the SPDX name, and Debian's rpmlint knows no licenses",
    r"requires-on-release": "A release may have other targets, so headers follow their runtime's",
    r"missing-hash-section": "There is a GNU hash table, which glibc has read since 2.5",
    r"symlink-should-be-relative /usr/bin/collforge ": "It must hold where /usr or /opt is a link",
    r"alternative-(link|generic-name)-missing": ALTERNATIVES,
    r"update-alternatives-requirement-missing": ALTERNATIVES,
    r"dangerous-command-in-%(post ln|preun rm)$": "They list and unlist the variant's own module",
    r"update-alternatives-postun-call-missing": "It is called in %preun, while the files are there",
    r"(devel-file-in-non-devel-package|env-script-interpreter|hidden-file-or-dir"
    r"|version-control-internal-file|zero-length)" + SOURCES: AS_TARBALL,
}


def sample(extension):
    """These two are slow, so they get each kind of package, CUDA major, IB choice and CPU once."""
    x86, arm = {"deb": ["_amd64", "_arm64"], "rpm": [".x86_64", ".aarch64"]}[extension]
    patterns = [f"*-cu13-ib*{x86}", f"*-cu12-noib*{arm}", f"*-builder*{x86}", f"*-openmpi*{x86}"]
    found = [path for pattern in patterns for path in DIST.glob(f"{pattern}.{extension}")]
    return found or sorted(DIST.glob(f"*.{extension}"))


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def assert_only_exceptions(findings, exceptions):
    # That one is always there, so its absence means that the tool did not look.
    assert any(finding.startswith("dir-or-file-in-opt") for finding in findings)
    left = {each for each in findings if not any(re.match(known, each) for known in exceptions)}
    assert not left, "\n".join(sorted(left))


def test_lintian():
    flags = ["--allow-root", "--no-cfg", "--tag-display-limit=0", "--fail-on=none"]
    output = run(program("lintian"), *flags, *sample("deb")).stdout
    assert_only_exceptions(re.findall(r"(?m)^[EW]: \S+: (.*)", output), LINTIAN)


def test_rpmlint():
    output = run(program("rpmlint"), *sample("rpm"), status=None).stdout
    assert f"{len(sample('rpm'))} packages and 0 specfiles checked" in output
    assert_only_exceptions(re.findall(r"(?m)^\S+: [EW]: (.*)", output), RPMLINT)


@pytest.fixture
def wheels():
    return sorted(DIST.glob("*.whl")) or pytest.skip("the matrix has no wheels")


def test_auditwheel_allows_each_wheels_tag(wheels):
    pytest.importorskip("auditwheel")
    for wheel in wheels:
        text = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
        allowed = re.search(r'consistent with the .* tag: "manylinux_2_(\d+)_(\w+)"', text)
        minor, cpu = re.search(r"manylinux_2_(\d+)_(\w+)", wheel.name).groups()
        assert allowed and int(allowed[1]) <= int(minor) and allowed[2] == cpu, text


def test_twine(wheels):
    pytest.importorskip("twine")
    output = run(sys.executable, "-m", "twine", "--no-color", "check", "--strict", *wheels).stdout
    assert output.count("PASSED") == len(wheels)
