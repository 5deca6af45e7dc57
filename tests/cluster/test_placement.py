"""Which node a sandbox goes to."""

import collections

import pytest

import dsec
from harness import eventually, output, within


def count_by_node(boxes):
    return collections.Counter(box.node for box in boxes)


def test_nodes_publish_what_they_have(cluster, other, spread):
    def listed():
        nodes = {node.name: node for node in other.nodes.list()}
        return all(node.sandboxes for node in nodes.values()) and nodes

    nodes = eventually(listed)
    assert nodes.keys() == {node.name for node in cluster.nodes}
    for node in cluster.nodes:
        seen = nodes[node.name]
        assert (seen.state, seen.address, seen.labels) == ("ready", node.address, node.labels)
        assert "container" in seen.backends
        assert (seen.max_sandboxes, seen.overflow) == (1000, False)
        assert seen.cpus > 0 and seen.memory_mb > 0 and 0 < seen.load <= 1


def test_a_burst_is_spread_over_the_nodes(cluster, client, job):
    counts = count_by_node(client.create_many(60, "busybox", job=job.name))
    assert all(10 <= counts[node.name] <= 30 for node in cluster.nodes), counts


def test_labels_choose_the_node_and_the_id_names_it(cluster, client, job):
    for node in cluster.nodes:
        boxes = client.create_many(3, "busybox", job=job.name, node_labels=node.labels)
        assert {(box.node, box.id[:7]) for box in boxes} == {(node.name, node.name)}
        assert len(node.guest_pids()) >= 3


@pytest.mark.parametrize("labels", [{"number": "9"}, {"number": "0", "zone": "a"}])
def test_labels_that_no_node_has_are_refused_at_once(client, labels):
    with within(5), pytest.raises(dsec.UnsupportedError, match="label"):
        client.create("busybox", node_labels=labels)


def test_a_draining_node_keeps_its_sandboxes_and_gets_no_more(cluster, client, other, job, spread):
    node = cluster.nodes[0]
    assert client.nodes.drain(node.name).state == "draining"
    try:
        cluster.wait_for(node, "draining")
        assert node.name not in count_by_node(other.create_many(12, "busybox", job=job.name))
        assert output(other.get(spread[0].id), "echo alive") == "alive"
        with cluster.client(retry_for=0) as hasty, pytest.raises(dsec.UnavailableError):
            hasty.create("busybox", job=job.name, node_labels=node.labels)
    finally:
        other.nodes.undrain(node.name)
        cluster.wait_for(node, "ready")
    assert client.create("busybox", job=job.name, node_labels=node.labels).node == node.name
    actions = [entry.action for entry in client.audit() if entry.target == node.name]
    assert actions == ["node.join", "node.admit", "node.drain", "node.undrain"]


def test_an_overflow_node_takes_work_only_past_four_fifths(private_cluster):
    cluster = private_cluster(1, 1, settings={"node.max_sandboxes": 10})
    usual, spare = cluster.nodes[0], cluster.add_node({"cluster.overflow": True})
    with cluster.client() as client:
        nodes = [client.create("busybox", memory_mb=32, cpus=0.1).node for _ in range(12)]
    assert nodes[:8] == [usual.name] * 8
    assert nodes[9:] == [spare.name] * 3


def test_a_refusal_moves_on_to_another_node(private_cluster, busybox_archive):
    cluster = private_cluster(0, 2, isolated=True, settings={"cluster.lease_ttl": 60})
    small = cluster.add_node({"node.max_sandboxes": 2})
    spare = cluster.add_node({"cluster.overflow": True})
    informed, stale = cluster.gateways
    with informed.client() as client, stale.client(retry_for=0) as misled:
        client.images.import_(busybox_archive, "busybox")
        with stale.cut_from(*cluster.etcd.members):
            client.create_many(2, "busybox", node_labels=small.labels)
            with within(20):
                assert misled.create("busybox").node == spare.name
    assert len(small.guest_pids()) == 2


@pytest.fixture
def without_qemu(private_cluster, busybox_archive):
    """A cluster whose one node cannot run virtual machines."""
    cluster = private_cluster(0, 1)
    node = cluster.new_node()
    hide = 'for f in /usr/bin/qemu-system-*; do mount --bind /dev/null "$f"; done; exec "$@"'
    node.wrapper = ["unshare", "--mount", "sh", "-ec", hide, "sh"]
    cluster.join(node)
    with cluster.client() as client:
        client.images.import_(busybox_archive, "busybox")
        yield cluster, client


def test_a_backend_that_no_node_has_is_refused(without_qemu):
    _, client = without_qemu
    assert "microvm" not in client.nodes.list()[0].backends
    with pytest.raises(dsec.HostUnsupportedError, match="qemu"):
        client.create("busybox", backend="microvm")


@pytest.mark.slow
def test_a_machine_goes_to_the_node_that_can_run_it(without_qemu):
    cluster, client = without_qemu
    able = cluster.add_node()
    boxes = client.create_many(3, "busybox", backend="microvm", memory_mb=128)
    assert count_by_node(boxes) == {able.name: 3}
    assert output(boxes[0], "echo booted") == "booted"
