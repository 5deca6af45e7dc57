"""What a console polls: pages of sandboxes, last verdicts, jobs, rewards and statistics.

tests/cluster/test_listings.py runs some of these through a gateway.
"""

import urllib.parse

import pytest

import dsec
from harness import eventually, output
from harness.api import error_of
from harness.grading import REWARD


def grade(box, reward):
    return box.verify(None, f"echo {reward} >{REWARD}")


def listed(api, **query):
    """The ids on all the pages."""
    found = []
    while True:
        page = api.call("GET", "/v1/sandboxes?" + urllib.parse.urlencode(query)).json()
        assert len(page["sandboxes"]) <= query.get("limit", 10_000)
        found += [box["id"] for box in page["sandboxes"]]
        if page["next"] is None:
            return found
        query["after"] = page["next"]


def test_pages_run_either_way_through_live_and_ended_sandboxes(api, client, busybox, job):
    boxes = [client.create(busybox, job=job.name, labels={"odd": str(i % 2)}) for i in range(7)]
    ids = [box.id for box in boxes]
    for index in (6, 0, 3, 2):
        boxes[index].stop()
    boxes[4].pause()
    for query, places in (
        ({}, [1, 4, 5]),
        ({"all": "true"}, range(7)),
        ({"all": "true", "label": "odd=1"}, [1, 3, 5]),
        ({"all": "true", "state": "running"}, [1, 5]),
        ({"state": "paused"}, [4]),
        ({"state": "stopped"}, [0, 2, 3, 6]),
        ({"state": "lost"}, []),
    ):
        expected = [ids[place] for place in places]
        for limit in (1, 2, 100):
            asked = query | {"job": job.name, "limit": limit}
            assert listed(api, **asked) == expected, asked
            assert listed(api, **asked, order="newest") == expected[::-1], asked


def test_a_jobs_rewards_are_its_sandboxes_last_verdicts(api, client, busybox, job):
    assert job.rewards() == dsec.Rewards(0, 0, None, None, None, {}, {})
    boxes = [client.create(busybox, job=job.name) for _ in range(6)]
    client.create(busybox, job=job.name, worker=True)
    grade(boxes[0], 9)
    for box, reward in zip(boxes, (1, 0.3, 0.3, -2, "nonsense"), strict=False):
        grade(box, reward)
    for index in (1, 3, 4):
        boxes[index].stop()

    statuses, values = {"graded": 4, "malformed": 1}, {-2: 1, 0.3: 2, 1: 1}
    assert job.rewards() == dsec.Rewards(4, 2, pytest.approx(-0.1), -2, 1, statuses, values)
    first, malformed, unverified = (boxes[index].info() for index in (0, 4, 5))
    assert (first.verdict.status, first.verdict.reward) == ("graded", 1)
    assert first.created_at < first.verdict.at < malformed.verdict.at < malformed.ended_at
    assert (malformed.verdict.reward, unverified.verdict) == (None, None)
    for query, places in (
        ({"min_reward": 0.3}, [0, 1, 2]),
        ({"min_reward": -2, "max_reward": 0.3}, [1, 2, 3]),
        ({"verdict": "malformed"}, [4]),
        ({"verdict": "none", "label": "a=b"}, []),
    ):
        found = listed(api, job=job.name, all="true", limit=2, **query)
        assert found == [boxes[place].id for place in places], query
    assert listed(api, job=job.name, verdict="none")[0] == unverified.id
    assert boxes[0].fork()[0].info().verdict is None


def test_a_job_of_ended_sandboxes_is_listed_on_request(client, busybox, job):
    def counts(**options):
        jobs = client.jobs(**options)
        return [(one.running, one.ended) for one in jobs if one.name == job.name]

    for _ in range(3):
        last = client.create(busybox, job=job.name)
    last.stop()
    assert counts() == counts(include_ended=True) == [(2, 1)]
    assert job.stop().ended == 3
    assert (counts(), counts(include_ended=True)) == ([], [(0, 3)])


