"""A gateway's merging of usage, and `dsec top` on it."""

import pytest

from cli_driver import Cli
from harness import eventually


def test_the_busiest_are_taken_from_all_nodes(cluster, spread, job):
    for megabytes, box in zip((16, 48, 32), spread, strict=True):
        assert box.exec(f"dd if=/dev/zero of=/dev/shm/held bs=1M count={megabytes}").exit_code == 0

    def measured():
        answer = cluster.gateways[0].api("GET", f"usage?job={job.name}&sort=memory&limit=2")
        ids = [box["id"] for box in answer["sandboxes"]]
        whole = answer["total"]["memory"] >= 96 << 20
        return whole and ids == [spread[1].id, spread[2].id] and answer

    answer = eventually(measured, 30)
    assert (answer["total"]["running"], answer["absent"]) == (3, [])
    assert answer["jobs"] == [{"name": job.name, **answer["total"]}]
    text = Cli(cluster.env).ok("top", "--job", job.name)
    assert all(box.id in text for box in spread)
    assert text.count(" ready ") == 3
    assert "unknown" not in text


@pytest.mark.slow
def test_a_silent_node_is_named(private_cluster):
    cluster = private_cluster(2, 1)
    here, away = cluster.nodes
    with cluster.client() as client:
        box = client.create("busybox", node_labels=here.labels)
    with away.killed():
        text = Cli(cluster.env).ok("top")
    assert f"1 running, 0 paused, without silent nodes: {away.name}" in text
    assert box.id in text
