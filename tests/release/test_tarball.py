"""The script that packs CPack's tarball again."""

import os
import tarfile

import pytest
from harness import SOURCE, run


@pytest.mark.parametrize("place", ["top", "top/staged"], ids=["CMake 3.25", "CMake 4"])
def test_it_holds_the_staged_files_wherever_cpack_left_its_own(tmp_path, place):
    staged = tmp_path / "top/staged"
    (staged / "x86_64").mkdir(parents=True)
    (staged / "x86_64/file").write_text("text")
    package = tmp_path / place / "package.tar.gz"
    package.write_text("CPack's own")
    variables = {
        "CF_PACKAGE_BUILDER": os.environ["CF_TEST_BUILDER"],
        "CPACK_GENERATOR": "TGZ",
        "CPACK_PACKAGE_FILES": package,
        "CPACK_TEMPORARY_DIRECTORY": staged,
        "CPACK_TOPLEVEL_DIRECTORY": staged.parent,
    }
    # CPack runs the first before it packs, in the same scope.
    script = tmp_path / "both.cmake"
    script.write_text(
        "".join(f"include([[{SOURCE}/packaging/{name}.cmake]])\n" for name in ["stage", "tarball"])
    )
    flags = [f"-D{name}={value}" for name, value in variables.items()]
    run("cmake", *flags, "-P", script, env={"SOURCE_DATE_EPOCH": "1700000000"})
    with tarfile.open(package) as archive:
        assert archive.getnames() == ["x86_64", "x86_64/file"]