def test_a_journal_is_read_in_parts(api, create, busybox):
    box = create(busybox)
    box.write("/file", "é" * 10)
    for command in ("cat /file", "cat /file >&2", "echo a"):
        box.exec(command)

    def seqs(**options):
        return [entry.seq for entry in box.journal(**options)]

    assert (seqs(limit=2), seqs(after=1, limit=2), seqs(after=4)) == ([0, 1], [2, 3], [])
    assert (seqs(last=2), seqs(last=3, limit=1), seqs(last=9, after=3)) == ([3, 4], [2], [4])
    assert (seqs(last=0), seqs(last=99)) == ([], seqs())

    *lines, end = api.call("GET", f"/v1/sandboxes/{box.id}/journal?after=0&clip=5").lines()
    written, out, err, short = (line["entry"] for line in lines)
    assert end == {"type": "result", "entries": 5}
    assert written["content"]["data"] == out["result"]["stdout"] == err["result"]["stderr"] == "éé"
    assert written["content"]["size"] == out["result"]["stdout_total"] == 20
    assert [one.get("clipped") for one in (written, out, err, short)] == [True, True, True, None]
    *lines, _ = api.call("GET", f"/v1/sandboxes/{box.id}/journal?op=exec&limit=2").lines()
    assert [line["entry"]["seq"] for line in lines] == [2, 3]
    box.stop()
    assert [entry.op for entry in box.journal(last=1)] == ["stop"]


def test_a_wrong_parameter_is_named(api, create, busybox):
    box = f"sandboxes/{create(busybox).id}"
    for route, queries in {
        "sandboxes": "order=up state=gone verdict=passed min_reward=1x max_reward=nan",
        f"{box}/journal": "last=-1 limit=0 clip=much",
        f"{box}/changes": "path=app path=/a/../b limit=10001",
        "jobs": "all=1",
        "stats": "exact=yes",
    }.items():
        for query in queries.split():
            error = error_of(api.call("GET", f"/v1/{route}?{query}"), 400, "invalid_argument")
            assert query.split("=")[0] in error["message"]


def test_a_workers_key_counts_only_what_it_can_see(server, client, create, busybox, job):
    worker, retired = client.create_many(2, busybox, job=job.name, worker=True)
    task, outsider = client.create(busybox, job=job.name), create(busybox, job=job.name + "-other")
    for ended in (retired, task, outsider):
        ended.stop()
    with dsec.Client(server.url, output(worker, "echo $DSEC_API_KEY")) as limited:
        assert [box.id for box in limited.list(include_ended=True)] == [task.id]
        assert [(one.name, one.ended) for one in limited.jobs(include_ended=True)] == [
            (job.name, 1)
        ]
        with pytest.raises(dsec.PermissionDeniedError):
            limited.job(job.name + "-other").rewards()
    assert job.info().ended == 2


def test_verdicts_outlast_the_server_and_expire_with_their_records(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        job = client.job("j")
        live, ended = client.create_many(2, "busybox", job="j")
        assert grade(live, 1 / 3).reward == grade(ended, 1 / 3).reward == 1 / 3
        ended.stop()
        before = live.info().verdict, ended.info().verdict, job.rewards()
        server.restart()
        assert (live.info().verdict, ended.info().verdict, job.rewards()) == before
        assert (before[0].reward, before[2].graded, job.info().ended) == (1 / 3, 2, 1)

        server.configure("[node]\nspare_cells = 0\nkeep_ended = 0.5")
        server.restart()
        live.stop()
        eventually(lambda: client.jobs(include_ended=True) == [], what="the job to be forgotten")
        assert (client.list(include_ended=True), job.rewards().graded) == ([], 0)


def test_the_last_readings_of_many_sandboxes_catch_up(client, busybox, job):
    boxes = client.create_many(20, busybox, job=job.name, memory_mb=64)
    output(boxes[-1], "dd if=/dev/urandom of=/file bs=1M count=8 conv=fsync")
    boxes[0].pause()
    first = job.stats(exact=False)
    assert (first.running, first.paused, first.memory_limit) == (19, 1, 20 * 64 << 20)

    def agree():
        recent, exact = job.stats(exact=False), job.stats()
        assert exact.disk >= 8 << 20
        return (recent.disk, recent.tasks, recent.cpu_time) == (
            exact.disk,
            exact.tasks,
            pytest.approx(exact.cpu_time),
        )

    eventually(lambda: job.stats(exact=False).disk >= 8 << 20, what="the file to be counted")
    eventually(agree)
