"""Nodes that are network namespaces, on bridges in one more. Nothing outside them is reachable."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.jobs import (
    BENCH,
    PATIENCE,
    await_true,
    begin_check,
    check,
    finish,
    joined,
    tcp_sockets_of,
)
from harness import need_namespaces

NODES = 3


class Cluster:
    def __init__(self, lab):
        _, self.switch = lab.unshare("--net")
        made = [lab.unshare("--net", "--uts", inside=self.switch) for _ in range(NODES)]
        self.pids, self.nodes = (list(column) for column in zip(*made))
        for number, node in enumerate(self.nodes):
            node.run("sh", "-ec", f"hostname node{number}; ip link set lo up")

    def wire(self, name, address):
        """One more network. `address` has a {} for the node's number plus 1."""
        if self.switch.run("ip", "link", "add", name, "type", "bridge", status=None).returncode:
            pytest.skip("this kernel has no bridges")
        self.switch.run("ip", "link", "set", name, "up")
        for number, (pid, node) in enumerate(zip(self.pids, self.nodes)):
            port = f"{name}p{number}"
            pair = f"ip link add {port} type veth peer name {name} netns {pid}"
            self.switch.run("sh", "-ec", f"{pair}; ip link set {port} master {name} up")
            own = address.format(number + 1) + (" nodad" if ":" in address else "")
            node.run("sh", "-ec", f"ip address add {own} dev {name}; ip link set {name} up")
        for node in self.nodes:
            await_true(lambda node=node: "state UP" in node.run("ip", "link", "show", name).stdout)

    def places(self, *layout, **env):
        return [self.nodes[node].given(**env) for node in layout]


@pytest.fixture
def cluster(lab):
    need_namespaces()
    return Cluster(lab)


def expect_traffic_on(prefix, ranks):
    check(ranks)
    held = [one for rank in ranks for one in tcp_sockets_of(rank)]
    assert {one.address[0] for one in held} == {f"{prefix}{node + 1}" for node in range(NODES)}
    finish(ranks)


def test_uneven_nodes_and_their_interface_are_found_unaided(lab, cluster):
    for node in cluster.nodes:
        decoy = "ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0"
        node.run("sh", "-ec", f"{decoy}; ip link set docker0 up; hostname alike")
    cluster.wire("eth0", "10.1.0.{}/24")
    layout = [0, 1, 0, 2, 0, 1, 0]
    ranks = lab.start_job(cluster.places(*layout))
    assert joined(ranks) == ("tcp", layout)
    expect_traffic_on("10.1.0.", ranks)


def test_the_bench_joins_across_nodes_from_the_environment(cluster):
    cluster.wire("eth0", "10.1.0.{}/24")
    job = {"MASTER_ADDR": "10.1.0.1", "MASTER_PORT": 29500, "WORLD_SIZE": 4}
    places = cluster.places(0, 1, 1, 2, COLLFORGE_SECRET=secrets.token_hex(16), **job)
    flags = ["--memory=host", "--min=8", "--max=256K", "--factor=32768", "--json"]
    with ThreadPoolExecutor(len(places)) as pool:
        runs = [
            pool.submit(place.given(RANK=rank).run, BENCH, "allreduce", *flags, timeout=PATIENCE)
            for rank, place in enumerate(places)
        ]
    outputs = [each.result().stdout for each in runs]
    assert [(row["ranks"], row["transport"]) for row in json.loads(outputs[0])] == [(4, "tcp")] * 2


def test_ipv6_alone_is_enough(lab, cluster):
    cluster.wire("eth0", "fd00::{}/64")
    expect_traffic_on("fd00::", lab.join(cluster.places(0, 1, 2, 2)))


def test_the_default_route_or_ifname_chooses_between_two_networks(lab, cluster):
    cluster.wire("ib0", "10.2.0.{}/24")
    cluster.wire("eth0", "10.1.0.{}/24")
    for node in cluster.nodes:
        node.run("ip", "route", "add", "default", "dev", "eth0")
    expect_traffic_on("10.1.0.", lab.join(cluster.places(0, 1, 2)))
    expect_traffic_on("10.2.0.", lab.join(cluster.places(0, 1, 2, COLLFORGE_IFNAME="ib0")))


def test_an_unreachable_peer_fails_every_rank_with_its_address(lab, cluster):
    cluster.wire("eth0", "10.1.0.{}/24")
    cluster.wire("eth1", "10.2{}.0.1/24")
    places = cluster.places(0, 0, 1)
    places[1] = places[1].given(COLLFORGE_IFNAME="eth1")
    places.append(places[2])
    for rank in lab.start_job(places):
        answer = rank.hear()
        assert "cannot reach rank 1 (node0) at 10.21.0.1" in answer
        assert "COLLFORGE_IFNAME" in answer


def test_an_unreachable_rank_0_is_named_with_its_address(lab, cluster):
    cluster.wire("eth0", "10.1{}.0.1/24")
    ranks = lab.start_job(cluster.places(0, 1, COLLFORGE_TIMEOUT=1))
    for rank in ranks:
        answer = rank.hear()
        assert "10.11.0.1" in answer and "COLLFORGE_IFNAME" in answer


def test_a_cut_link_is_a_timeout_that_names_the_other_side(lab, cluster):
    cluster.wire("eth0", "10.1.0.{}/24")
    ranks = lab.join(cluster.places(0, 0, 1, 2, COLLFORGE_TIMEOUT=3))
    # Packets now vanish at the switch, with no sign on any node.
    cluster.switch.run("ip", "link", "set", "eth0p2", "nomaster")
    begin_check(ranks, 3)
    *near, far = (rank.hear() for rank in ranks)
    for answer in near:
        assert "rank 0 (node0) timed out waiting for rank 3 (node2)" in answer
    assert "rank 3 (node2) timed out waiting for rank 0 (node0)" in far
    for rank in ranks:
        rank.child.stdin.close()
    assert [rank.child.wait(PATIENCE) for rank in ranks] == [1] * len(ranks)
    check(lab.join(cluster.places(0, 0, 1)), [3])


def test_an_unknown_interface_fails_every_rank_with_the_valid_ones(lab, cluster):
    cluster.wire("eth0", "10.1.0.{}/24")
    places = cluster.places(0, 1, 2)
    places[2] = places[2].given(COLLFORGE_IFNAME="eth7")
    for rank in lab.start_job(places):
        answer = rank.hear()
        assert "rank 2 (node2)" in answer and '"eth7"' in answer and answer.endswith("lo, eth0")
