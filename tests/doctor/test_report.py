"""What the doctor says of one node."""

import os
import re
import shutil

import pytest
from doctor.nodes import BUILD, COMPAT, DOCTOR, MAJOR, NEW, OLD, SYSTEM_FOLDER, VARIANT, said
from harness import run, verbs_references

HAS_IB = VARIANT.endswith("-ib")


def copy_package(folder):
    for name in "bin/collforge-doctor", "lib/libcollforge.so.1":
        (folder / name).parent.mkdir()
        shutil.copy(BUILD / name, folder / name)
    return folder / "bin/collforge-doctor", folder / "lib/libcollforge.so.1"


def turn_cubins_into_ptx(library):
    sections = run("readelf", "--wide", "--sections", library).stdout
    found = re.search(r"\.nv_fatbin +\w+ +\w+ (\w+) (\w+)", sections)
    at, size = int(found[1], 16), int(found[2], 16)
    end, data = at + size, bytearray(library.read_bytes())

    def field(start, size):
        return int.from_bytes(data[at + start : at + start + size], "little")

    while at < end:
        if field(0, 4) == 0xBA55ED50:
            at += 16
        else:
            data[at] = 1
            at += field(4, 4) + field(8, 8)
    library.write_bytes(data)


def test_a_login_node_is_fine(node):
    report = node.report()
    assert (report["format"], report["variant"], report["gpus"]) == (1, VARIANT, [])
    assert report["libcuda"]["source"] == "none" and report["notes"] == []
    assert report["collective"] == {"result": "right", "transport": "shm", "error": None}
    assert node.fit()[0] > 0
    assert "link stub" in node.report(LD_LIBRARY_PATH=node.stub())["notes"][0]
    node.driver(SYSTEM_FOLDER, NEW).cache(SYSTEM_FOLDER)
    assert node.report(CF_TEST_FAULT="init 100")["gpus"] == []


@pytest.mark.parametrize("fault", ["init 34", "init 999"])
def test_a_libcuda_that_does_not_start_matters_only_with_a_gpu(node, fault):
    node.driver(SYSTEM_FOLDER, NEW).cache(SYSTEM_FOLDER)
    assert "does not start" in node.report(CF_TEST_FAULT=fault)["notes"][0]
    node.report(status=1, CF_TEST_FAULT=fault, COLLFORGE_LIBCUDA=f"{SYSTEM_FOLDER}/libcuda.so.1")
    node.pci_gpu().report(status=1, CF_TEST_FAULT=fault)


def test_a_good_node(node):
    node.system(OLD).compat()
    report = node.report(CF_TEST_GPUS=2)
    assert report["kernel_driver"] == OLD
    assert (report["libcuda"]["source"], report["libcuda"]["version"]) == ("compat", COMPAT)
    found = [(gpu["cc"], gpu["code"], gpu["collective"]["result"]) for gpu in report["gpus"]]
    assert found == [("9.0", "cubin", "right")] * 2
    text = node.run("prlimit", "--memlock=32768", DOCTOR).stdout
    assert said(text, "memlock") == ["32 KiB"] and "cubin sm_90" in said(text, "GPU")[0]
    assert "forward compatibility" in text and not said(text, "problem")


def test_a_wrong_result_is_caught(node):
    # The stand-in runs none of an op's own kernels.
    report = node.system(NEW).report(status=1, COLLFORGE_PEER_ACCESS="on")
    assert "on GPU 0 failed: the result is wrong" in report["problems"][0]


def test_a_gpu_with_no_code(node):
    report = node.system(NEW).report(status=1, CF_TEST_CC=35)
    assert (report["gpus"][0]["code"], report["gpus"][0]["collective"]) == ("nothing", None)
    assert node.fit(CF_TEST_CC=35) == (0, report["problems"][0])


