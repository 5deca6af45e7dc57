"""Faults that pass before a node is lost. Under each, the load must lose and repeat nothing.

There are three etcd members, two gateways and three nodes, each in a network namespace.
"""

import contextlib
import signal
import time

import pytest

import dsec
from harness import eventually, output, scaled, within
from harness.cluster import Cluster
from harness.load import Load
from harness.parts import together

LEASE_TTL = 3
FAULTS = ["killed", "stalled", "cut_off"]


@pytest.fixture(scope="module")
def running(busybox_archive):
    with Cluster(3, 2, 3, isolated=True, settings={"cluster.lease_ttl": LEASE_TTL}) as cluster:
        with cluster.client() as client:
            client.images.import_(busybox_archive, "busybox")
        yield cluster


@pytest.fixture
def cluster(running):
    running.settle()
    return running


@pytest.fixture
def client(cluster):
    with cluster.client(retry_for=scaled(60)) as connected:
        yield connected


@contextlib.contextmanager
def loaded(cluster):
    with Load(cluster, "busybox") as load:
        load.advance(3)
        yield load
        load.advance(3)
    assert load.problems == {}
    assert load.given_up == []


@pytest.mark.parametrize("fault", FAULTS)
def test_work_and_administration_go_on_without_etcds_leader(cluster, client, name, fault):
    with loaded(cluster) as load, getattr(cluster.etcd.leader(), fault)():
        key = client.keys.create(name).key
        load.advance()
        for gateway in cluster.gateways:
            eventually(lambda gateway=gateway: gateway.request("GET", "/v1/me", key=key)[0] == 200)


@pytest.mark.parametrize("fault", FAULTS)
def test_work_goes_on_without_a_gateway(cluster, fault):
    with loaded(cluster) as load, getattr(cluster.gateways[0], fault)():
        load.advance(5)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_node_that_is_away_is_unavailable_and_keeps_its_sandboxes(cluster, spread, fault):
    node, (box, *bystanders) = cluster.nodes[0], spread
    shell = box.shell()
    shell.run("word=kept")
    with loaded(cluster), cluster.client(retry_for=0) as hasty:
        same = hasty.get(box.id)
        with getattr(node, fault)():
            with within(LEASE_TTL + 10), pytest.raises(dsec.UnavailableError) as raised:
                same.exec("echo ran >>/log", op_id="step")
            assert (raised.value.fault, raised.value.retryable) == ("platform", True)
            assert [output(one, "echo alive") for one in bystanders] == ["alive"] * 2
            cluster.wait_for(node, "away")
    box.exec("echo ran >>/log", op_id="step")
    assert shell.run("echo $word; cat /log").stdout == "kept\nran\n"


def test_without_a_node_listings_fail_and_leases_are_renewed(cluster, job, spread):
    with cluster.nodes[1].killed(), cluster.client(retry_for=0) as hasty:
        for request in (hasty.list, hasty.job(job.name).info):
            with pytest.raises(dsec.UnavailableError):
                request()

        # It counts as a failure only while that node has its own lease.
        def renew():
            return cluster.gateways[0].request("PUT", f"/v1/jobs/{job.name}/lease", {"ttl": 60})

        eventually(lambda: renew()[0] == 200, 30)
    assert job.info().lease.ttl == 60
    assert [box.id for box in job.list()] == [box.id for box in spread]


def test_a_rolling_upgrade_is_not_noticed(cluster):
    with loaded(cluster) as load:
        for part in (*cluster.nodes, *cluster.gateways):
            assert part.stop(signal.SIGTERM) == 0
            part.start()
            load.advance(2)


@pytest.mark.parametrize(
    "fault", ["killed", *(pytest.param(one, marks=pytest.mark.slow) for one in FAULTS[1:])]
)
def test_with_all_of_etcd_down_only_administration_stops(cluster, client, name, fault):
    with loaded(cluster) as load, cluster.client(retry_for=0) as hasty:
        with together(getattr(member, fault)() for member in cluster.etcd.members):
            time.sleep(LEASE_TTL + 1)
            load.advance()
            with pytest.raises(dsec.UnavailableError):
                hasty.projects.create(name)
        assert client.projects.create(name).name == name


def test_a_gateway_that_starts_without_etcd_waits_for_it(cluster):
    gateway = cluster.new_gateway()
    with gateway.cut_from(*cluster.etcd.members):
        gateway.launch()
        time.sleep(1)
        assert (gateway.process.poll(), gateway.announced()) == (None, None)
    assert gateway.wait().state_of(cluster.nodes[0]) == "ready"
    assert gateway.stop() == 0


@pytest.mark.slow
def test_a_node_that_restarts_without_etcd_serves_its_sandboxes(cluster, spread):
    node = cluster.nodes[0]
    with node.cut_from(*cluster.etcd.members):
        node.restart()
        assert output(spread[0], "echo alive") == "alive"
    cluster.wait_for(node, "ready")


@pytest.mark.slow
def test_a_client_leaves_a_gateway_that_cannot_reach_a_node(cluster, spread):
    with loaded(cluster), cluster.gateways[0].cut_from(cluster.nodes[0]):
        assert output(spread[0], "echo ran >>/log; cat /log") == "ran"


def test_a_gateway_that_is_cut_off_from_etcd_serves_on(cluster, client, name):
    gateway = cluster.gateways[1]
    key = client.keys.create(name).key
    assert gateway.request("GET", "/v1/me", key=key)[0] == 200
    with loaded(cluster) as load, gateway.cut_from(*cluster.etcd.members):
        client.keys.revoke(name)
        time.sleep(LEASE_TTL + 1)
        load.advance(3)
        with gateway.client(retry_for=0) as hasty, hasty.create("busybox") as box:
            assert output(box, "echo alive") == "alive"
    eventually(lambda: gateway.request("GET", "/v1/me", key=key)[0] == 401, 30)


def test_the_load_notices_what_it_looks_for(cluster, client):
    """It would be worth nothing if it passed whatever happened."""

    def tamper(script):
        for box in client.list(job=load.job):
            with contextlib.suppress(dsec.SandboxStoppedError):
                box.exec(script)

    with Load(cluster, "busybox", threads=2) as load:
        stray = client.create("busybox", job=load.job, labels={"name": "stray"})
        eventually(
            lambda: tamper("word=$(head -n 1 /tmp/log); echo $word >>/tmp/log") or load.doubled
        )
        eventually(lambda: tamper("sed -i 1d /tmp/log") or load.lost)
    stray.stop()
    assert load.leaked == [stray.id]


def test_a_renewal_that_misses_a_live_node_says_so(cluster, job, spread):
    gateway = cluster.gateways[0]
    with gateway.cut_from(cluster.nodes[2]), pytest.raises(dsec.UnavailableError):
        gateway.api("PUT", f"jobs/{job.name}/lease", {"ttl": 60})
    assert job.info().lease.ttl == 60
