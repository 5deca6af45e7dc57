"""What merging identical pages saves when sandboxes hold the same data."""

import time
from dataclasses import dataclass
from pathlib import Path

from . import machine, report
from .nodes import warm_node
from .programs import Holder

SANDBOXES = 100
DATA_MIB = 16
# Ten times the default, to save minutes. It changes the time, not the outcome.
PAGES_PER_SECOND = 100_000
# One under way, one to find that a page does not change, one to merge it, and one for stragglers.
SCANS = 4
PATIENCE = 600


@dataclass(frozen=True)
class Cost:
    charged: int  # To the sandboxes.
    machine_growth: int
    seconds: float
    scanner_cpu: float


def full_scans() -> int:
    return int(Path("/sys/kernel/mm/ksm/full_scans").read_text())


def await_scans() -> None:
    goal, deadline = full_scans() + SCANS, time.monotonic() + PATIENCE
    while full_scans() < goal:
        if time.monotonic() > deadline:
            raise TimeoutError("the kernel is not merging pages: see dsec doctor")
        time.sleep(0.2)


def measure(kind: str, *, merge: bool) -> Cost:
    settings = f"[memory]\ncold_after = 0\nmerge = {str(merge).lower()}\n"
    with warm_node(settings + f"merge_pages_per_second = {PAGES_PER_SECOND}") as client:
        scanner = [machine.kernel_thread("ksmd")]
        memory, cpu = machine.Memory.now(), machine.cpu_time(scanner)
        boxes = client.create_many(SANDBOXES, "base", memory_mb=128, job="same")
        holders = [Holder(box, kind, DATA_MIB) for box in boxes]
        started = time.perf_counter()
        if merge:
            await_scans()
        cost = Cost(
            client.stats().memory,
            machine.Memory.now().growth_since(memory),
            time.perf_counter() - started,
            machine.cpu_time(scanner) - cpu,
        )
        for holder in holders:
            holder.touch()
    return cost


def same_data() -> None:
    report.heading(f"merge: {SANDBOXES} sandboxes hold the same {DATA_MIB} MiB", "unmerged")
    for kind in ("bytes", "objects"):
        costs = measure(kind, merge=True), measure(kind, merge=False)
        report.fact(f"as {kind}: machine's memory", *(report.mib(c.machine_growth) for c in costs))
        report.fact("  charged to sandboxes", *(report.mib(cost.charged) for cost in costs))
        report.fact(f"  time for {SCANS} scans", report.seconds(costs[0].seconds))
        report.fact("  CPU time of the scanner", report.seconds(costs[0].scanner_cpu))
