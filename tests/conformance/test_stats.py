"""The figures of a sandbox, a job and the node follow real work."""

import os
import secrets
from pathlib import Path

import pytest

import dsec
from harness import eventually, output

MIB = 1 << 20
SPIN = "while :; do :; done"
SMALL = {"cpus": 0.5, "memory_mb": 128, "disk_mb": 256}


def hold_memory(box, mebibytes):
    process = box.spawn(f"dd if=/dev/zero bs={mebibytes}M count=1 | {{ head -c1; sleep 999; }}")
    next(process.stream())
    return process


def limits(stats):
    return stats.cpu_limit, stats.memory_limit // MIB, stats.disk_limit // MIB


@pytest.mark.core
@pytest.mark.containers_only("a virtual machine's tasks and cache are QEMU's")
def test_a_sandboxs_figures_follow_its_work(create, busybox):
    box = create(busybox, **SMALL)
    first = box.stats()
    assert (first.running, first.paused, first.node) == (1, 0, None)
    assert limits(first) == (0.5, 128, 256)

    holder = hold_memory(box, 32)
    held = box.stats()
    assert 32 * MIB <= held.memory - held.cache + held.swap < 64 * MIB
    assert held.tasks >= first.tasks + 2
    holder.kill()
    eventually(lambda: box.stats().memory - box.stats().cache < 16 * MIB)
    eventually(lambda: box.stats().tasks <= first.tasks)

    result = box.exec("dd if=/dev/zero of=/file bs=1M count=16 conv=fsync")
    written = box.stats()
    assert 16 * MIB <= written.disk - first.disk < 20 * MIB
    assert written.memory >= written.cache >= 15 * MIB
    assert written.cpu_time - held.cpu_time >= result.cpu_time > 0
    output(box, "rm /file; sync")
    eventually(lambda: box.stats().disk < first.disk + MIB)


@pytest.mark.sample
def test_memory_disk_and_cpu_time_grow_with_work(create, busybox):
    box = create(busybox, **SMALL)
    first = box.stats()
    assert (first.running, limits(first)) == (1, (0.5, 128, 256))
    hold_memory(box, 48)
    output(box, "dd if=/dev/urandom of=/file bs=1M count=8 conv=fsync")
    last = box.stats()
    assert 48 * MIB <= last.memory + last.swap - first.memory < 128 * MIB
    assert 8 * MIB <= last.disk - first.disk < 12 * MIB
    assert last.cpu_time > first.cpu_time


@pytest.mark.alone
def test_cpu_use_and_pressure_show_who_is_busy(client, create, busybox):
    job = client.job(secrets.token_hex(4))
    busy, idle = (create(busybox, job=job.name, **SMALL) for _ in range(2))
    spinning = busy.spawn(f"for n in 1 2 3 4; do {SPIN} & done; wait")
    eventually(lambda: busy.stats().cpu_use > 0.05, 30)
    eventually(lambda: busy.stats().pressure.cpu > 0.1, 30)
    worst, calm = busy.stats(), idle.stats()
    assert worst.cpu_use < 1
    assert calm.cpu_use < worst.cpu_use
    assert calm.cpu_time < worst.cpu_time
    assert calm.pressure.cpu < worst.pressure.cpu <= 1
    assert job.stats().pressure.cpu >= 0.9 * worst.pressure.cpu
    spinning.kill()
    eventually(lambda: busy.stats().cpu_use < worst.cpu_use / 2, 30)


def test_jobs_and_the_node_add_up_their_live_sandboxes(private_server):
    with private_server().client() as client:
        job = client.job("a")
        assert limits(client.stats()) == limits(job.stats()) == (0, 0, 0)
        members = client.create_many(3, "busybox", job="a", **SMALL)
        other = client.create("busybox", cpus=1, memory_mb=512, disk_mb=1024)
        hold_memory(members[0], 16)
        hold_memory(other, 64)
        members[1].pause()
        members.pop().stop()

        summed, everything = job.stats(), client.stats()
        assert (summed.running, summed.paused, limits(summed)) == (1, 1, (1, 256, 512))
        assert (everything.running, everything.paused) == (2, 1)
        assert limits(everything) == (2, 768, 1536)
        for total, boxes in ((summed, members), (everything, [*members, other])):
            parts = [box.stats() for box in boxes]
            for name, margin in {"memory": 8 * MIB, "disk": MIB, "cpu_time": 0.05}.items():
                expected = sum(getattr(part, name) for part in parts)
                assert getattr(total, name) == pytest.approx(expected, abs=margin), name

        node = everything.node
        assert (summed.node, node.name, node.queued) == (None, other.node, 0)
        for stats in (other.stats(), summed, everything):
            ratios = stats.overcommit.cpu, stats.overcommit.memory, stats.overcommit.disk
            capacities = node.cpus, node.memory_total / MIB, node.disk_total / MIB
            expected = [limit / has for limit, has in zip(limits(stats), capacities, strict=True)]
            assert ratios == pytest.approx(expected, rel=1e-3)  # The node counts whole MiB.


@pytest.mark.containers_only("it starts no sandbox")
def test_the_node_describes_the_host(private_server):
    with private_server(busybox=False).client() as client:
        node = client.stats().node
    host_kib = int(Path("/proc/meminfo").read_text().split("MemTotal:")[1].split()[0])
    assert node.cpus == len(os.sched_getaffinity(0))
    assert 0 < node.memory_available < node.memory_total <= host_kib * 1024
    assert node.swap_free <= node.swap_total
    assert (node.memory_expected, node.swap_stored) == (0, 0)


def test_a_limited_node_counts_only_its_own_memory(private_server):
    with private_server("[memory]\nlimit_mb = 512").client() as client:
        before = client.stats().node
        boxes = client.create_many(2, "busybox", memory_mb=128)
        hold_memory(boxes[0], 96)
        assert before.memory_total == 512 * MIB
        assert client.stats().overcommit.memory == 0.5
        eventually(
            lambda: client.stats().node.memory_available < before.memory_available - 80 * MIB
        )


def test_figures_survive_a_restart_and_end_with_the_sandbox(private_server):
    server = private_server()
    with server.client() as client:
        box = client.create("busybox", **SMALL)
        output(box, "dd if=/dev/urandom of=/file bs=1M count=8 conv=fsync")
        before = box.stats()
        server.restart()
        after = box.stats()
        assert (limits(after), after.disk) == (limits(before), before.disk)
        assert after.cpu_time >= before.cpu_time > 0
        box.stop()
        with pytest.raises(dsec.SandboxStoppedError):
            box.stats()
        assert client.stats().cpu_time == 0
