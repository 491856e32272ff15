"""A cut or damaged file of code is an error, never a verdict."""

import os
import struct

import pytest
from harness import collforge, collforge_json, run
from samples import entries, library, patched


def assert_all_refused(tmp_path, variants, words=""):
    paths = [tmp_path / f"variant{i}" for i in range(len(variants))]
    for path, data in zip(paths, variants):
        path.write_bytes(data)
    for result in collforge_json("inspect", *paths, "--gpu=8.0", status=2):
        assert result["error"] and result["error"].startswith(result["file"]), result
        assert words in result["error"]
        assert (result["verdict"], result["targets"]) == (None, [])
    assert collforge("inspect", *paths, "--gpu=8.0", status=2).stdout == ""


@pytest.mark.parametrize("kind", ["fatbin", "cubin", "object", "library", "static library"])
def test_every_cut_is_noticed(samples, tmp_path, kind):
    fatbin, archive = samples.packed("sm_80 compute_80"), tmp_path / "lib.a"
    run("ar", "rcs", archive, samples.object("sm_80"), samples.object("sm_80", "-O1"))
    path = {
        "fatbin": fatbin,
        "cubin": samples.cubin("sm_80"),
        "object": samples.object("sm_80"),
        "library": library(tmp_path / "lib.so", fatbin),
        "static library": archive,
    }[kind]
    collforge("inspect", path, "--gpu=8.0")
    data = path.read_bytes()
    # An ar file of 8 bytes is a whole, empty one.
    lengths = {*range(8), *range(9, 80), *range(80, len(data), 61), len(data) - 2}
    if kind == "static library":
        lengths.add(data.rindex(b"\x7fELF", 0, data.rindex(b"`\n\x7fELF") + 6) - 60)
    assert_all_refused(tmp_path, [data[:length] for length in sorted(lengths)])


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_damaged_entries_are_noticed(samples, tmp_path, mode):
    data = samples.packed("sm_80 sm_90 compute_90", f"--compress-mode={mode}").read_bytes()
    variants = []
    for header, payload in entries(data):
        (size,) = struct.unpack_from("<Q", data, header + 8)
        variants += [
            patched(data, header + 4, struct.pack("<I", 0)),
            patched(data, header + 8, struct.pack("<Q", 2**64 - 8)),
            patched(data, header + 28, struct.pack("<I", 2**31)),
            patched(data, payload, bytes(size)),
            patched(data, payload + 8, b"\xff" * (size - 8)),
        ]
        if mode != "none":
            variants += [
                patched(data, header + 16, struct.pack("<I", size + 1)),
                patched(data, header + 56, struct.pack("<Q", 2**40)),
                patched(data, header + 56, struct.pack("<Q", 100)),
            ]
    assert_all_refused(tmp_path, [*variants, data + b"rubbish"], "cut short or damaged")


def test_a_header_that_names_another_gpu_than_its_cubin(samples, tmp_path):
    data = samples.packed("sm_90").read_bytes()
    variant = patched(data, entries(data)[0][0] + 28, struct.pack("<I", 80))
    assert_all_refused(tmp_path, [variant], "holds code for CC 9.0")


def test_a_small_file_is_checked_in_full_and_a_large_one_for_its_verdict(samples, tmp_path):
    good = samples.large(1, "speed").read_bytes()
    data = good + patched(good, entries(good)[0][1], bytes(64))
    small, large = tmp_path / "small.fatbin", tmp_path / "large.fatbin"
    small.write_bytes(data)
    large.write_bytes(data + bytes(32 << 20))
    assert "the image for sm_80" in collforge("inspect", small, status=2).stderr
    collforge("inspect", large)
    assert "the image for sm_80" in collforge("inspect", large, "--gpu=8.0", status=2).stderr


def test_other_files_are_refused_by_kind(tmp_path):
    assert_all_refused(tmp_path, [b""], "it is empty: expected a fatbin")
    assert_all_refused(tmp_path, [b"some text\n" * 99], "of another kind: expected a fatbin")
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe" in collforge("inspect", tmp_path / "pipe", status=2, timeout=20).stderr
