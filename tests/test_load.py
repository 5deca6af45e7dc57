"""Many calls, many sandboxes, and more than a node can take."""

import asyncio
import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dsec
from harness import eventually, output, scaled
from harness.footprint import assert_returns_to, footprint
from harness.sanitizers import skip_if_sanitized

SMALL_NODE = "[node]\nmax_sandboxes = 3\nmax_queued_creates = 4\ncreate_queue_timeout = {}"


def test_hundreds_of_sandboxes_leave_nothing_behind(private_server):
    server = private_server("[node]\nspare_cells = 2")
    client = server.client()

    def cycle(count):
        for _ in range(count):
            with client.create("busybox") as box:
                box.exec("sleep 99 &")

    cycle(10)
    before = footprint(server)
    cycle(300)
    assert_returns_to(server, before, slack=30)


def test_endless_output_takes_no_memory_or_disk(private_server):
    def stored():
        return sum(path.lstat().st_blocks for path in server.data_dir.rglob("*")) * 512

    server = private_server()
    box = server.client().create("busybox")
    memory, disk = server.memory_mb(), stored()
    result = box.exec("dd if=/dev/zero bs=1M count=2100", max_output=1000)
    assert (result.exit_code, result.stdout_total) == (0, 2100 << 20)
    assert stored() < disk + (64 << 20)
    skip_if_sanitized()
    assert server.memory_mb() < memory + 32


def memory_of(pid, kind):
    return int(Path(f"/proc/{pid}/status").read_text().split(kind + ":")[1].split()[0]) / 1024


LOUD = "head -c 17m /dev/zero; head -c 17m /dev/zero >&2"


def test_a_loud_command_costs_little_and_not_for_long(private_server):
    server = private_server()
    box = server.client().create("busybox")
    (guest,) = server.guest_pids()
    peak = memory_of(server.pid, "VmHWM")
    for _ in range(2):
        assert box.exec(LOUD).stderr_bytes == bytes(16 << 20)
    skip_if_sanitized()
    assert memory_of(server.pid, "VmHWM") < peak + 200
    eventually(lambda: memory_of(guest, "RssAnon") < 4)


def test_a_sandboxs_kept_output_has_one_budget(private_server):
    server = private_server()
    box = server.client().create("busybox", memory_mb=16)
    (guest,) = server.guest_pids()
    processes = [box.spawn(f"echo first; {LOUD}; echo last; touch /done{n}; cat") for n in range(8)]
    eventually(lambda: len(output(box, "ls /").split("done")) == 9, 30)
    assert memory_of(guest, "RssAnon") < 80
    assert not box.exec("head -c 16m /dev/zero").truncated
    processes[0].close_stdin()
    result = processes[0].wait()
    assert (result.stdout[:6], result.stdout[-5:]) == ("first\n", "last\n")
    assert (result.truncated, result.stdout_total) == (True, (17 << 20) + 11)


def test_abandoned_calls_are_released(private_server):
    server = private_server()

    async def abandon():
        async with server.async_client() as client:
            box = await client.create("busybox", stop_after=scaled(1.5))
            process = await box.spawn("sleep 999")
            calls = [process.wait(), process.send(bytes(32 << 20)), process.send(bytes(1 << 17))]
            tasks = [asyncio.create_task(call) for call in calls]
            await asyncio.wait(tasks, timeout=0.5)
            assert [task.cancel() for task in tasks] == [True] * 3
            # While this loop, and so any socket that it has kept, still lives.
            await asyncio.to_thread(eventually, lambda: not server.guest_pids())

    asyncio.run(abandon())


def test_commands_can_be_ended_when_they_hold_every_turn(private_server):
    server = private_server(f"[server]\nmax_requests = 3\nqueue_timeout = {scaled(0.2)}")
    box = server.client(retry_for=0).create("busybox")
    process, shell = box.spawn("sleep 999"), box.shell()

    def is_full():
        with contextlib.suppress(dsec.OverloadedError):
            return not box.info()
        return True

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(box.exec, "sleep 999", scaled(20)) for _ in range(3)]
        eventually(is_full)
        process.kill()
        shell.close()
        box.stop()
    assert {type(call.exception()) for call in calls} == {dsec.SandboxStoppedError}


@pytest.mark.alone
def test_a_timeout_on_a_crowded_node_is_a_platform_fault(private_server):
    client = private_server("[node]\nmax_stall_share = 0.2").client()
    *crowd, box = client.create_many(6 * len(os.sched_getaffinity(0)) + 1, "busybox")
    for neighbour in crowd:
        neighbour.spawn("while :; do :; done", timeout=scaled(10))
    with pytest.raises(dsec.StalledError) as caught:
        box.exec("while :; do :; done", timeout=scaled(1))
    assert caught.value.fault == "platform"


def test_a_full_node_queues_then_refuses(private_server):
    server = private_server(SMALL_NODE.format(scaled(1)))
    client = server.client(retry_for=0)
    boxes = client.create_many(3, "busybox")
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(client.create, "busybox") for _ in range(20)]
        eventually(lambda: sum(call.done() for call in calls) >= 16)
        assert output(boxes[1], "echo fine") == "fine"
        boxes[0].stop()
    refusals = [call.exception() for call in calls if call.exception()]
    assert len(refusals) == 19
    assert {(type(e), e.fault, e.retryable) for e in refusals} == {
        (dsec.OverloadedError, "platform", True)
    }
    assert "max_sandboxes" in refusals[0].message


def test_clients_ride_out_an_overload(private_server):
    client = private_server(SMALL_NODE.format(0.05)).client()

    def rollout(index):
        with client.create("busybox") as box:
            time.sleep(0.02)
            return output(box, f"echo {index}")

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(rollout, range(30))) == [str(index) for index in range(30)]


def test_create_many_leaves_nothing_when_it_fails(private_server):
    server = private_server(SMALL_NODE.format(0.05))
    with pytest.raises(dsec.OverloadedError):
        server.client(retry_for=0).create_many(10, "busybox")
    assert server.client().list() == []
    with pytest.raises(dsec.OverloadedError):
        asyncio.run(server.async_client(retry_for=0).create_many(10, "busybox"))
    assert server.client().list() == []
