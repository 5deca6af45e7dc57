"""Whether CPU time and memory grow no faster than the work, from the usual size to ten times it."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from . import machine, report
from .growth_kinds import KINDS, Kind, Scene
from .nodes import BASE_TAR, Node, scratch, serving

TIMES = 10
MOST = 12
# For noise: a child's time comes in ticks of 10 ms, and a new thread takes a heap of its own.
SPARE_TIME = 0.05
SPARE_MEMORY = 8 * 2**20


@dataclass(frozen=True)
class Cost:
    cpu: float
    memory: int


def measure(kind: Kind, size: int, store: Path) -> Cost:
    """On a new server, whose heap has no room left by earlier work to hide the growth in."""
    with contextlib.closing(Node("", "--store", store)) as node, node.client() as client:
        scene = Scene(node, client, client.create("base"), store.parent / os.urandom(4).hex())
        scene.box.exec("true")
        work = kind.prepare(scene, size)
        server = node.server()
        server.settle(0.1)
        before = {pid: machine.cpu_time([pid]) for pid in server.processes()}
        server.forget_peak()
        resident = server.peak_memory()
        work()
        server = node.server()
        cpu = sum(machine.cpu_time([pid]) - before.get(pid, 0) for pid in server.processes())
        return Cost(cpu, max(server.peak_memory() - resident, 0))


def compare(kind: Kind, usual: Cost, large: Cost) -> None:
    report.goal(
        f"{kind.name}, {kind.usual:,}",
        f"{usual.cpu * 1000:,.0f} ms",
        f"{large.cpu * 1000:,.0f} ms",
        f"<= {MOST} times (is {large.cpu / usual.cpu:.1f})",
        met=large.cpu <= MOST * usual.cpu + SPARE_TIME,
    )
    ratio = f" (is {large.memory / usual.memory:.1f})" if usual.memory >= 2**20 else ""
    report.goal(
        "  growth of the peak",
        report.mib(usual.memory),
        report.mib(large.memory),
        f"<= {MOST} times{ratio}",
        met=large.memory <= MOST * usual.memory + SPARE_MEMORY,
    )


def tenfold() -> None:
    chosen = os.environ.get("DSEC_BENCH_KINDS", "").split(",")
    with scratch() as folder:
        store = folder / "store"
        with serving("", "--store", store) as (client, _):
            client.images.import_(BASE_TAR, "base")
        report.heading("growth: CPU time and memory at ten times the size", "ten times", "usual")
        for kind in KINDS:
            if any(word in kind.name for word in chosen):
                usual = measure(kind, kind.usual, store)
                compare(kind, usual, measure(kind, TIMES * kind.usual, store))
