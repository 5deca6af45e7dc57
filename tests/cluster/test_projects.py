"""Quotas and keys, which several gateways must agree on."""

import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled, within

QUOTA = 5


def stop_all(user):
    with contextlib.suppress(dsec.UnauthenticatedError):  # Its project has been removed.
        user.job("all").stop()


@pytest.fixture
def project(cluster, client, name, busybox_archive):
    """Makes a project with this quota and the image "busybox", and its client of each gateway."""
    with contextlib.ExitStack() as stack:

        def make(**quota):
            client.projects.create(name, **quota)
            key = client.keys.create("user", project=name).key
            doors = [
                stack.enter_context(dsec.Client(gateway.url, key, retry_for=0))
                for gateway in cluster.gateways
            ]
            doors[0].images.import_(busybox_archive, "busybox")
            stack.callback(stop_all, doors[0])
            return doors

        yield make


def rush(doors, count):
    """The sandboxes that the quota lets through, of `count` that are asked for at once."""

    def attempt(number):
        with contextlib.suppress(dsec.QuotaExceededError):
            return doors[number % len(doors)].create("busybox", job="all", memory_mb=100, cpus=0.5)
        return None

    with ThreadPoolExecutor(count) as pool:
        return [box for box in pool.map(attempt, range(count)) if box]


@pytest.mark.parametrize(
    "quota", [{"sandboxes": QUOTA}, {"cpus": QUOTA * 0.5}, {"memory_mb": QUOTA * 100 + 99}], ids=str
)
def test_a_quota_is_exact_through_one_gateway(project, quota):
    assert len(rush(project(**quota)[:1], 6 * QUOTA)) == QUOTA


def test_a_quota_stays_exact_as_reports_arrive_and_a_stop_frees_its_share(project):
    doors = project(sandboxes=QUOTA)[:1]
    boxes, deadline = [], time.monotonic() + 3
    while time.monotonic() < deadline:
        boxes += rush(doors, 1)
        time.sleep(0.2)
    assert len(boxes + rush(doors, QUOTA)) == QUOTA
    boxes[0].stop()
    assert len(eventually(lambda: rush(doors, QUOTA))) == 1


def test_two_gateways_admit_at_most_twice_a_quota_and_then_agree(doors, project, name):
    users = project(sandboxes=QUOTA)
    made = len(rush(users, 8 * QUOTA))
    assert QUOTA <= made <= 2 * QUOTA
    for door in doors:
        eventually(lambda door=door: door.projects.get(name).usage.sandboxes == made)
    assert rush(users, 2 * QUOTA) == []


def test_a_quota_counts_forks(project):
    first, _ = project(sandboxes=3)
    (box,) = rush([first], 1)
    with pytest.raises(dsec.QuotaExceededError):
        box.fork(3)
    assert len(first.list()) == 1
    assert len(box.fork(2)) == 2


def test_a_project_sees_nothing_of_another_on_any_node(client, project, spread):
    users = project()
    own = rush(users, 6)
    for user in users:
        assert {box.id for box in user.list()} == {box.id for box in own}
        assert [job.name for job in user.jobs()] == ["all"]
        for box in spread:
            with pytest.raises(dsec.NotFoundError):
                user.get(box.id)
        with pytest.raises(dsec.PermissionDeniedError):
            user.nodes.list()
    assert not {box.id for box in client.list()} & {box.id for box in own}


def test_a_viewers_role_holds_beyond_the_gateway(cluster, client, create, name):
    box, key = create("busybox"), client.keys.create(name, role="viewer").key
    with dsec.Client(cluster.gateways[1].url, key) as viewer:
        assert viewer.get(box.id).state == "running"
        with pytest.raises(dsec.PermissionDeniedError):
            viewer.get(box.id).exec("true")


def test_a_new_key_works_at_once_and_a_revocation_reaches_both_gateways(
    cluster, client, other, create, name
):
    box, key = create("busybox"), client.keys.create(name).key

    def statuses():
        path = f"/v1/sandboxes/{box.id}"
        return {gateway.request("GET", path, key=key)[0] for gateway in cluster.gateways}

    assert statuses() == {200}
    other.keys.revoke(name)
    with within(4):
        eventually(lambda: statuses() == {401})
    assert output(box, "echo alive") == "alive"
    actions = [entry.action for entry in client.audit() if entry.target == name]
    assert actions == ["key.create", "key.revoke"]
    assert key.removeprefix("dsec_") not in repr(cluster.etcd.entries())


def test_of_two_gateways_that_race_to_make_one_key_one_wins(doors, name):
    def attempt(number):
        with contextlib.suppress(dsec.AlreadyExistsError):
            return doors[number % 2].keys.create(f"{name}-{number // 4}", expires_in=scaled(60))
        return None

    with ThreadPoolExecutor(8) as pool:
        made = [key.name for key in pool.map(attempt, range(24)) if key]
    assert made == [f"{name}-{number}" for number in range(6)]
    entries = doors[1].audit()
    assert sorted(one.target for one in entries if one.target.startswith(name)) == made
    assert len({entry.seq for entry in entries}) == len(entries)


def test_undoing_a_batch_at_its_quota_leaves_nothing(cluster, client, project, name):
    user, _ = project(sandboxes=4)
    gateway, key = cluster.gateways[0], client.keys.create("batch", project=name).key
    body = {"image": "busybox", "job": "all", "op_id": name, "count": 8, "ready": "sleep 1"}
    before = cluster.guests()
    with contextlib.closing(http.client.HTTPConnection(gateway.address)) as first:
        headers = {"Authorization": f"Bearer {key}"}
        first.request("POST", "/v1/sandboxes/batch", json.dumps(body), headers)
        eventually(lambda: cluster.guests() >= before + 4)
    status, answer = gateway.request("POST", "/v1/sandboxes/batch", body | {"undo": True}, key)
    assert (status, json.loads(answer.splitlines()[-1])["type"]) == (200, "result")
    eventually(lambda: cluster.guests() <= before)
    assert user.list() == []


def test_a_name_is_not_reused_while_nodes_keep_the_old_projects_journals(client, project, name):
    user, _ = project()
    user.create("busybox").stop()
    user.images.remove("busybox")
    client.projects.remove(name)
    with pytest.raises(dsec.ConflictError):
        client.projects.create(name)
