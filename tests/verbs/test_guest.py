"""Real rdma-core on Soft-RoCE. One guest runs all cases in order, and tests read the results."""

import json
import re
import secrets
import shlex

import pytest
from harness import BUILDER, SOURCE, run, write
from verbs.guest import kernel, run_in_guest
from verbs.variant import BENCH, BUILD, cached, needs_ib

pytestmark = needs_ib

MTU = 4096
LARGE = 2 << 20
SHAPES = {"allreduce": (4, 2), "scatter": (5, 3), "gather": (4, 2)}  # ranks and nodes
ON_ADAPTER = shlex.quote(str(BUILD / "tests/verbs/verbs_on_adapter"))
ON_DEMAND = shlex.quote(str(BUILD / "tests/net/net_switchboard"))
RELAY = shlex.quote(str(BUILD / "tests/host/host_relay"))
PAIRWISE = shlex.quote(str(BUILD / "tests/pairwise/pairwise_relay"))
STRESS = shlex.quote(str(BUILD / "bin/stress_host"))
FAULT_TABLE = shlex.quote(str(BUILD / "tests/faults/fault_table"))
FAULTS = [
    "mismatch/verbs/*/host",
    "refusal/verbs/*/stand-in",
    "stop/verbs/*/host",
    "abort/verbs/*/stand-in",
    "orphan/verbs/alone/host",
    "exit_after_last/verbs/alone/host",
    "kill_during/verbs/lane/stand-in",
    "kill_during_one_late/verbs/alone/host",
]
RANK = shlex.quote(str(BUILD / "tests/cluster/cluster_rank"))
DOCTOR = shlex.quote(str(BUILD / "bin/collforge-doctor"))
STAND_IN = shlex.quote(str(BUILD / "tests/runtime/libcf_fake_cuda.so"))

FIRST_ADAPTER = """
ip link set lo up
ip link add d0 mtu 9000 type dummy
ip address add 10.7.0.1/24 dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0
"""

# Two more, joined by a cable. One has a smaller MTU, and its IPv4 address at another index.
TWO_ADAPTERS = """
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
ip link add v1 mtu 9000 type veth peer name v2 mtu 1500
ip address add 169.254.0.2/16 dev v2
ip address add 10.8.0.1/24 dev v1
ip address add 10.8.0.2/24 dev v2
ip link set v1 up
ip link set v2 up
rdma link add rxe1 type rxe netdev v1
rdma link add rxe2 type rxe netdev v2
"""

# Packets between those two then vanish, with no sign at either end.
CUT = """ip neighbour replace 10.8.0.2 lladdr 02:00:00:00:00:09 dev v1
ip neighbour replace 10.8.0.1 lladdr 02:00:00:00:00:09 dev v2"""


def bench(op="allreduce", shape=(2, 2), env="", sizes="--max 8", program=BENCH):
    """On integers, because the guest emulates floating point slowly."""
    team = "--ranks {} --nodes {}".format(*shape) if shape else ""
    flags = f"--memory host --type i32 {team} {sizes} --json"
    return f"env {env} {shlex.quote(str(program))} {op} {flags}"


def hiding(folder, command, then="true"):
    inside = f"mount -t tmpfs hidden {folder}; {then}; {command}"
    return f"unshare --mount sh -ec {shlex.quote(inside)}"


def with_peermem(command):
    """The stand-in's GPU memory is the host's, so Soft-RoCE takes it if the module seems loaded."""
    return hiding("/sys/module", command, then="mkdir /sys/module/nvidia_peermem")


def limited(kib, command):
    return f"ulimit -l {kib}; setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock {command}"


def pair(first, second, env=""):
    """Two unlike nodes of one rank each. Ends with their statuses on stderr."""
    job = "WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
    return f"""
        export {job} {env}
        export COLLFORGE_SECRET={secrets.token_hex()} COLLFORGE_JOIN_DIR=/dev/shm/join
        set +e
        (export RANK=0 COLLFORGE_HOST_ID=alpha; {first}) &
        (export RANK=1 COLLFORGE_HOST_ID=beta; {second})
        second=$?
        wait $!
        echo statuses $? $second >&2
    """


