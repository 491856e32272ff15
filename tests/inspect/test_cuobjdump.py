"""NVIDIA's own libraries, image by image against NVIDIA's own tool."""

import collections
import re

import pytest
from harness import find_cuobjdump, run, toolkit

LIBRARIES = ["libnccl.so", "libcurand.so", "libcublasLt.so", "libcudadevrt.a"]


def find_library(name):
    top = toolkit().resolve().parents[1]
    found = sorted(path for folder in ["lib", "lib64"] for path in (top / folder).glob(f"{name}*"))
    return found[0] if found else pytest.skip(f"{top} has no {name}")


@pytest.mark.parametrize("name", LIBRARIES)
def test_every_image_is_counted_as_cuobjdump_counts_it(look, name):
    path = find_library(name)
    listing = run(find_cuobjdump(), "-lelf", "-lptx", path).stdout
    # Some versions show an f target as plain.
    expected = collections.Counter(
        f"{'sm' if kind == 'cubin' else 'compute'}_{target}"
        for target, kind in re.findall(r"\.sm_(\d+a?)f?\.(cubin|ptx)$", listing, re.MULTILINE)
    )
    result = look(path)
    counted = collections.Counter()
    for fatbin in result["binaries"][0]["fatbins"]:
        for target in fatbin["targets"]:
            counted[target.rstrip("f")] += fatbin["count"]
    assert expected
    assert counted == expected
    assert {target.rstrip("f") for target in result["targets"]} == set(expected)


@pytest.mark.parametrize("name", LIBRARIES)
def test_they_run_on_an_h100_and_not_on_a_k40(look, name):
    path = find_library(name)
    assert look(path, "--gpu=H100")["verdict"]["outcome"] == "runs"
    assert look(path, "--gpu=3.5", status=1)["verdict"]["outcome"] == "fails"
