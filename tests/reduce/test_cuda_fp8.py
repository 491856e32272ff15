"""8-bit floats convert on the CPU as they do in the CUDA toolkit's own header."""

from harness import SOURCE, run, toolkit


def test_conversions_are_those_of_cuda(tmp_path):
    sources = SOURCE / "tests/reduce/cuda_fp8.c", SOURCE / "runtime/reduce/f8.c"
    flags = "-O2", "-cudart=none", f"-I{SOURCE}", f"-I{SOURCE}/runtime/include"
    run(toolkit(), *flags, "-c", *sources, cwd=tmp_path)
    run("cc", *tmp_path.glob("*.o"), "-o", tmp_path / "compare")
    assert run(tmp_path / "compare").stdout == "0 differ\n"
