"""One op_id makes one sandbox, whichever gateway is asked and whatever happens to the nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import scaled

OP_IDS = [f"create-{number}" for number in range(16)]


def create_all(gateway):
    """The id that each op_id is answered with."""
    with gateway.client(retry_for=scaled(60)) as client, ThreadPoolExecutor(4) as pool:
        boxes = pool.map(lambda op_id: client.create("busybox", op_id=op_id), OP_IDS)
        return {op_id: box.id for op_id, box in zip(OP_IDS, boxes, strict=True)}


def test_creates_that_race_through_both_gateways_make_one_sandbox(doors, job, name):
    def create(number):
        return doors[number % 2].create("busybox", job=job.name, op_id=f"{name}-{number // 6}").id

    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(create, range(60)))
    assert [len(set(ids[first : first + 6])) for first in range(0, 60, 6)] == [1] * 10
    assert sorted(box.id for box in job.list(include_ended=True)) == sorted(set(ids))


def test_the_same_op_id_with_another_request_is_a_conflict(cluster, client, other, job, name):
    first, second, _ = cluster.nodes
    client.create("busybox", job=job.name, op_id=name, node_labels=first.labels)
    for change in ({"node_labels": second.labels}, {"node_labels": first.labels, "cpus": 0.5}):
        with pytest.raises(dsec.ConflictError):
            other.create("busybox", job=job.name, op_id=name, **change)
    assert len(job.list()) == 1


def test_a_repeat_finds_its_sandbox_after_nodes_join_restart_and_drain(private_cluster):
    cluster = private_cluster(2, 2)
    first, second = cluster.gateways
    made = create_all(first)
    cluster.add_node()
    assert create_all(second) == made
    for node in cluster.nodes:
        node.restart()
    first.restart()
    assert create_all(first) == made
    second.api("PUT", f"nodes/{cluster.nodes[0].name}/drain")
    assert create_all(second) == made
    assert cluster.guests() == len(OP_IDS)


def test_a_gateway_that_has_missed_a_join_makes_no_second_sandbox(private_cluster):
    cluster = private_cluster(1, 2, isolated=True)
    informed, stale = cluster.gateways
    with ThreadPoolExecutor() as pool:
        with stale.cut_from(*cluster.etcd.members):
            cluster.wait_for(cluster.new_node().start(), "ready", [informed])
            repeats = pool.submit(create_all, stale)
            made = create_all(informed)
        assert repeats.result() == made
    with informed.client() as client:
        assert sorted(box.id for box in client.list()) == sorted(made.values())


def test_creates_that_race_with_joins_make_one_sandbox_each(private_cluster):
    cluster = private_cluster(1, 2)

    def create(client, op_id):
        return client.create("busybox", op_id=op_id, job="race").id

    first, second = (gateway.client() for gateway in cluster.gateways)
    with first, second, ThreadPoolExecutor() as pool:
        joining, made = pool.submit(lambda: [cluster.add_node() for _ in range(2)]), {}
        while not joining.done():
            op_id = f"create-{len(made)}"
            made[op_id], same = pool.map(create, (first, second), (op_id, op_id))
            assert made[op_id] == same
            first.get(same).stop()
        joining.result()
        assert len(first.list(job="race", include_ended=True)) == len(made)
        assert {op_id: create(second, op_id) for op_id in made} == made


def test_a_repeat_finds_its_sandbox_after_another_node_is_lost(private_cluster):
    cluster = private_cluster(3, 2, settings={"cluster.lease_ttl": 3, "cluster.lost_after": 2})
    first, second = cluster.gateways
    made, victim = create_all(first), cluster.nodes[0]
    spared = {op_id: box for op_id, box in made.items() if not box.startswith(victim.name)}
    with victim.killed():
        cluster.wait_for(victim, "lost")
        again = create_all(second)
        assert spared.items() <= again.items()
    cluster.settle()
    assert create_all(first) == again
    with first.client() as client:
        assert {box.id for box in client.list()} <= set(again.values())


def test_a_create_that_failed_on_one_node_may_go_to_another(cluster, client, job, name):
    first, second, _ = cluster.nodes
    with pytest.raises(dsec.NotFoundError):
        client.create("absent", job=job.name, op_id=name, node_labels=first.labels)
    box = client.create("busybox", job=job.name, op_id=name, node_labels=second.labels)
    assert box.node == second.name
