"""GET /v1/activity."""

import contextlib
import time

import pytest

import dsec
from harness import eventually
from harness.api import Api, error_of

from .probes import activity


def total(points, *names):
    return sum(p[names[0]][names[1]] if len(names) > 1 else p[names[0]] for p in points)


def key_of(front, project, role):
    with Api(front) as api:
        api.call("POST", "/v1/projects", {"name": project})
        return api.call(
            "POST", "/v1/keys", {"name": role, "project": project, "role": role}
        ).json()["key"]


def work(front, places, stack, archive):
    """A project makes three sandboxes, pauses one, and makes one mistake."""
    client = stack.enter_context(dsec.Client(front.url, key_of(front, "watched", "user")))
    client.images.import_(archive, "busybox")
    boxes = [
        stack.enter_context(client.create("busybox", memory_mb=64, node_labels=labels))
        for labels in places
    ]
    boxes[0].pause()
    boxes[1].spawn("while :; do :; done")
    with pytest.raises(dsec.NotFoundError):
        client.create("absent")


@pytest.mark.usefixtures("query")
def test_a_project_sees_its_own_last_hour(alone, cluster, gateway, busybox_archive):
    first, second = (node.labels for node in cluster.nodes)
    with contextlib.ExitStack() as stack:
        work(alone, [None] * 3, stack, busybox_archive)
        work(gateway, [first, second, second], stack, busybox_archive)
        worked_at = time.time()
        for front in (alone, gateway):
            viewer = key_of(front, "watched", "viewer")

            def is_measured(front=front, viewer=viewer):
                time.sleep(0.1)
                points = activity(front, viewer, worked_at - 5)["points"]
                return points and points[-1]["cpu_use"] > 0 and points[-1]["memory"] > 0

            eventually(is_measured, 60)
            seen = activity(front, viewer)
            points, last = seen["points"], seen["points"][-1]
            assert [p["time"] for p in points] == list(
                range(points[0]["time"], last["time"] + 1, 5)
            )
            assert last["time"] % 5 == 0 and last["time"] + 5 <= seen["now"]
            assert (last["running"], last["paused"], last["memory_limit"]) == (2, 1, 3 * 64 << 20)
            assert total(points, "created") == sum(sum(p["create_latency"]) for p in points) == 3
            assert len(last["create_latency"]) == len(seen["latency_bounds"]) + 1
            assert (total(points, "failures", "caller"), total(points, "failures", "platform")) == (
                1,
                0,
            )
            assert (last["cache_hits"], seen["faults"], seen["absent"]) == (None, [], [])
            later = activity(front, viewer, last["time"] - 0.5)["points"]
            assert later[0] == last

            others = activity(front, key_of(front, "apart", "admin"))["points"]
            assert total(others, "running") == total(others, "failures", "caller") == 0
            assert total(activity(front)["points"], "cache_misses") > 0


def test_a_platform_fault_is_listed_at_once_and_only_for_its_project(cluster, gateway):
    node = cluster.nodes[1]
    with gateway.client() as client, client.create("busybox", node_labels=node.labels) as box:
        node.kill_guests()
        with pytest.raises(dsec.SandboxLostError) as raised:
            box.exec("true")
    faults = activity(gateway)["faults"]
    assert [fault["request_id"] for fault in faults].count(raised.value.request_id) == 1
    assert faults[0] | {"time": 0} == {
        "time": 0,
        "code": "sandbox_lost",
        "fault": "platform",
        "message": raised.value.message,
        "request_id": raised.value.request_id,
        "sandbox": box.id,
        "node": node.name,
    }
    assert activity(gateway, key_of(gateway, "spared", "viewer"))["faults"] == []


def test_a_node_that_is_away_is_named_and_the_rest_is_shown(cluster, gateway):
    node = cluster.nodes[0]
    with (
        gateway.client(retry_for=0) as client,
        client.create("busybox", node_labels=node.labels) as box,
    ):
        with node.killed():
            with pytest.raises(dsec.UnavailableError) as raised:
                box.exec("true")
            seen = activity(gateway)
        cluster.settle()
    assert seen["absent"] == [node.name]
    fault = seen["faults"][0]
    assert (fault["request_id"], fault["node"]) == (raised.value.request_id, node.name)


@pytest.mark.parametrize("since", ["yesterday", "-1", "nan", "inf", "1e999", "5s"])
def test_a_bad_time_is_refused(alone, gateway, since):
    for front in (alone, gateway):
        with Api(front) as api:
            reply = api.call("GET", f"/v1/activity?since={since}")
        assert "since" in error_of(reply, 400, "invalid_argument")["message"]
