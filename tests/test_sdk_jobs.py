"""Pausing, statistics, journals and leases, through both forms of the Python client."""

import asyncio
import pickle
import secrets
import time

import pytest

import dsec
from harness import Relay, scaled

pytest_plugins = ["harness.clients"]


def test_a_tour(either, busybox, tmp_path):
    job = either.job(secrets.token_hex(8))
    box = either.create(busybox, job=job.name, memory_mb=64, pause_after=600, labels={"a": "b"})
    box.write("/file", "first", op_id="w")
    box.write("/file", "later")
    box.write("/file", "first", op_id="w")
    report = box.pause()
    assert (box.state, box.info().paused_by, box.info().pause_after) == ("paused", "caller", 600)
    assert (box.stats().paused, job.stats().memory_limit) == (1, 64 << 20)
    box.resume()
    assert (box.state, box.read("/file")) == ("running", b"later")
    paused, node = job.pause(), either.stats()
    assert (paused.job.paused, job.resume().running) == (1, 1)
    assert node.node.memory_total > 0 < node.overcommit.memory
    assert job.info() in either.jobs()
    assert [found.id for found in job.list(labels={"a": "b"})] == [box.id]
    assert job.stop().running == 0
    box.export_journal(tmp_path / "journal")
    assert dsec.read_journal(tmp_path / "journal") == box.journal()
    values = [report, paused, node, box.journal(), either.replay(tmp_path / "journal")]
    assert pickle.loads(pickle.dumps(values)) == values


def test_a_journal_that_breaks_off_comes_out_whole(connect, server, create, busybox, tmp_path):
    box = create(busybox)
    for _ in range(4):
        box.exec("seq 20000")
    with Relay(server.url) as relay:
        relayed = connect(relay.url, server.api_key).get(box.id)
        relay.cuts = [300_000]
        assert (relayed.journal(), relay.cuts) == (box.journal(), [])
        relay.cuts = [300_000]
        relayed.export_journal(tmp_path / "journal")
        assert (dsec.read_journal(tmp_path / "journal"), relay.cuts) == (box.journal(), [])


def test_a_blocked_event_loop_keeps_its_lease(server):
    async def train():
        async with server.async_client() as client:
            job = client.job(secrets.token_hex(8))
            async with job.lease(scaled(0.8)):
                time.sleep(scaled(1.2))  # noqa: ASYNC251
                held = await job.info()
            return held.lease.lapsed, (await job.info()).lease

    assert asyncio.run(train()) == (False, None)


def test_a_job_and_a_held_lease_pickle(client):
    job = client.job(secrets.token_hex(8))
    with job.lease(60) as lease:
        same_job, copy = pickle.loads(pickle.dumps((job, lease)))
        copy.__exit__(None, None, None)
        assert same_job.info().lease.ttl == copy.ttl == 60
    assert same_job.info().lease is None


@pytest.mark.parametrize("after", [-1, "1", 1.5])
def test_a_bad_seq_is_refused(create, busybox, after):
    with pytest.raises(dsec.InvalidArgumentError):
        create(busybox).journal(after)
