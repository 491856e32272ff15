"""The examples as outside projects, built against installed DEBs and unpacked tarballs."""

import shlex

import pytest
from harness import SOURCE, fatbin_targets, run, toolkit
from systems import CPU, LAUNCHING, tool, unpack, variants

EXAMPLES = SOURCE / "examples"
THREE = [f"rank {rank} of 3: 6" for rank in range(3)]


class Place:
    def __init__(self, prefix, start=()):
        self.prefix, self.start = prefix, start

    def run(self, *command, **options):
        return run(*self.start, *command, **options)

    def cmake(self, source, folder, *flags):
        self.run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={self.prefix}", *flags)
        self.run("cmake", "--build", folder)

    def pkg_config(self):
        env = {"PKG_CONFIG_PATH": f"{self.prefix}/lib/pkgconfig"}
        return shlex.split(
            self.run("pkg-config", "--cflags", "--libs", "collforge", env=env).stdout
        )

    def launch(self, *command):
        result = self.run(tool("mpirun.openmpi"), "-n", "3", *command, env=LAUNCHING)
        return sorted(result.stdout.splitlines())


@pytest.fixture(params=["opt", "tarball"])
def place(request):
    if request.param == "opt":
        return Place("/opt/collforge/default", request.getfixturevalue("installed").seen())
    return Place(request.getfixturevalue("shared") / CPU / variants()[0])


def test_the_program_builds_with_find_package(place, tmp_path):
    place.cmake(EXAMPLES / "sum", tmp_path)
    assert place.run("env", "-i", tmp_path / "sum").stdout == "rank 0 of 1: 1\n"
    assert place.launch(tmp_path / "sum") == THREE


def test_the_program_builds_with_pkg_config(place, tmp_path):
    place.run("cc", EXAMPLES / "sum/sum.c", *place.pkg_config(), "-o", tmp_path / "sum")
    start = ["env", f"TMPDIR={tmp_path}", f"{place.prefix}/bin/collforge-run"]
    assert place.launch(*start, tmp_path / "sum") == THREE


def test_the_op_builds_with_find_package_and_its_caller_with_pkg_config(
    installed, shared, tmp_path
):
    variant = variants()[-1]
    cuda = variant.split("-")[0]
    place = Place(f"/opt/collforge/{variant}", installed.seen())
    nvcc = toolkit({"cu12": "12.9", "cu13": "13.0"}[cuda])
    flags = [f"-DCOLLFORGE_CUDA={nvcc}", "-DCMAKE_CUDA_ARCHITECTURES=90-real"]
    place.cmake(EXAMPLES / "allreduce_rmsnorm", tmp_path, *flags)
    assert fatbin_targets(tmp_path / "fatbin/allreduce_rmsnorm.fatbin") == ["sm_90"]
    place.run("cpack", "--config", "CPackConfig-allreduce_rmsnorm.cmake", "-G", "TGZ", cwd=tmp_path)
    unpack(*tmp_path.glob("*.tar.gz"), shared)

    op = shared / CPU / f"collforge-allreduce-rmsnorm-{cuda}"
    flags = [f"-I{op}/include", f"-L{op}/lib", "-lcollforge_allreduce_rmsnorm", *place.pkg_config()]
    place.run("cc", SOURCE / "tests/install/call_op.c", *flags, "-o", tmp_path / "call")
    start = shared / CPU / variant / "bin/collforge-run"
    output = run(start, tmp_path / "call", env={"COLLFORGE_VARIANT": variant}).stdout
    assert "refuses the call" in output and "has no GPU" in output