def test_the_fit_prefers_cubins_and_then_the_systems_driver(new_node, tmp_path):
    doctor, library = copy_package(tmp_path)
    turn_cubins_into_ptx(library)
    new, old = new_node().system(NEW), new_node().system(OLD)
    assert new.report(doctor, LD_LIBRARY_PATH=BUILD / "lib")["gpus"][0]["code"] == "PTX"
    score, reason = old.fit()
    assert score == 0 and f"install the cu{MAJOR - 1} variant" in reason
    assert new.fit()[0] > old.compat().fit()[0] > new.fit(doctor)[0] > 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("init hang", "hung for 3 s"),
        ("init crash", "crashed (Killed)"),
        ("init exit", "crashed (exit status 0)"),
        ("init 34", "link stub"),
        ("init 803", "does not match the kernel driver, so reboot"),
        ("init 804", "which this GPU cannot use"),
    ],
)
def test_a_broken_driver_leaves_the_report_whole(node, fault, words):
    variables = {
        "CF_TEST_FAULT": fault,
        "COLLFORGE_DETECTION_TIMEOUT": 3 if "hang" in fault else 60,
    }
    report = node.system(NEW).report(status=1, **variables)
    assert words in report["problems"][0] and report["collective"]["result"] == "right"
    assert node.fit(**variables) == (0, report["problems"][0])


@pytest.mark.parametrize(
    ("fault", "words"), [("hang", "hung"), ("crash", "crashed"), ("222", "older than the PTX")]
)
def test_a_driver_that_breaks_in_the_collective(node, fault, words):
    timeout = 2 if fault == "hang" else 60
    report = node.system(NEW).report(
        status=1, CF_TEST_FAULT=f"load {fault}", COLLFORGE_TIMEOUT=timeout
    )
    assert words in report["gpus"][0]["collective"]["error"]


def test_gpus_that_lie_idle(node):
    assert "modprobe nvidia" in node.pci_gpu().report(status=1)["problems"][0]
    assert "must ask for GPUs" in node.kernel(NEW).report(status=1)["problems"][0]
    assert "hides all GPUs" in node.report(CUDA_VISIBLE_DEVICES="")["notes"][0]
    assert node.fit()[0] > 0


def test_a_gpu_that_the_driver_does_not_show(node):
    node.system(NEW).pci_gpu("0000:2a:00.0")
    assert "has 2 NVIDIA GPUs and this process sees 1" in node.report()["notes"][0]
    assert node.report(CF_TEST_GPUS=2)["notes"] == []


def test_an_adapter_that_the_variant_cannot_use(node):
    assert "COLLFORGE_TRANSPORT" in node.report(status=1, COLLFORGE_TRANSPORT="ib")["problems"][0]
    node.path("/sys/class/infiniband/mlx5_0").mkdir(parents=True)
    [finding] = node.report(status=int(HAS_IB))["problems" if HAS_IB else "notes"]
    assert "mlx5_0" in finding and ("rdma-core" if HAS_IB else f"cu{MAJOR}-ib") in finding
    assert node.report(COLLFORGE_TRANSPORT="tcp")["notes"] == [finding]
    assert bool(verbs_references(DOCTOR)) == HAS_IB


def test_a_users_text_stays_text(node):
    path = '/no/"such\\\n\x1b[2J%s\u00e9'
    setting = path + os.fsdecode(b"\xff")
    assert node.report(status=1, COLLFORGE_LIBCUDA=setting)["libcuda"]["path"] == path + "\ufffd"
    assert node.fit(COLLFORGE_LIBCUDA=setting)[0] == 0
    assert "\x1b" not in node.run(DOCTOR, status=1, COLLFORGE_LIBCUDA=setting).stdout
    assert '"soon"' in node.report(status=1, COLLFORGE_TIMEOUT="soon")["problems"][0]


def test_a_damaged_package(node, tmp_path):
    doctor, library = copy_package(tmp_path)
    library.write_bytes(library.read_bytes()[:5000])
    assert "damaged" in node.report(doctor, status=1)["problems"][0]
    library.unlink()
    assert node.fit(doctor)[0] == 0


@pytest.mark.parametrize("words", ["--jsn", "--json --fit", "--exec", "--fit x"])
def test_bad_usage(words):
    result = run(DOCTOR, *words.split(), status=2)
    assert f'"{words.split()[-1]}"' in result.stderr and not result.stdout


def test_it_exports_no_name_of_the_library():
    assert " cf_" not in run("nm", "--dynamic", "--defined-only", DOCTOR).stdout
