"""How many sandboxes can live and die in a minute, with all preparation and clean-up paid for."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from . import machine, peers, report
from .latency import live
from .nodes import BASE_TAR, scratch, serving

BARE_LOOP = BASE_TAR.parent / "bin/dsec-bare-loop"
SECONDS = int(os.environ.get("DSEC_BENCH_SECONDS", "60"))
LOOPS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Pace:
    lives: float  # In a second.
    cpu: float  # The whole machine's, for each.


def repeat(lives: Sequence[Callable[[], None]]) -> int:
    """Runs each in a loop in a process of its own, and returns how many they completed."""
    forking = multiprocessing.get_context("fork")
    done = forking.RawArray("q", len(lives))
    end = time.monotonic() + SECONDS

    def loop(index: int) -> None:
        while time.monotonic() < end:
            lives[index]()
            done[index] += 1

    loops = [forking.Process(target=loop, args=(index,)) for index in range(len(lives))]
    for process in loops:
        process.start()
    for process in loops:
        process.join()
    if any(process.exitcode != 0 for process in loops):
        raise RuntimeError("a loop failed")
    return sum(done)


def pace(work: Callable[[], int], finished: Callable[[], float] = time.perf_counter) -> Pace:
    started, busy = time.perf_counter(), machine.busy_time()
    count = work()
    return Pace(count / (finished() - started), (machine.busy_time() - busy) / count)


def of_dsec() -> Pace:
    with serving("", retry_for=0) as (client, server):
        client.images.import_(BASE_TAR, "base")
        live(client)
        server.settle(0.5)
        return pace(lambda: repeat([partial(live, client)] * LOOPS), lambda: server.settle(0.5))


def of_bare_loop() -> Pace:
    with scratch() as folder:
        root = folder / "root"
        root.mkdir()
        subprocess.run(["tar", "-xf", BASE_TAR, "-C", root], check=True)
        os.sync()
        command = [str(word) for word in (BARE_LOOP, SECONDS, LOOPS, root, folder)]
        # By its own clock, which leaves out making its pool and unmounting it.
        end = time.perf_counter() + SECONDS
        return pace(lambda: int(subprocess.check_output(command)), lambda: end)


def of_crun() -> Pace:
    with peers.peer_bundle() as bundle:
        runs = [bundle.configure("crun", f"loop-{index}", ["/bin/true"]) for index in range(LOOPS)]
        os.sync()
        return pace(lambda: repeat([partial(peers.call, run) for run in runs]))


def lives() -> None:
    ours = of_dsec()
    # crun comes last, since this process then stays in its mount namespace.
    for name, measure, least in (("bare loop", of_bare_loop, 0.6), ("crun run", of_crun, 4)):
        theirs = measure()
        report.heading(f"sustain: {LOOPS} loops of create, run, stop, for {SECONDS} s", name)
        target = f">= {least:g} of peer (is {ours.lives / theirs.lives:.2f})"
        rates = f"{ours.lives:.0f}", f"{theirs.lives:.0f}"
        report.goal("lives in a second", *rates, target, met=ours.lives >= least * theirs.lives)
        report.fact("machine's CPU time, each", report.ms(ours.cpu), report.ms(theirs.cpu))
