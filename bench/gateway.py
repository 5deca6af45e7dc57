"""A real gateway and etcd: at scale over SIMULATED nodes, and in front of a real one."""

import asyncio
import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dsec

from . import machine, report
from .faults import harness
from .nodes import BASE_TAR
from .timing import percentile, timed

SIMULATOR = BASE_TAR.parent / "bin/dsec-simulated-nodes"
NODES = 160
LIVE = 380_000
BURST = 32_768
SINGLES = 20_000
CLIENTS = 256
COMMANDS = 3000


@contextlib.contextmanager
def _simulated(cluster: Any) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="dsec-simulated.", dir="/dev/shm") as folder:
        command = [
            str(SIMULATOR),
            str(NODES),
            cluster.etcd.urls[0],
            cluster.folder / "secret",
            folder,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                if not process.stdout or not process.stdout.readline():
                    raise RuntimeError("the simulated nodes did not start")
                yield
            finally:
                process.terminate()


async def _one_by_one(client: dsec.AsyncClient) -> None:
    left = iter(range(SINGLES))

    async def create() -> None:
        for _ in left:
            await client.create("base")

    async with client:
        await asyncio.gather(*(create() for _ in range(CLIENTS)))


def scale() -> None:
    with harness("cluster").Cluster(nodes=0, gateways=1) as cluster, _simulated(cluster):
        gateway, admin = cluster.gateways[0], cluster.client()
        # A quota that is never met, so that checking it is paid for.
        admin.projects.create("bench", sandboxes=2 * LIVE)
        key = admin.keys.create("bench", project="bench").key
        client = dsec.Client(gateway.url, key)

        def rate(name: str, count: int, work: Callable[[], object]) -> None:
            before = machine.cpu_time([gateway.pid])
            seconds = timed(work)
            each_core = count / (machine.cpu_time([gateway.pid]) - before)
            report.goal(name, f"{each_core:,.0f}/s", "", ">= 5,000 a core", met=each_core >= 5000)
            report.fact("  by the clock, with the nodes", f"{count / seconds:,.0f}/s")

        def memory() -> int:
            return machine.sizes_in(Path(f"/proc/{gateway.pid}/status"))["RssAnon"]

        report.heading(f"Creates over {NODES} SIMULATED nodes, for a second of gateway CPU", "")
        rate("the first burst, with handshakes", BURST, lambda: client.create_many(BURST, "base"))
        rate(f"a burst of {BURST:,}", BURST, lambda: client.create_many(BURST, "base"))
        singles = dsec.AsyncClient(gateway.url, key)
        rate("a request for each", SINGLES, lambda: asyncio.run(_one_by_one(singles)))
        made, early = 2 * BURST + SINGLES, memory()
        for done in range(made, LIVE, BURST):
            client.create_many(min(BURST, LIVE - done), "base")
        late, counts = memory(), [node.sandboxes for node in admin.nodes.list()]

        report.heading(f"{sum(counts):,} live on {len(counts)} SIMULATED nodes", f"at {made:,}")
        # An id alone would take more than 16 bytes.
        flat = late - early < 16 * (LIVE - made)
        report.goal("gateway memory", report.mib(late), report.mib(early), "flat", met=flat)
        excess = max(counts) / statistics.mean(counts) - 1
        report.goal("fullest node over the mean", f"{excess:.2%}", "", "<= 10%", met=excess <= 0.1)
        report.fact("keys in etcd", str(len(cluster.etcd.entries())))


def hop() -> None:
    with (
        harness("cluster").Cluster(nodes=1, gateways=1) as cluster,
        harness("server").Server() as alone,
    ):
        boxes = []
        for client in (cluster.client(), alone.client()):
            client.images.import_(BASE_TAR, "base")
            boxes.append(client.create("base"))
        time.sleep(2)
        times: list[list[float]] = [[], []]
        for _ in range(COMMANDS):
            for box, samples in zip(boxes, times, strict=True):
                started = time.perf_counter()
                box.exec(["/bin/true"])
                samples.append(time.perf_counter() - started)

    through, direct = (statistics.median(samples) for samples in times)
    report.heading("A command on a real node", "dsec serve", "gateway")
    report.fact("median", report.ms(through), report.ms(direct))
    report.fact("p99", *(report.ms(percentile(samples, 99)) for samples in times))
    cost = through - direct
    report.goal("the gateway's cost", report.ms(cost), "", "<= 0.5 ms", met=cost <= 0.0005)
