"""collforge report."""

import re

import pytest
from harness import SOURCE, collforge, collforge_json, run, script, tiny_op, toolkit, write

NO_GPU = {"COLLFORGE_IGNORE_CUDA_DETECTION": "1"}
LIST = "7.0;8.0;9.0+PTX"


def sections(*flags, env=NO_GPU, **options):
    """The report's text as {title: {label: text}}, with wrapped and repeated rows joined."""
    found = {}
    for block in collforge("report", *flags, env=env, **options).stdout.strip().split("\n\n"):
        title, *lines = block.splitlines()
        rows, label = found.setdefault(title, {}), None
        for line in lines:
            label = line[:15].strip() or label
            rows[label] = f"{rows.get(label, '')} {line[16:]}".strip()
    return found


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = SOURCE / "tests/cli/stand_in_libcuda.c"
    run("cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": folder}


def test_the_machine_is_described(tmp_path):
    header = write(tmp_path / "include/infiniband/verbs.h", "void *ibv_reg_mr_iova2();")
    env = {**NO_GPU, "TORCH_CUDA_ARCH_LIST": LIST, "CMAKE_PREFIX_PATH": f"/no:{tmp_path}"}
    rows = sections("--cuda", toolkit("13.0"), env=env)["This machine"]
    assert re.match(r"CUDA 13\.0\.\d+ \(/.*nvcc, from --cuda\)", rows["toolkit"])
    compiler = re.fullmatch(r"GCC ([\d.]+) \((.*)\)", rows["host compiler"])
    assert run(compiler[2], "-dumpfullversion").stdout.strip() == compiler[1]
    assert rows["arch list"] == f'"{LIST}" from TORCH_CUDA_ARCH_LIST'
    assert rows["IB headers"] == str(header)
    assert rows["local GPUs"] == "none: COLLFORGE_IGNORE_CUDA_DETECTION is set"


@pytest.mark.parametrize("flags", [[], ["--archs", LIST], ["--archs=all"]])
def test_it_fits_one_screen(flags):
    lines = collforge("report", "--cuda=13.0", *flags).stdout.splitlines()
    assert 10 < len(lines) <= 24
    assert max(len(line) for line in lines if "/" not in line) <= 100


def test_a_gpu_above_an_ops_maximum_gets_nothing(tmp_path):
    op = tiny_op(tmp_path / "tiny", "max_cc = 8.6")
    flags = ["--cuda=13.0", "--archs=8.0+PTX", "--ops", op]
    rows = sections(*flags)["tiny"]
    assert (rows["cubin for"], rows["PTX only for"]) == ("A100, A30, A10, A40, RTX 30", "-")
    assert {"L40", "H100"} <= set(rows["nothing for"].split(", "))
    known = collforge_json("report", *flags, env=NO_GPU)["known_gpus"]
    assert [gpu["cc"] for gpu in known if gpu["ops"]["tiny"] != "none"] == ["8.0", "8.6"]


def test_ops_that_fare_alike_share_a_section():
    _, (title, rows) = sections("--cuda=13.0", "--archs", LIST).items()
    assert {"allreduce", "gather", "scatter"} <= set(title.split(", "))
    assert rows["kept"] == "sm_80 sm_90 compute_90"
    assert re.match(r"7\.0: CUDA 13\.0 .*12\.9 is the last to build it", rows["dropped"])
    for label, gpus in [
        ("cubin for", {"A100", "L40", "H100"}),
        ("PTX only for", {"B200", "RTX 50"}),
        ("nothing for", {"V100", "T4", "Jetson Orin"}),
    ]:
        assert gpus <= set(rows[label].split(", "))


def test_ops_that_drop_a_target_for_the_same_limit_share_a_section():
    _, rows = sections("--cuda=12.9", "--archs=6.0;7.0").values()
    assert rows["dropped"] == "6.0: each op needs compute capability 7.0 or newer"


