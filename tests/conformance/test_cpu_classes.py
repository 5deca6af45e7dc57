"""How the classes divide the CPUs. Shares of CPU time hold however busy the machine is."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled, within

pytestmark = pytest.mark.alone

CPUS = len(os.sched_getaffinity(0))
SPIN = "while :; do :; done"


@pytest.fixture
def node(private_server):
    """A client of a server that admits any crowd."""
    return private_server("[cpu]\nmax_load = 0").client(retry_for=0)


def crowd(client, qos, count=1):
    """A job of sandboxes that each want every CPU."""
    job = client.job(qos)
    for box in client.create_many(count, "busybox", qos=qos, job=qos, cpus=CPUS, memory_mb=64):
        box.spawn(f"for _ in $(seq {2 * CPUS}); do {SPIN} & done; wait")
        eventually(lambda box=box: box.stats().tasks > 2 * CPUS, what="the loops to start")
    return job


def cpu_times(*jobs):
    before = [job.stats().cpu_time for job in jobs]
    time.sleep(2)
    return [job.stats().cpu_time - used for job, used in zip(jobs, before, strict=True)]


@pytest.mark.core
def test_latency_goes_ahead_and_best_effort_takes_what_is_left(node):
    rest, urgent = crowd(node, "best_effort", 4), crowd(node, "latency")

    crowded, ahead = cpu_times(rest, urgent)
    # As equals they would have four fifths.
    assert 0.01 < crowded / (crowded + ahead) < 0.25

    urgent.stop()
    (alone,) = cpu_times(rest)
    assert alone > 2 * crowded


def test_the_share_of_best_effort_is_a_setting(private_server):
    client = private_server("[cpu]\nmax_load = 0\nbest_effort_share = 0.2").client()
    rest, ahead = cpu_times(crowd(client, "best_effort"), crowd(client, "latency", 4))
    assert 0.12 < rest / (rest + ahead) < 0.35


def test_the_classes_outlive_the_server(private_server):
    server = private_server("[cpu]\nmax_load = 0")
    client = server.client()
    rest = crowd(client, "best_effort", 2)
    server.restart()
    crowded, ahead = cpu_times(rest, crowd(client, "latency"))
    assert 0.01 < crowded / (crowded + ahead) < 0.25


def test_a_timeout_behind_the_latency_class_is_a_platform_fault(node):
    box = node.create("busybox", memory_mb=64)
    crowd(node, "latency")
    with pytest.raises(dsec.StalledError) as caught:
        box.exec(SPIN, timeout=scaled(1))
    assert caught.value.fault == "platform"
    # This one wanted no CPU, so the crowd is not why it ran out of time.
    assert box.exec(["sleep", "999"], timeout=scaled(2)).outcome == "timeout"


@pytest.mark.containers_only("a machine would take minutes to start behind the crowd")
def test_a_short_ready_timeout_is_a_stall_only_if_the_wait_lasts(node):
    crowd(node, "latency")
    work = "i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done; false"
    with pytest.raises(dsec.NotReadyError):
        node.create("busybox", memory_mb=64, ready=work, ready_timeout=0.001)
    with pytest.raises(dsec.StalledError):
        node.create("busybox", memory_mb=64, ready=SPIN, ready_timeout=0.5)


@pytest.mark.containers_only("it starts no sandbox")
def test_no_group_so_outweighs_best_effort_that_a_busy_host_would_starve_it(private_server):
    """Linux divides the tree's weight among CPUs by load, and an idle group weighs 3 shares."""
    tops = private_server(busybox=False).cgroups()
    shares = [
        int(file.read_text()) * unit
        for top in tops
        for name, unit in (("cpu.shares", 1), ("cpu.weight", 10.24))
        for file in top.glob(f"*/{name}")
    ]
    assert 3 < max(shares) <= 3 * 400


@pytest.mark.containers_only("machines start on threads of their own")
def test_a_burst_leaves_a_cpu_to_a_latency_sandbox(private_server):
    server = private_server("[node]\nspare_cells = 0")
    client = server.client()
    client.create("busybox", qos="latency", memory_mb=64)
    top = server.cgroups()[-1]
    file = "pids.max" if len(server.cgroups()) > 1 else "work/pids.max"

    def being_built():
        # A cell gets its limits last. All are listed first, so the count is never too high.
        limits = [cell / file for cell in top.glob("best_effort/*-*")]
        return sum(not limit.exists() or limit.read_text() == "max\n" for limit in limits)

    most = 0
    with ThreadPoolExecutor() as pool:
        burst = pool.submit(client.create_many, 40, "busybox", memory_mb=64)
        while not burst.done():
            most = max(most, being_built())
    assert len(burst.result()) == 40
    assert most <= max(CPUS - 1, 1)


def test_the_server_answers_while_both_classes_want_everything(node, backend):
    crowd(node, "best_effort", 4)
    crowd(node, "latency", 4)
    with within(30):
        assert len(node.list()) == node.stats().running == 8
        # A machine's start is its own work, and so gets only its class's share of the CPUs.
        for qos in ("latency", "best_effort") if backend == "container" else ("latency",):
            with node.create("busybox", qos=qos, memory_mb=64) as box:
                assert output(box, "echo served") == "served"
        assert node.job("best_effort").pause().job.paused == 4
        assert node.job("latency").stop().running == 0
