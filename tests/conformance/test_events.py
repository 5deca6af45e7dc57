"""Security events, but for those of the network and of grading."""

import time

import pytest

import dsec
from harness import output


def seen(box):
    return {(event.kind, event.target): event for event in box.events()}


def test_ordinary_work_leaves_none(box):
    output(box, "useradd -m someone && sudo -u someone python3 -c 'import multiprocessing' && ps")
    assert box.events() == []


@pytest.mark.core
@pytest.mark.containers_only("a virtual machine refuses no system call")
def test_refused_system_calls_are_counted(create, busybox):
    started = time.time()
    box = create(busybox)
    for _ in range(3):
        assert "denied" in box.exec("mount -t tmpfs none /tmp").stderr
    event = seen(box)["system_call_refused", "mount"]
    assert event.count == 3
    assert started < event.first_at < event.last_at < time.time()


@pytest.mark.core
def test_limits_that_were_hit(create, busybox):
    box = create(busybox, memory_mb=32, max_tasks=16, disk_mb=8)
    assert box.exec("tail /dev/zero").outcome == "oom"
    box.exec("for i in $(seq 30); do sleep 1 & done")
    assert {target for _, target in seen(box)} == {"memory_mb", "max_tasks"}
    box = create(busybox, disk_mb=8)
    assert box.exec("dd if=/dev/zero of=/big bs=1M count=50").exit_code != 0
    assert list(seen(box)) == [("limit_hit", "disk_mb")]


@pytest.mark.containers_only("a virtual machine refuses no system call")
def test_they_are_bounded_and_a_flood_hides_no_other_kind(create, busybox):
    # The relay answers these itself, so no packet leaves.
    box = create(busybox, network=["allowed.example.org"])
    box.exec("for i in $(seq 150); do nc n$i.example.org 1; done; mount -t tmpfs none /tmp")
    events = seen(box)
    assert len(events) == 102
    assert events["lookup_refused", "(others)"].count >= 50
    assert ("system_call_refused", "mount") in events


@pytest.mark.containers_only("a virtual machine refuses no system call")
def test_they_outlive_the_server_and_the_sandbox(private_server):
    server = private_server()
    with server.client() as client:
        box = client.create("busybox")
        box.exec("mount -t tmpfs none /tmp")
        server.restart()
        box.exec("mount -t tmpfs none /tmp")
        box.stop()
        server.restart()
        assert [(event.target, event.count) for event in box.events()] == [("mount", 2)]
        with pytest.raises(dsec.SandboxStoppedError):
            box.set_network([])
