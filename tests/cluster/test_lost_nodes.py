"""When a node is given up, and when it must not be."""

import time

import pytest

import dsec
from harness import eventually, output, scaled
from harness.load import Load
from harness.parts import together

LEASE_TTL, LOST_AFTER = 3, 2
LONG_ENOUGH = LEASE_TTL + LOST_AFTER + 2


@pytest.fixture
def cluster(private_cluster):
    settings = {"cluster.lease_ttl": LEASE_TTL, "cluster.lost_after": LOST_AFTER}
    return private_cluster(3, 2, 3, isolated=True, settings=settings)


@pytest.fixture
def client(cluster):
    with cluster.client(retry_for=scaled(60)) as connected:
        yield connected


def losses(client):
    return [entry.target for entry in client.audit() if entry.action == "node.lost"]


@pytest.mark.parametrize(
    "fault",
    ["cut_off", *(pytest.param(one, marks=pytest.mark.slow) for one in ("killed", "stalled"))],
)
def test_a_lost_nodes_sandboxes_are_a_platform_fault_and_end_when_it_returns(
    cluster, client, job, spread, fault
):
    node, (box, *bystanders) = cluster.nodes[0], spread
    with Load(cluster, "busybox") as load:
        load.advance(3)
        with getattr(node, fault)():
            with pytest.raises(dsec.SandboxLostError) as raised:
                box.exec("true")
            assert (raised.value.fault, raised.value.retryable) == ("platform", False)
            cluster.wait_for(node, "lost")
            assert [one.id for one in job.list()] == [one.id for one in bystanders]
            load.advance()
            assert node.guest_pids()
        cluster.wait_for(node, "ready")
        assert box.state == "lost"
        load.advance(3)
    assert load.problems == {}
    assert {(at, error.code) for at, error in load.given_up} <= {(node.name, "sandbox_lost")}
    eventually(lambda: not node.guest_pids())
    assert losses(client) == [node.name]
    assert output(client.create("busybox", node_labels=node.labels), "echo back") == "back"


def test_only_a_lost_node_can_be_removed(private_cluster):
    cluster = private_cluster(2, 1, settings={"cluster.lease_ttl": 3, "cluster.lost_after": 1})
    gone, staying = cluster.nodes
    with cluster.client() as client:
        box, job = client.create("busybox", node_labels=gone.labels, job="run"), client.job("run")
        assert (job.rewards().ungraded, job.rewards().absent) == (1, [])
        with pytest.raises(dsec.ConflictError):
            client.nodes.remove(gone.name)
        with gone.killed():
            cluster.wait_for(gone, "lost")
            assert (job.rewards().ungraded, job.rewards().absent) == (0, [gone.name])
            client.nodes.remove(gone.name)
            assert job.rewards().absent == []
            assert [node.name for node in client.nodes.list()] == [staying.name]
            with pytest.raises(dsec.SandboxLostError):
                box.exec("true")
        cluster.wait_for(gone, "ready")
        assert (box.state, job.rewards().ungraded) == ("lost", 1)


def test_a_node_that_is_cut_off_from_etcd_alone_keeps_its_sandboxes(cluster, client, job, spread):
    node = cluster.nodes[0]
    with node.cut_from(*cluster.etcd.members):
        time.sleep(LONG_ENOUGH)
        cluster.wait_for(node, "away")
        assert output(spread[0], "echo alive") == "alive"
        client.keys.create("unknown-to-that-node")
        assert node.name not in {
            box.node for box in client.create_many(12, "busybox", job=job.name)
        }
    cluster.settle()
    assert (spread[0].state, losses(client)) == ("running", [])


@pytest.mark.parametrize(
    "outage",
    [
        "etcd",
        pytest.param("gateway", marks=pytest.mark.slow),
        pytest.param("gateways stalled", marks=pytest.mark.slow),
        pytest.param("gateway from nodes", marks=pytest.mark.slow),
    ],
)
def test_no_node_is_lost_for_the_outage_of_another_part(cluster, client, spread, outage):
    faults = {
        "etcd": [member.killed() for member in cluster.etcd.members],
        "gateway": [cluster.gateways[0].cut_off()],
        "gateways stalled": [gateway.stalled() for gateway in cluster.gateways],
        "gateway from nodes": [cluster.gateways[0].cut_from(*cluster.nodes)],
    }
    with together(faults[outage]):
        time.sleep(LONG_ENOUGH)
    cluster.settle()
    assert [output(box, "echo alive") for box in spread] == ["alive"] * 3
    assert losses(client) == []


@pytest.mark.slow
def test_a_gateway_that_has_missed_a_nodes_return_calls_nothing_lost(cluster):
    node, (informed, stale) = cluster.nodes[0], cluster.gateways
    node.kill()
    cluster.wait_for(node, "lost")
    with stale.cut_from(*cluster.etcd.members), informed.client() as client:
        cluster.wait_for(node.start(), "ready", [informed])
        box = client.create("busybox", node_labels=node.labels)
        for path in ("sandboxes", f"sandboxes/{box.id}"):
            with pytest.raises(dsec.UnavailableError):
                stale.api("GET", path)
