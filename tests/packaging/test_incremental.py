"""Fast, and never stale: which device steps a second build runs."""

import os
import shutil

import pytest
from harness import (
    NO_HEADERS,
    collforge,
    compile_steps,
    cuda_major,
    fatbin_targets,
    files_in,
    script,
    tiny_op,
    toolkit,
    write,
)


class Project:
    """Two ops, in folders with spaces, and an nvcc that logs what it compiles."""

    def __init__(self, folder):
        self.folder = folder / "a project"
        self.one = tiny_op(self.folder / "my ops/one")
        self.two = tiny_op(self.folder / "my ops/two")
        self.log = folder / "log"
        self.nvcc = script(
            self.folder / "my cuda/bin/nvcc",
            f'case " $* " in *" -o "*) echo "$*" >>"{self.log}" ;; esac\nexec "{toolkit()}" "$@"',
        )
        self.fatbin = self.folder / f"dist/fatbin/cu{cuda_major()}/one.fatbin"

    def add_flags(self, flags):
        write(self.one / "op.ini", f"kernels = kernels.cu\ncuda_flags = {NO_HEADERS} {flags}\n")

    def run(self, archs="8.0", **options):
        flags = ["--archs", archs, "--cuda", self.nvcc, f"--ops={self.one},{self.two}"]
        self.log.write_text("")
        return collforge("build", *flags, "--package=none", cwd=self.folder, **options)

    def build(self, archs="8.0", **options):
        steps = compile_steps(self.run(archs, **options))
        assert len(steps) == len(self.log.read_text().splitlines())
        return steps


def steps(ops, targets):
    return sorted(f"{op} {target}" for op in ops.split() for target in targets.split())


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    assert project.build() == steps("one two", "compute_80 sm_80")
    return project


def test_only_new_targets_are_compiled_and_old_ones_leave(project):
    assert project.build() == []
    assert project.build("8.0;9.0") == steps("one two", "compute_90 sm_90")
    assert project.build("9.0+PTX 8.0") == []
    assert fatbin_targets(project.fatbin) == ["sm_80", "sm_90", "compute_90"]
    assert project.build("9.0") == []
    assert fatbin_targets(project.fatbin) == ["sm_90"]
    assert [name.rsplit("/")[-1] for name in files_in(project.folder / "dist")] == [
        "SHA256SUMS",
        "one.fatbin",
        "two.fatbin",
        "index.json",
    ]


def test_a_header_or_a_flag_rebuilds_its_op_alone(project):
    first = project.fatbin.read_bytes()
    write(project.one / "value.cuh", "#ifndef VALUE\n#define VALUE 2\n#endif\n")
    assert project.build() == steps("one", "compute_80 sm_80")
    assert project.fatbin.read_bytes() != first
    project.add_flags("-DVALUE='3 - 2'")
    assert project.build() == steps("one", "compute_80 sm_80")
    assert project.fatbin.read_bytes() == first


def test_a_changed_toolkit_rebuilds_all_even_if_its_files_are_older(project):
    project.nvcc.write_text(project.nvcc.read_text() + "# another build\n")
    os.utime(project.nvcc, (0, 0))
    assert project.build() == steps("one two", "compute_80 sm_80")
    assert project.build(env={"NVCC_APPEND_FLAGS": "-DVALUE=5"}) == steps(
        "one two", "compute_80 sm_80"
    )


def old_header(path, value):
    os.utime(write(path, f"#define VALUE {value}\n"), (1000, 1000))
    return path


def test_an_older_file_of_the_same_size_rebuilds_its_op_alone(project):
    seen = {project.fatbin.read_bytes()}
    for value in [2, 3]:
        old_header(project.one / "value.cuh", value)
        assert project.build() == steps("one", "compute_80 sm_80")
        seen.add(project.fatbin.read_bytes())
    kernels = project.one / "kernels.cu"
    os.utime(write(kernels, kernels.read_text().replace("=", "+=")), (1000, 1000))
    assert project.build() == steps("one", "compute_80 sm_80")
    assert len(seen | {project.fatbin.read_bytes()}) == 4
    write(project.one / "unrelated.cuh", "")
    assert project.build() == []


def test_an_older_file_is_seen_after_a_build_that_failed(project):
    good = (project.two / "kernels.cu").read_text()
    write(project.one / "value.cuh", "#define VALUE 2\n")
    project.build()
    second = project.fatbin.read_bytes()
    write(project.one / "value.cuh", "#define VALUE 3\n")
    write(project.two / "kernels.cu", "__attribute__((device)) int x;\n")
    project.run(status=1)
    old_header(project.one / "value.cuh", 2)
    write(project.two / "kernels.cu", good)
    project.build()
    assert project.fatbin.read_bytes() == second


@pytest.mark.parametrize("way", ["CPATH", "CPLUS_INCLUDE_PATH", "-I", "-isystem"])
def test_another_include_folder_is_seen(project, way):
    first = project.fatbin.read_bytes()
    (project.one / "value.cuh").unlink()
    link = project.one / "current"
    for value in [1, 2]:
        old_header(project.one / f"v{value}/value.cuh", value)
    if way.startswith("-"):
        project.add_flags(f"{way} current")
    for value in [2, 1]:
        link.unlink(missing_ok=True)
        link.symlink_to(f"v{value}")
        env = {} if way.startswith("-") else {way: link.resolve()}
        project.build(env=env)
        assert (project.fatbin.read_bytes() == first) == (value == 1)
    assert project.build(env=env) == []


def test_a_fatbin_that_differs_from_the_plan_is_not_published(project):
    good = project.fatbin.read_bytes()
    project.build("9.0")
    [inner] = project.folder.glob("build/device/*/fatbin/one.fatbin")
    times = inner.stat()
    inner.write_bytes(good)
    os.utime(inner, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert 'holds "sm_80", but the plan is "sm_90"' in project.run("9.0", status=1).stderr
    assert fatbin_targets(project.fatbin) == ["sm_90"]
    assert project.build("9.0") == []


def test_a_compile_error_or_a_missing_kernel_fails_every_time_and_spares_dist(project):
    before = project.fatbin.read_bytes()
    source = project.one / "kernels.cu"
    shutil.copy(source, project.folder / "saved")
    for text, message in [
        ("nonsense", "kernels.cu"),
        ("__attribute__((device)) int x;", "holds no kernel"),
    ]:
        source.write_text(text + "\n")
        for _ in range(2):
            assert message in project.run(status=1).stderr
    assert project.fatbin.read_bytes() == before
    shutil.copy(project.folder / "saved", source)
    assert project.build() == steps("one", "compute_80 sm_80")