def with_cut():
    """The cut comes between two calls. TCP goes over loopback, so it parts only the adapters."""
    said = "/dev/shm/said"
    wait = f"until [ $(wc -l <{said}) -ge 4 ]; do sleep 0.3; done"
    orders = f"echo check 999 1; {wait}; {CUT}; echo check 999 2"
    ranks = (f"({orders}) | COLLFORGE_IB_DEVICE=rxe{end} {RANK} >>{said}" for end in (1, 2))
    return f": >{said}; {pair(*ranks)} cat {said}"


def build_without_ib(folder):
    fatbins = cached("COLLFORGE_FATBIN_DIR") or BUILD / "fatbin"
    run(
        *("cmake", "-S", SOURCE, "-B", folder, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"),
        *("-DCOLLFORGE_USE_IB=OFF", f"-DCOLLFORGE_BUILDER={BUILDER}"),
        *(f"-DCOLLFORGE_REUSE_{scope}={BUILD}" for scope in ("CPU", "TOOLKIT")),
        f"-DCOLLFORGE_SANITIZE={cached('COLLFORGE_SANITIZE')}",
        f"-DCOLLFORGE_FATBIN_DIR={fatbins}",
        f"-DCMAKE_CUDA_ARCHITECTURES={cached('CMAKE_CUDA_ARCHITECTURES')}",
    )
    run("cmake", "--build", folder, "--target", "collforge-bench")
    return folder / "bin/collforge-bench"


def lacking_cases(folder):
    broken = write(folder / "broken/libibverbs.so.1", "").parent
    lacking = {
        "adapter": hiding("/dev/infiniband", bench(shape=None)),
        "library": bench(shape=None, env=f"LD_LIBRARY_PATH={shlex.quote(str(broken))}"),
        "variant": bench(shape=None, program=build_without_ib(folder / "no-ib")),
    }
    return {
        f"lacks_{what}_{wish}": pair(bench(shape=None), command, f"COLLFORGE_TRANSPORT={wish}")
        for what, command in lacking.items()
        for wish in ("auto", "ib")
    }


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    kernel()  # skips before anything is built
    both = f"--min {LARGE >> 15} --max {LARGE} --factor 32768"
    relay = f"env COLLFORGE_TRANSPORT=ib COLLFORGE_LOG=info {RELAY} cluster"
    doctor = f"env COLLFORGE_DETECTION_TIMEOUT=120 {DOCTOR}"
    on_gpu = f"env COLLFORGE_LIBCUDA={STAND_IN} COLLFORGE_PEER_ACCESS=off {doctor} --json"
    commands = {
        "first_adapter": FIRST_ADAPTER,
        "links": f"{ON_ADAPTER} 'links_*'",
        "on_demand": f"{ON_DEMAND} ib",
        "pairwise": f"env COLLFORGE_TRANSPORT=ib CF_TEST_NODES=abc {PAIRWISE} together peer_dies",
        "stress": f"env COLLFORGE_TRANSPORT=ib CF_TEST_CALLS=200 {STRESS} abc",
        "gpudirect": with_peermem(f"{ON_ADAPTER} 'gpudirect_*'"),
        "no_peermem": f"{ON_ADAPTER} 'no_peermem_*'",
        **{op: bench(op, shape, sizes=both) for op, shape in SHAPES.items()},
        "tcp": bench(env="COLLFORGE_TRANSPORT=tcp", sizes=both),
        "relay_gpudirect": with_peermem(f"COLLFORGE_GPUDIRECT=on {relay}"),
        "faults": f"{FAULT_TABLE} --verbs --jobs=3 {shlex.join(FAULTS)}",
        "low_limit": limited(64, bench()),
        "usual_limit": limited(8192, bench()),
        "unknown_device": bench(env="COLLFORGE_IB_DEVICE=mlx5_0"),
        "doctor": with_peermem(on_gpu),
        "doctor_low_limit": limited(64, f"{doctor} --json"),
        "doctor_fit": f"{doctor} --fit; COLLFORGE_TRANSPORT=tcp {doctor} --fit",
        **lacking_cases(tmp_path_factory.mktemp("lacking")),
        "two_adapters": TWO_ADAPTERS,
        "across": pair(
            *(
                bench(shape=None, env=f"COLLFORGE_IB_DEVICE={name}", sizes="--min 64K --max 64K")
                for name in ("rxe1", "rxe2:1")
            ),
            env="COLLFORGE_LOG=debug",
        ),
        "rails": bench(shape=(6, 2), env="COLLFORGE_IB_DEVICE=rxe0,rxe1 COLLFORGE_LOG=info"),
        "down": "ip link set d0 down; "
        + bench(env="COLLFORGE_IB_DEVICE=rxe0 COLLFORGE_TRANSPORT=ib"),
        "doctor_down": pair(doctor, f"COLLFORGE_IB_DEVICE=rxe0 {doctor}"),
        "cut": with_cut(),
    }
    results = run_in_guest(tmp_path_factory.mktemp("guest"), commands)
    results["first_adapter"].expect()
    return results


def transports(case):
    return {row["transport"] for row in json.loads(case.out)}


def expect_verbs_carried(case, size):
    assert case.packets["rxe0"] >= size / MTU
    assert case.tcp_bytes < size / 4


def test_links(cases):
    case = cases["links"].expect()
    assert "5 test(s)" in case.out
    expect_verbs_carried(case, 4 << 20)


def test_random_steps(cases):
    case = cases["stress"].expect()
    assert "1 passed, 0 failed" in case.out
    expect_verbs_carried(case, 4 << 20)


def test_sends_and_receives(cases):
    case = cases["pairwise"].expect()
    assert "2 passed, 0 failed" in case.out
    expect_verbs_carried(case, 4 << 20)


def test_links_on_demand(cases):
    case = cases["on_demand"].expect()
    assert "3 test(s)" in case.out
    expect_verbs_carried(case, 2 << 20)


def test_gpudirect_and_host_slots_meet(cases):
    case = cases["gpudirect"].expect()
    assert "1 test(s)" in case.out and "warn" not in case.err
    expect_verbs_carried(case, 4 << 20)


def test_gpudirect_with_no_way_to_register_only_warns(cases):
    assert cases["no_peermem"].expect().err.count("nvidia_peermem is not loaded") == 2


@pytest.mark.parametrize("op", SHAPES)
def test_ops(cases, op):
    case = cases[op].expect()
    assert len(json.loads(case.out)) == 2 and transports(case) == {"ib"}
    expect_verbs_carried(case, LARGE // 2)


def test_the_counters_tell_tcp_from_verbs(cases):
    case = cases["tcp"].expect()
    assert transports(case) == {"tcp"}
    assert case.packets["rxe0"] == 0 and case.tcp_bytes > LARGE


def test_calls_on_gpu_memory_with_gpudirect(cases):
    """The stand-in's faults go without it."""
    case = cases["relay_gpudirect"].expect()
    assert "uses rxe0:1" in case.err and "GPUDirect through nvidia_peermem" in case.err
    assert case.packets["rxe0"] > 100


def test_faults(cases):
    case = cases["faults"].expect()
    assert f"{len(FAULTS)} passed, 0 failed" in case.out
    assert case.packets["rxe0"] > 100


def test_a_cut_link_is_an_error_that_names_both_ends(cases):
    case = cases["cut"]
    *before, one, other = case.out.splitlines()
    assert sorted(before) == ["ok", "ok", "ok ib 0 1", "ok ib 0 1"], case.out + case.err
    for answer in (one, other):
        ends = re.fullmatch(r"a rank has gone: .*(rank .*) lost its connection to (.*)", answer)
        assert ends and set(ends.groups()) == {"rank 0 (alpha)", "rank 1 (beta)"}, answer
    assert "its adapter does not answer" in case.err and "statuses 1 1" in case.err


def test_a_low_memory_limit_is_named(cases):
    error = cases["low_limit"].expect(1).err
    wanted = re.search(r"`ulimit -l` is 64 KiB \(65536 bytes\).* lock (\d+) bytes", error)
    assert wanted and 65536 < int(wanted[1]) < 8 << 20, error
    assert "COLLFORGE_TRANSPORT=tcp" in error
    assert transports(cases["usual_limit"].expect()) == {"ib"}


def test_an_unknown_device_gets_the_valid_ones(cases):
    assert "names no port of this node; it has rxe0:1" in cases["unknown_device"].expect(1).err


@pytest.mark.parametrize(
    ("what", "reason"),
    [("adapter", "no adapter"), ("library", "cannot be opened"), ("variant", "has no InfiniBand")],
)
def test_a_node_without_ib(cases, what, reason):
    met, forced = cases[f"lacks_{what}_auto"], cases[f"lacks_{what}_ib"]
    complaint = rf"rank 1 \(beta\) cannot use InfiniBand: .*{reason}"
    assert "statuses 0 0" in met.err
    assert len(re.findall(f"warn.*{complaint}.*slower", met.err)) == 1, met.err
    assert transports(met) == {"tcp"} and met.packets["rxe0"] == 0
    assert "statuses 1 1" in forced.err
    assert len(re.findall(complaint, forced.err)) == 2, forced.err


def test_two_adapters_find_their_gids_and_the_smaller_mtu(cases):
    cases["two_adapters"].expect()
    case = cases["across"]
    assert "statuses 0 0" in case.err and transports(case) == {"ib"}
    paths = re.findall(r"by GID (\d+), with an MTU of (\d+)", case.err)
    assert len({gid for gid, _ in paths}) == 2 and {mtu for _, mtu in paths} == {"1024"}, case.err
    assert case.packets["rxe0"] == 0 and min(case.packets["rxe1"], case.packets["rxe2"]) >= 64


def test_ranks_spread_over_the_adapters_and_share_them(cases):
    case = cases["rails"].expect()
    taken = sorted(re.findall(r"rank (\d) \((\w+)\) uses (\w+):1", case.err))
    for node in ("node0", "node1"):
        assert [name for _, host, name in taken if host == node] == ["rxe0", "rxe1", "rxe0"]
    assert case.packets["rxe0"] > 0 and case.packets["rxe1"] > 0 and case.packets["rxe2"] == 0


def test_a_port_that_is_down_is_named(cases):
    assert "rxe0:1 is down" in cases["down"].expect(1).err


def test_the_doctor_tries_ports_and_gpudirect(cases):
    report = json.loads(cases["doctor"].expect().out)
    assert report["ports"] == [{"name": "rxe0:1", "fabric": "RoCE", "flaw": None, "used": True}]
    assert [(gpu["port"], gpu["gpudirect"]) for gpu in report["gpus"]] == [
        ("rxe0:1", "nvidia_peermem")
    ]
    assert "`ulimit -l` is 64 KiB" in cases["doctor_low_limit"].expect(1).out
    with_ib, without = (int(line.split()[0]) for line in cases["doctor_fit"].out.splitlines())
    assert with_ib > without > 0


def test_the_doctor_shows_a_node_whose_port_is_down(cases):
    case = cases["doctor_down"]
    assert "statuses 1 1" in case.err
    assert re.search(r"^differs +beta has network TCP", case.out, re.MULTILINE), case.out
    assert re.search(r"^problem +beta: .*rxe0:1 is down", case.out, re.MULTILINE), case.out
