"""A deadline ends or pauses a running sandbox, whether it is idle or not."""

import time

import pytest

import dsec
from harness import becomes, output, scaled


def test_a_deadline_stops_a_busy_sandbox(create, busybox):
    box = create(busybox, deadline=scaled(0.4))
    due = box.info().deadline_at
    with pytest.raises(dsec.SandboxStoppedError, match="deadline"):
        box.exec("sleep 600")
    assert box.info().ended_at >= due - 0.01
    with pytest.raises(dsec.SandboxStoppedError):
        box.set_deadline(60)


def test_a_deadline_moves_both_ways_and_a_fork_shares_it(create, busybox):
    box = create(busybox, deadline=scaled(0.5))
    box.set_deadline(600)
    time.sleep(scaled(0.6))
    (copy,) = box.fork()
    with copy:
        assert copy.info().deadline_at == box.info().deadline_at > time.time()
        box.set_deadline(0)
        assert "deadline" in becomes(box, "stopped").reason
        assert copy.state == "running"


def test_it_pauses_once_for_each_deadline(create, busybox):
    box = create(busybox, deadline=scaled(0.1), pause_at_deadline=True)
    assert becomes(box, "paused").paused_by == "caller"
    assert output(box, "sleep 0.2; echo on") == "on"
    assert (box.state, box.info().deadline_at) == ("running", None)
    box.set_deadline(0.1)
    becomes(box, "paused")


def test_a_deadline_that_passes_in_a_pause_is_dropped(create, busybox):
    box = create(busybox)
    box.pause()
    box.set_deadline(0.05)
    time.sleep(0.2)
    assert box.state == "paused"
    assert output(box, "sleep 0.2; echo on") == "on"


def test_a_deadline_outlives_a_restart(private_server):
    server = private_server()
    with server.client() as client:
        late, soon = (client.create("busybox", deadline=600, pause_at_deadline=True) for _ in "ab")
        due = late.info().deadline_at
        soon.set_deadline(scaled(0.3))
        server.restart()
        becomes(soon, "paused")
        assert (late.state, late.info().deadline_at) == ("running", due)


def test_bad_deadlines_are_refused(create, busybox):
    with pytest.raises(dsec.InvalidArgumentError, match="deadline"):
        create(busybox, deadline=0)
    with pytest.raises(dsec.InvalidArgumentError, match="seconds"):
        create(busybox).set_deadline(-1)
    op_id = f"deadline-{time.time()}"
    create(busybox, deadline=600, op_id=op_id)
    with pytest.raises(dsec.ConflictError):
        create(busybox, deadline=601, op_id=op_id)
