"""Which creates a node admits, and who is blamed when it runs out all the same."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled
from harness.memory import MIB, Holder, filling, needs_no_swap, private_memory

pytestmark = pytest.mark.alone

ZRAM = 'swap = "zram"\nswap_mb = 256\n'


def small_node(mib, memory="", *, patience=30):
    return (
        f"[node]\ncreate_queue_timeout = {scaled(patience)}\n"
        f"[memory]\nlimit_mb = {mib}\nreserve_mb = 16\ncold_after = 0\n{memory}"
    )


def refusal(client, **options):
    """Why a create is refused, or None if it is admitted."""
    try:
        client.create("busybox", **options).stop()
    except dsec.OverloadedError as error:
        assert (error.fault, error.retryable) == ("platform", True)
        return error.message
    return None


def test_a_growing_burst_is_queued_and_none_is_killed(private_server):
    client = private_server(small_node(256, f"trust_after = {scaled(20)}")).client(retry_for=0)

    def rollout(_):
        with client.create("busybox", memory_mb=64, job="burst") as box:
            return output(box, f"sleep {scaled(0.3)}; {filling(48, scaled(1.2))}")

    # Together they need half as much again as the node has.
    with ThreadPoolExecutor(8) as pool:
        sizes = pool.map(rollout, range(8))
        eventually(lambda: client.stats().node.queued, what="a create to wait")
        assert list(sizes) == [str(48 * MIB)] * 8
    assert client.stats().node.queued == 0


@pytest.mark.core
@needs_no_swap
def test_a_kill_by_the_node_is_a_platform_fault(private_server):
    client = private_server(small_node(128, 'admission = "current"')).client(retry_for=0)
    over_its_own = client.create("busybox", memory_mb=32)
    assert over_its_own.exec("dd if=/dev/zero of=/dev/null bs=64M count=1").outcome == "oom"

    # Each stays within its own limit, and only one fits.
    boxes = client.create_many(3, "busybox", memory_mb=100)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(box.exec, filling(72, scaled(1.5))) for box in boxes]

    errors = [run.exception() for run in runs if run.exception()]
    assert {(error.code, error.fault) for error in errors} == {("node_exhausted", "platform")}
    for result in (run.result() for run in runs if not run.exception()):
        assert (result.outcome, result.stdout) == ("exited", f"{72 * MIB}\n")
    assert output(over_its_own, "echo spared") == "spared"


@needs_no_swap
def test_a_refusal_names_memory(private_server):
    client = private_server(small_node(96, patience=0.5)).client(retry_for=0)
    with client.create("busybox", memory_mb=80, job="first") as box:
        holder = Holder(box, 64)
        assert "memory" in refusal(client, memory_mb=80, job="second")
        holder.assert_intact()
    eventually(lambda: not refusal(client, memory_mb=80, job="second"), what="room")


def test_a_refusal_names_cpu_and_spares_the_latency_class(private_server):
    settings = f"[node]\ncreate_queue_timeout = {scaled(0.3)}\n[cpu]\nmax_load = 1"
    client = private_server(settings).client(retry_for=0)
    cpus = len(os.sched_getaffinity(0))
    for box in client.create_many(3 * cpus, "busybox", job="crowd", memory_mb=64):
        box.spawn("while :; do :; done")

    assert "CPU" in eventually(lambda: refusal(client, memory_mb=64), 20, "a refusal")
    assert refusal(client, qos="latency", memory_mb=64) is None

    client.job("crowd").stop()
    eventually(lambda: not refusal(client, memory_mb=64), 20, "room")


def test_idle_sandboxes_are_reclaimed_to_make_room(private_server):
    client = private_server(small_node(96, ZRAM + "trust_after = 1")).client(retry_for=0)
    idle = client.create("busybox", memory_mb=80, job="old")
    holder = Holder(idle, 64)
    assert idle.stats().swap == 0

    client.create("busybox", memory_mb=80, job="new")

    assert idle.stats().swap > 8 * MIB
    assert idle.info().state == "running"
    holder.assert_intact()


def test_a_working_sandbox_is_never_frozen_to_make_room(private_server):
    client = private_server(small_node(96, ZRAM, patience=2)).client(retry_for=0)
    box = client.create("busybox", memory_mb=80, job="working")
    work = "dd if=/dev/zero of=/dev/null bs=64M & while [ ! -e /tmp/end ]; do sleep 0.1; done"
    with ThreadPoolExecutor() as pool:
        working = pool.submit(box.exec, work + "; kill $!", scaled(60))
        try:
            eventually(lambda: private_memory(box) > 64 * MIB, what="it to grow")
            waiting = pool.submit(refusal, client, memory_mb=80, job="late")
            eventually(lambda: client.stats().node.queued, what="a create to wait")
            while not waiting.done():
                used = box.stats().cpu_time
                eventually(lambda used=used: box.stats().cpu_time > used, 1, "it to work on")
                assert box.info().state == "running"
        finally:
            box.write("/tmp/end", "")
    assert "memory" in waiting.result()
    assert working.result().exit_code == 0
    assert "pause" not in [entry.op for entry in box.journal()]


def test_what_a_job_uses_is_remembered_across_a_restart(private_server):
    # So long that a start still counts as growing when the test looks.
    server = private_server("[memory]\ntrust_after = 600")
    client = server.client()

    def rollout(_):
        with client.create("busybox", memory_mb=256, job="known") as box:
            output(box, filling(48, scaled(2.5)))

    def expected_mib(job):
        with client.create("busybox", memory_mb=256, job=job):
            return client.stats().node.memory_expected / MIB

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(rollout, range(5)))
    server.restart(signal.SIGTERM)

    assert 32 < expected_mib("known") < 128
    assert expected_mib("never seen") > 200


def test_a_job_that_is_all_paused_can_still_add_a_sandbox_as_large_as_the_node(private_server):
    client = private_server(small_node(256, patience=5)).client(retry_for=0)
    client.create("busybox", memory_mb=256, job="large").pause()
    assert refusal(client, memory_mb=256, job="large") is None


@needs_no_swap
def test_best_effort_does_not_take_the_room_that_a_latency_create_waits_for(private_server):
    client = private_server(small_node(128, f"trust_after = {scaled(60)}")).client(retry_for=0)
    first = client.create("busybox", memory_mb=64, job="urgent", qos="latency")
    with ThreadPoolExecutor() as pool:
        urgent = pool.submit(client.create, "busybox", memory_mb=64, job="urgent", qos="latency")
        eventually(lambda: client.stats().node.queued == 1, what="the latency create to wait")
        small = pool.submit(client.create, "busybox", memory_mb=8, job="small")
        eventually(lambda: client.stats().node.queued == 2, what="the small one to wait behind it")
        first.stop()
        assert urgent.result().state == small.result().state == "running"
