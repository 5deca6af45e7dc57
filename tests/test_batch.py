"""Many creates in one request, undoing them, and listing in pages."""

import asyncio
import urllib.parse

import pytest

import dsec
from harness import Relay, scaled
from harness.api import Api

pytest_plugins = ["harness.clients"]

BATCH = "/v1/sandboxes/batch"


@pytest.fixture
def spec(busybox, job):
    return {"image": busybox, "job": job.name, "op_id": job.name}


def made(reply):
    *lines, last = reply.lines()
    assert last == {"type": "result"}
    return {line["index"]: line["sandbox"]["id"] for line in lines if line["type"] == "sandbox"}


def ids(boxes):
    return [box.id for box in boxes]


def test_an_index_is_the_create_with_its_op_id(api, client, spec, job):
    first = made(api.call("POST", BATCH, spec | {"first": 2, "count": 3}))
    second = made(api.call("POST", BATCH, spec | {"indexes": [9, 3]}))
    assert (sorted(first), sorted(second), second[3]) == ([2, 3, 4], [3, 9], first[3])
    assert client.create(**spec | {"op_id": f"{job.name}-4"}).id == first[4]
    assert len(job.list()) == 4


def test_undo_stops_those_indexes_and_creates_nothing(api, spec, job):
    boxes = made(api.call("POST", BATCH, spec | {"count": 3}))
    assert made(api.call("POST", BATCH, spec | {"first": 1, "count": 500, "undo": True})) == {}
    assert (ids(job.list()), len(job.list(include_ended=True))) == ([boxes[0]], 3)


def test_a_bad_batch_is_refused_whole(api, spec, job):
    for wrong in (
        {},
        {"count": 0},
        {"count": 32769},
        {"count": 1, "first": -1},
        {"count": 1, "indexes": [0]},
        {"indexes": [-1]},
        {"indexes": ["0"]},
        {"count": 1, "colour": "red"},
    ):
        reply = api.call("POST", BATCH, spec | wrong)
        assert (reply.status // 100, reply.json()["error"]["fault"]) == (4, "caller"), wrong
    assert job.list() == []


def test_create_many_is_in_order_and_can_be_repeated(either, spec, job, monkeypatch):
    boxes = ids(either.create_many(5, **spec, stop_after=None, labels={"a": "b"}))
    monkeypatch.setattr("dsec._batch._MOST", 2)
    assert ids(either.create_many(5, **spec, stop_after=None, labels={"a": "b"})) == boxes
    assert (len(job.list(labels={"a": "b"})), either.get(boxes[0]).info().stop_after) == (5, None)
    assert either.create_many(0, **spec) == []
    with pytest.raises(TypeError, match="memory"):
        either.create_many(1, **spec, memory=1)


def test_a_conflict_spares_the_earlier_batch(client, spec, job):
    boxes = client.create_many(2, **spec)
    with pytest.raises(dsec.ConflictError):
        client.create_many(4, **spec, memory_mb=100)
    assert sorted(ids(job.list())) == sorted(ids(boxes))


def test_a_broken_stream_resends_what_is_missing(connect, server, spec, job):
    with Relay(server.url) as relay:
        relay.cuts = [0, 2000, 2000]
        boxes = connect(relay.url, server.api_key).create_many(12, **spec)
        assert relay.cuts == []
    assert sorted(ids(boxes)) == sorted(ids(job.list(include_ended=True)))


def test_a_stream_that_is_given_up_leaves_nothing(connect, server, spec, job):
    with Relay(server.url) as relay:
        relay.cuts = [1000]
        with pytest.raises(dsec.UnavailableError):
            connect(relay.url, server.api_key, retry_for=0).create_many(8, **spec)
    assert job.list() == []


def test_a_cancelled_task_leaves_nothing(server, spec, job):
    async def cancel():
        async with server.async_client() as client:
            task = asyncio.create_task(client.create_many(8, **spec, ready="sleep 0.5"))
            await asyncio.sleep(0.2)
            task.cancel()
            await asyncio.wait([task])
            assert (task.cancelled(), await client.list(job.name)) == (True, [])

    asyncio.run(cancel())
    assert job.list() == []


def test_a_batch_fits_its_quota_exactly_or_leaves_nothing(tenants):
    admin = tenants.admin(tenants.project(sandboxes=6))
    with pytest.raises(dsec.QuotaExceededError):
        admin.create_many(7, "busybox")
    assert admin.list() == []
    boxes = admin.create_many(6, "busybox", op_id="a")
    assert ids(admin.create_many(6, "busybox", op_id="a")) == ids(boxes)


def test_a_rate_paces_a_batch(tenants):
    tenants.admin(top := tenants.project(creates_per_second=4))
    boxes = tenants.connect(tenants.key(top), retry_for=0).create_many(8, "busybox")
    times = [box.info().created_at for box in boxes]
    assert 0.5 < max(times) - min(times) < scaled(10)


def test_another_project_cannot_undo_a_batch(tenants, server, client, spec, job):
    client.create_many(2, **spec)
    with Api(server, tenants.key(tenants.project()).key) as stranger:
        stranger.call("POST", BATCH, spec | {"count": 2, "undo": True})
    assert len(job.list()) == 2


def test_pages_miss_nothing_while_sandboxes_come_and_go(api, client, spec, job):
    client.create_many(7, **spec)
    expected, seen, query = ids(job.list()), [], {"job": job.name, "limit": 2}
    while True:
        page = api.call("GET", "/v1/sandboxes?" + urllib.parse.urlencode(query)).json()
        assert len(page["sandboxes"]) <= 2
        seen += [box["id"] for box in page["sandboxes"]]
        if page["next"] is None:
            break
        query["after"] = page["next"]
        client.get(seen[-1]).stop()
    assert seen == expected
    for wrong in ("limit=0", "limit=10001", "limit=x", "after=%00"):
        assert api.call("GET", f"/v1/sandboxes?{wrong}").status == 400, wrong


def test_list_follows_the_pages(either, spec, job, monkeypatch):
    either.create_many(5, **spec)
    whole = ids(either.list(job.name))
    monkeypatch.setattr("dsec._client._PAGE", 2)
    assert (ids(either.list(job.name)), len(whole)) == (whole, 5)