def test_an_op_with_limits_has_its_own_section_and_coverage(tmp_path):
    op = tiny_op(tmp_path / "hopper", "min_cc = 9.0\nneeds_a = yes")
    flags = ["--cuda=13.0", "--archs=8.0;8.6;9.0", f"--ops=allreduce,{op}"]
    found = sections(*flags)
    assert list(found) == ["This machine", "allreduce", "hopper"]
    rows = found["hopper"]
    assert (rows["kept"], rows["cubin for"], rows["PTX only for"]) == ("sm_90a", "H100, H200", "-")
    assert rows["dropped"] == "8.0, 8.6: hopper needs compute capability 9.0 or newer"
    assert rows["changed"].startswith("9.0 to 9.0a: ")

    report = collforge_json("report", *flags, env=NO_GPU)
    gpus = {gpu["cc"]: gpu for gpu in report["known_gpus"]}
    assert gpus["8.0"]["ops"] == {"allreduce": "cubin", "hopper": "none"}
    assert [gpus[cc]["code"] for cc in ["7.5", "8.9", "10.0"]] == ["none", "cubin", "none"]
    assert (
        report["ops"]
        == collforge_json("build", "--dry-run", "--package=none", *flags)["toolkits"][0]["ops"]
    )


def test_local_gpus_are_shown_even_with_a_list(driver):
    flags = ["--cuda=13.0", "--archs=compute_90"]
    report = collforge_json("report", *flags, env=driver)
    gpus = report["local_gpus"]
    assert {(gpu["cc"], gpu["code"]) for gpu in gpus} == {("9.0", "ptx"), ("8.6", "none")}
    assert report["no_gpu_reason"] is None
    row = sections(*flags, env=driver)["This machine"]["local GPUs"]
    assert all(f"{gpu['name']} ({gpu['cc']})" in row for gpu in gpus)
    assert row.endswith("the driver is for CUDA 13.0")


def test_a_driver_too_old_for_the_toolkit_is_pointed_out(tmp_path):
    text = (SOURCE / "tests/cli/stand_in_libcuda.c").read_text().replace("13000", "12040")
    run("cc", "-shared", "-fPIC", write(tmp_path / "old.c", text), "-o", tmp_path / "libcuda.so.1")
    env = {"LD_LIBRARY_PATH": tmp_path}
    assert "needs driver 580" in sections("--cuda=13.0", env=env)["This machine"]["local GPUs"]
    assert "needs driver" not in sections("--cuda=12.9", env=env)["This machine"]["local GPUs"]


def test_a_switch_keeps_the_driver_unloaded(driver, tmp_path):
    env = {**driver, "CF_TEST_DRIVER_LOG": tmp_path / "log"}
    assert collforge_json("report", env={**env, **NO_GPU})["local_gpus"] == []
    assert not (tmp_path / "log").exists()
    collforge("report", env=env)
    assert (tmp_path / "log").read_text() == "loaded\n"


def test_a_toolkit_that_is_not_installed_is_not_fetched(tmp_path):
    found = sections("--cuda=12.3", env={**NO_GPU, "COLLFORGE_CACHE": tmp_path})
    assert found["This machine"]["toolkit"] == "CUDA 12.3 (not installed)"
    assert found["This machine"]["host compiler"].startswith("not checked")
    assert not list(tmp_path.iterdir())


def test_a_host_compiler_that_does_not_serve_is_a_finding(tmp_path):
    env = {**NO_GPU, "CUDAHOSTCXX": script(tmp_path / "broken++", "exit 1")}
    report = collforge_json("report", "--cuda", toolkit("13.0"), env=env)
    assert report["host_compiler"] is None
    assert "broken++" in report["host_compiler_problem"]
    assert report["targets"]


def test_with_nothing_left_the_report_is_shown_and_the_status_is_1():
    _, rows = sections("--cuda=13.0", "--archs=7.0", status=1).values()
    assert rows["kept"] == "nothing, so it is not built"
    assert "12.9" in rows["dropped"]


def test_a_bad_list_is_quoted():
    result = collforge("report", "--archs=8.0;Hoper", status=2)
    assert '"Hoper"' in result.stderr
    assert result.stdout == ""
