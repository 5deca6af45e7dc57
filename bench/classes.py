"""How much busy neighbours slow a short step, with and without the latency class."""

import os
import statistics
import time
from dataclasses import dataclass, field

import dsec

from . import programs, report
from .nodes import warm_node
from .timing import percentile

STEP = 0.002
GAP = 0.005
NEIGHBOURS = 16
ROUNDS = 10
STEPS = 200


def step_times(box: dsec.Sandbox, loops: int) -> list[float]:
    result = box.exec(programs.command("step", loops, STEPS, GAP))
    if result.exit_code != 0:
        raise RuntimeError(f"the steps failed: {result}")
    return [float(word) for word in result.stdout.split()]


def calibrate(box: dsec.Sandbox) -> int:
    """How many loops make a step."""
    loops = 50_000
    for _ in range(3):
        loops = round(loops * STEP / statistics.median(step_times(box, loops)))
    return loops


@dataclass
class Case:
    box: dsec.Sandbox
    times: list[float] = field(default_factory=list)
    neighbours_cpus: list[float] = field(default_factory=list)

    def run(self, loops: int, neighbours: dsec.Job) -> None:
        used, started = neighbours.stats().cpu_time, time.perf_counter()
        self.times += step_times(self.box, loops)
        used = neighbours.stats().cpu_time - used
        self.neighbours_cpus.append(used / (time.perf_counter() - started))


def compare(name: str, case: Case, alone: Case, most: float | None) -> None:
    ours, base = statistics.median(case.times), statistics.median(alone.times)
    medians = f"{name}: median", report.ms(ours), report.ms(base)
    if most is None:
        report.fact(*medians)
    else:
        target = f"<= {most} of peer (is {ours / base:.3f})"
        report.goal(*medians, target, met=ours <= most * base)
    report.fact("  99th percentile", *(report.ms(percentile(c.times, 99)) for c in (case, alone)))
    cpus = (f"{statistics.mean(c.neighbours_cpus):.2f}" for c in (case, alone))
    report.fact("  CPUs that the others used", *cpus)


def step() -> None:
    report.heading(f"classes: a 2 ms step beside {NEIGHBOURS} busy sandboxes", "alone")
    with warm_node() as client:
        urgent = client.create("base", qos="latency")
        alone, protected, unprotected = Case(urgent), Case(urgent), Case(client.create("base"))
        loops = calibrate(urgent)
        neighbours = client.job("busy")
        # Enough loops, free to move, that no CPU is left for the step on a larger machine.
        cpus = len(os.sched_getaffinity(0))
        spin = f"for _ in $(seq {-(-cpus // NEIGHBOURS)}); do while :; do :; done & done; wait"
        for box in client.create_many(NEIGHBOURS, "base", job=neighbours.name, cpus=cpus):
            box.spawn(spin)
        # In turn, since the machine's speed drifts.
        for _ in range(ROUNDS):
            protected.run(loops, neighbours)
            unprotected.run(loops, neighbours)
            neighbours.pause()
            time.sleep(0.5)
            alone.run(loops, neighbours)
            neighbours.resume()
    compare("latency", protected, alone, 1.1)
    compare("unprotected", unprotected, alone, None)
