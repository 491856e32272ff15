"""The doctor and the choice of libcuda under a launcher, on nodes that differ."""

import json

import pytest
from doctor.nodes import (
    COMPAT,
    COMPAT_FOLDER,
    DOCTOR,
    NEW,
    OLD,
    PROGRAM,
    RELAYED,
    SYSTEM_FOLDER,
    files_of,
    said,
)
from harness import script
from launch.jobs import LIMIT, NO_LEAK_CHECK, tool


@pytest.fixture(autouse=True)
def variables(jobs):
    jobs.variables |= NO_LEAK_CHECK | RELAYED | {"COLLFORGE_TIMEOUT": str(LIMIT)}


def doctor(jobs, ranks, *flags):
    """Each rank is a node and its variables. Returns the report and the exit status of all."""
    command = [tool("mpiexec.hydra")]
    for node, variables in ranks:
        words = [*node.enter, "env", *variables, DOCTOR, *flags]
        command += ["-n", 1, "sh", "-c", '"$@"; echo $? >>statuses', "sh", *words, ":"]
    output = jobs.start(*command[:-1]).communicate(timeout=2 * LIMIT)[0]
    statuses = (jobs.home / "statuses").read_text().split()
    (jobs.home / "statuses").unlink()
    assert statuses == statuses[:1] * len(ranks), output
    return output, int(statuses[0])


def on(node, name, *variables):
    return node, [f"COLLFORGE_HOST_ID={name}", *variables]


def test_the_node_that_differs_is_pointed_out(jobs, new_node):
    old, new = new_node().system(OLD).compat(), new_node().system(NEW)
    output, status = doctor(jobs, [on(old, "a"), on(new, "b"), on(new, "c"), on(new, "b")])
    assert status == 0 and [line[:2] for line in said(output, "ok")] == ["a:", "b:", "c:"]
    assert said(output, "differs") == [
        f"a has kernel driver {OLD}, where 2 of 3 nodes have {NEW}",
        f"a has libcuda compat {COMPAT}, where 2 of 3 nodes have system {NEW}",
    ]
    assert said(output, "collective") == [
        "GPUs of all ranks: right, by tcp",
        "host memory of all ranks: right, by tcp",
    ]


def test_nodes_with_broken_drivers_still_appear(jobs, node):
    node.system(NEW)
    hang = ["CF_TEST_FAULT=init hang", "COLLFORGE_DETECTION_TIMEOUT=2"]
    ranks = [on(node, 'a"'), on(node, "b", *hang), on(node, "c"), on(node, "d")]
    output, status = doctor(jobs, [*ranks, on(node, "e", "CF_TEST_FAULT=init crash")], "--json")
    report = json.loads(output)
    assert (status, report["format"], report["ok"], report["ranks"]) == (1, 1, False, 5)
    found = {node["host"]: (node["ok"], node["differs"]) for node in report["nodes"]}
    good, bad = (True, []), (False, ["gpus"])
    assert found == {'a"': good, "b": bad, "c": good, "d": good, "e": bad}
    assert "hung" in report["nodes"][1]["problem"] and "crashed" in report["nodes"][4]["problem"]
    assert (report["collective"]["result"], report["gpu_collective"]) == ("right", None)


def test_nodes_without_the_transport_still_appear(jobs, node):
    output, status = doctor(jobs, [on(node, name, "COLLFORGE_TRANSPORT=ib") for name in "ab"])
    assert status == 1 and len(said(output, "FAILED")) == 2
    assert said(output, "collective") == ["host memory of all ranks: failed"]


def test_a_failure_of_the_job_alone_counts(jobs, node):
    other = on(node, "b", "COLLFORGE_TRANSPORT=tcp"), on(node, "b", "COLLFORGE_TRANSPORT=ib")
    output, status = doctor(jobs, [on(node, "a"), *other])
    assert status == 1 and len(said(output, "ok")) == 2
    assert said(output, "problem")[0].startswith("the job, on host memory: ")


def test_ranks_started_over_ssh_each_take_their_own(jobs, new_node, ssh):
    old, new = new_node().system(OLD).compat(), new_node().system(NEW).compat()
    old, new = (" ".join(map(str, node.enter)) for node in (old, new))
    choose = f'[ $COLLFORGE_HOST_ID = 127.0.0.2 ] && exec {old} "$@"\nexec {new} "$@"'
    job = [tool("mpirun.openmpi"), "--mca", "plm_rsh_agent", ssh, "--mca", "rtc", "^hwloc"]
    job += ["--host", "127.0.0.2,127.0.0.3", "-n", 2, script(jobs.home / "enter", choose)]
    output = "\n".join(jobs.run(*job, PROGRAM, "gpu"))
    assert said(output, "joined") == ["with"] * 2
    assert said(output, "mapped") == files_of(COMPAT_FOLDER, COMPAT) + files_of(SYSTEM_FOLDER, NEW)
    report = json.loads(jobs.start(*job, DOCTOR, "--json").communicate(timeout=LIMIT)[0])
    assert [node["libcuda"] for node in report["nodes"]] == [f"compat {COMPAT}", f"system {NEW}"]
    assert report["ok"] and report["gpu_collective"]["result"] == "right"
