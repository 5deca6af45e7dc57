"""Faults that last: the server works around them, and catches up once they have passed."""

import contextlib
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import Server, eventually, output, scaled

from .injector import Injector


@pytest.fixture
def server(busybox_archive):
    running = Server("[node]\nspare_cells = 0\nmax_stall_share = 1")
    with contextlib.closing(Injector(running)) as running.injector, running:
        with running.client() as client:
            client.images.import_(busybox_archive, "busybox")
        yield running


@pytest.fixture
def client(server):
    with server.client(retry_for=0) as connected:
        yield connected


def cells(server):
    return set(server.cgroups()[0].glob("*/*-*/"))


def disks(server):
    return os.listdir(f"/proc/{server.pid}/root{server.data_dir}/pool")


def records(server, kind):
    with contextlib.closing(sqlite3.connect(server.data_dir / "node.db")) as database:
        query = "SELECT count(*) FROM records WHERE kind = ?"
        return database.execute(query, [kind.encode()]).fetchone()[0]


@pytest.mark.parametrize("survivors", [0, 1])
def test_a_server_serves_before_it_has_swept_up(server, client, survivors):
    kept = [client.create("busybox") for _ in range(survivors)]
    eventually(lambda: len(cells(server)) == survivors)
    before = cells(server)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.create_many, 2, "busybox", start="sleep 999", ready="sleep 999")
        eventually(lambda: len(os.listdir(server.data_dir / "starting")) == 2)
        half_made = cells(server) - before
        server.kill()
    assert len(half_made) == 2

    with server.injector.failing(
        "I/O error", lambda step: step.target.startswith("/cgroup") and step.call == "rmdir"
    ):
        server.start()
        assert [os.listdir(server.data_dir / name) for name in ("starting", "journals")] == [[], []]
        kept.append(client.create("busybox"))
        for cell in half_made:
            eventually(lambda cell=cell: "populated 0" in (cell / "cgroup.events").read_text())
    eventually(lambda: not any(cell.exists() for cell in half_made), what="the sweep")
    eventually(lambda: len(disks(server)) == len(kept))
    eventually(lambda: not (server.data_dir / "retired").exists())
    kept.append(client.create("busybox"))
    assert len({output(box, "cat /proc/self/uid_map") for box in kept}) == len(kept)


def test_a_server_ends_before_it_has_swept_up(server, client):
    def slowly(step):
        if step.target.startswith("guests/"):
            time.sleep(0.1)

    box = client.create("busybox")
    guests = server.data_dir / "guests"
    for number in range(100):
        (guests / f"{number + 10}-leftover").touch()
    server.kill()
    with server.injector.failing("I/O error", slowly):
        server.start()
        eventually(lambda: len(os.listdir(guests)) < 100, what="the sweep to begin")
        assert server.stop() == 0
    assert len(os.listdir(guests)) > 1
    server.start()
    eventually(lambda: len(os.listdir(guests)) == 1, what="the sweep")
    assert output(box, "echo alive") == "alive"


def test_a_leftover_does_not_free_the_ids_of_a_live_sandbox(server, client):
    box = client.create("busybox")
    (socket,) = (server.data_dir / "guests").iterdir()
    leftover = socket.with_name(f"{socket.name.split('-')[0]}-leftover")
    leftover.touch()
    server.restart()
    eventually(lambda: not leftover.exists(), what="the sweep")
    other = client.create("busybox")
    assert output(box, "cat /proc/self/uid_map") != output(other, "cat /proc/self/uid_map")


def test_a_failed_removal_is_tried_again(server, client):
    box = client.create("busybox")
    eventually(lambda: len(disks(server)) == 1)
    with server.injector.failing("I/O error", lambda step: step.call == "remove-subvolume") as out:
        box.pack_diff("packed")
        box.stop()
        eventually(lambda: out.strikes >= 2)
        assert len(disks(server)) == 2
    eventually(lambda: not disks(server))


@pytest.mark.slow
def test_so_is_that_of_a_machines_copies(server, client):
    with client.create("busybox", backend="microvm") as box:
        with server.injector.failing(
            "I/O error", lambda step: step.call == "remove-subvolume"
        ) as outage:
            box.pack_diff("packed")
            eventually(lambda: outage.strikes >= 2)
        eventually(lambda: not any(name.startswith("snapshot") for name in disks(server)))


def test_an_end_that_a_full_disk_kept_from_being_recorded_is_recorded_later(server, client):
    box = client.create("busybox")
    with server.injector.failing("full disk"), pytest.raises(dsec.PlatformError):
        box.stop()
    eventually(lambda: (records(server, "sandbox"), records(server, "ended")) == (0, 1))
    server.restart()
    assert box.state == "stopped"


def test_a_resume_on_a_full_disk_outlasts_the_server(server, client):
    job = client.job("job")
    member, used = client.create("busybox", job=job.name), client.create("busybox")
    job.pause()
    used.pause()
    with server.injector.failing("full disk"):
        job.resume()
        assert used.read("/etc/passwd")
        server.kill()
    server.start()
    assert (member.state, used.state) == ("running", "running")
    used.pause()
    server.restart()
    assert (member.state, used.state) == ("running", "paused")


def test_a_deadline_that_cannot_be_stored_is_not_set(server, client):
    box = client.create("busybox", deadline=3600)
    before = box.info().deadline_at
    with server.injector.failing("full disk"), pytest.raises(dsec.PlatformError):
        box.set_deadline(7200)
    assert box.info().deadline_at == before


def test_a_resume_on_a_full_disk_drops_only_a_deadline_that_had_passed(server, client):
    passed, ahead = client.create("busybox"), client.create("busybox")
    for box, seconds in (passed, 0), (ahead, scaled(4)):
        box.pause()
        box.set_deadline(seconds)
    due = ahead.info().deadline_at
    with server.injector.failing("full disk"):
        passed.resume()
        ahead.resume()
        server.kill()
    time.sleep(max(due - time.time(), 0))
    server.start()
    eventually(lambda: ahead.state == "stopped", what="its deadline")
    assert (passed.state, passed.info().deadline_at) == ("running", None)


def test_an_empty_draft_does_not_replace_a_journal(server, client):
    """A create's first write to its journal leaves one if it fails."""
    box = client.create("busybox")
    box.exec("echo ran >>/runs", op_id="once")
    server.kill()
    (server.data_dir / "starting" / box.id).touch()
    server.start()
    box.exec("echo ran >>/runs", op_id="once")
    assert output(box, "cat /runs").split() == ["ran"]
    assert os.listdir(server.data_dir / "starting") == []
