"""Which libcuda a process ends up with, by what it has mapped."""

import pytest
from doctor.nodes import (
    BENCH,
    COMPAT,
    COMPAT_FOLDER,
    DOCTOR,
    NEEDED,
    NEW,
    OLD,
    PROGRAM,
    SYSTEM_FOLDER,
    files_of,
    said,
)
from harness import write

ON_COMPAT = files_of(COMPAT_FOLDER, COMPAT)


def mapped(node, *steps, gpu="with", **variables):
    output = node.run(PROGRAM, *steps, "gpu", "libcuda.so.1", **variables).stdout
    assert said(output, "joined") == [gpu], output
    return said(output, "mapped")


@pytest.mark.parametrize(
    "folder", [COMPAT_FOLDER, f"{COMPAT_FOLDER}/lib.real", "/usr/local/cuda-13.0/compat"]
)
def test_an_old_driver_gives_way_to_compat_and_its_own_compilers(node, folder):
    node.system(OLD).compat(folder=folder)
    assert mapped(node) == files_of(folder, COMPAT)


def test_the_kernel_drivers_version_may_be_in_proc_only(node):
    node.system(OLD).compat().path("/sys/module/nvidia/version").unlink()
    text = f"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {OLD}  Release Build\n"
    write(node.path("/proc/driver/nvidia/version"), text + "GCC version:  gcc version 12.2.0\n")
    assert mapped(node) == ON_COMPAT


def test_a_driver_that_is_new_enough_is_kept(node):
    node.system(COMPAT).compat(f"{NEEDED + 10}.44.01")
    assert mapped(node) == files_of(SYSTEM_FOLDER, COMPAT)


@pytest.mark.parametrize("forced", ["no", "path", "new", "compat"])
def test_a_stale_compat_is_passed_over(node, forced):
    node.system(NEW).compat()
    variables = {"LD_LIBRARY_PATH": COMPAT_FOLDER} if forced == "path" else {}
    if forced in ("new", "compat"):  # the two formats of ld.so.cache
        node.cache(COMPAT_FOLDER, SYSTEM_FOLDER, form=forced)
    assert mapped(node, **variables) == files_of(SYSTEM_FOLDER, NEW)
    why = node.report(**variables)["libcuda"]["why"]
    assert f"passed over {COMPAT_FOLDER}/libcuda.so" in why and "not newer" in why


def test_compat_must_list_the_branch(node):
    node.system(OLD).compat(branches=f"470,{NEEDED}")
    output = node.run(PROGRAM, "gpu").stdout
    assert said(output, "mapped") == files_of(SYSTEM_FOLDER, OLD)
    assert "update the driver" in said(output, "failed")[0]
    assert "does not list the kernel driver's branch" in node.report(status=1)["libcuda"]["why"]


def test_the_stub_is_passed_over(node):
    stubs = node.system(NEW).stub()
    assert mapped(node, LD_LIBRARY_PATH=stubs) == files_of(SYSTEM_FOLDER, NEW)


def test_the_stub_alone_is_named_and_not_loaded(node):
    stubs = node.kernel(NEW).stub()
    result = node.run(PROGRAM, "gpu", LD_LIBRARY_PATH=stubs)
    assert result.stdout == "joined without\n" and "link stub" in result.stderr


def test_a_library_for_another_cpu_is_passed_over(node):
    other = node.system(NEW).driver("/usr/local/other", NEW).path("/usr/local/other/libcuda.so.1")
    data = other.read_bytes()
    other.write_bytes(data[:18] + b"\x15\0" + data[20:])  # POWER
    assert f"{SYSTEM_FOLDER}/libcuda.so.{NEW}" in mapped(node, LD_LIBRARY_PATH="/usr/local/other")


def test_the_setting_beats_the_rule(node):
    node.system(NEW).compat()
    assert mapped(node, COLLFORGE_LIBCUDA=f"{COMPAT_FOLDER}/libcuda.so.1") == ON_COMPAT


@pytest.mark.parametrize("setting", ["", f"{COMPAT_FOLDER}/libcuda.so.{COMPAT}"])
def test_one_that_is_loaded_beats_the_rule(node, setting):
    node.system(NEW).compat()
    found = mapped(node, f"{COMPAT_FOLDER}/libcuda.so", COLLFORGE_LIBCUDA=setting)
    assert [path for path in found if "libcuda" in path] == ON_COMPAT[:1]


def test_a_setting_that_differs_from_the_loaded_one_is_an_error(node):
    node.system(NEW).compat()
    setting = f"{COMPAT_FOLDER}/libcuda.so.1"
    output = node.run(PROGRAM, "libcuda.so.1", "gpu", COLLFORGE_LIBCUDA=setting).stdout
    [error] = said(output, "failed")
    assert setting in error and f"already loaded {SYSTEM_FOLDER}/libcuda.so.1" in error
    assert said(output, "mapped") == [f"{SYSTEM_FOLDER}/libcuda.so.{NEW}"]


def test_no_device_opens_nothing(node):
    assert node.system(OLD).compat().run(PROGRAM, "none").stdout == "joined without\n"


def test_the_bench_takes_the_same_one(node):
    node.system(OLD).compat()
    command = [BENCH, "gather", "--ranks", 2, "--max", 8, "--memory", "gpu"]
    result = node.run(*command, LD_DEBUG="files")
    started = {line.split()[-1] for line in result.stderr.splitlines() if "calling init" in line}
    assert sorted(path for path in started if path.startswith("/usr/local")) == ON_COMPAT
    assert "right" in result.stdout


def test_exec_gives_any_program_the_same_one(node):
    node.system(OLD).compat()
    output = node.run(DOCTOR, "--exec", PROGRAM, "libcuda.so", "libcuda.so.1", "gpu").stdout
    assert said(output, "mapped") == ON_COMPAT
    show = [
        DOCTOR,
        "--exec",
        "/bin/sh",
        "-c",
        'echo "$LD_LIBRARY_PATH" "$@"; exit 7',
        "sh",
        "--fit",
    ]
    assert node.run(*show, status=7).stdout == f"{COMPAT_FOLDER} --fit\n"
    assert node.run(*show, status=7, LD_LIBRARY_PATH="/a").stdout == f"{COMPAT_FOLDER}:/a --fit\n"


def test_exec_changes_the_path_only_to_beat_another(node):
    node.system(NEW).compat()
    show = [DOCTOR, "--exec", "/bin/sh", "-c", 'echo "${LD_LIBRARY_PATH-unset}"']
    assert node.run(*show).stdout == "unset\n"
    forced = node.run(*show, LD_LIBRARY_PATH=COMPAT_FOLDER).stdout
    assert forced == f"{SYSTEM_FOLDER}:{COMPAT_FOLDER}\n"
    assert "/no/file" in node.run(*show, status=1, COLLFORGE_LIBCUDA="/no/file").stderr
    assert "/no/program" in node.run(DOCTOR, "--exec", "/no/program", status=127).stderr
