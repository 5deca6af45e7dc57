"""What a burst of creations does to a command in a live latency sandbox."""

import multiprocessing
import statistics
import time
from collections.abc import Callable

import dsec

from . import report, series
from .latency import run_true
from .nodes import warm_node
from .timing import percentile, timed

CREATIONS = 2000
IDLE_SECONDS = 10
GAP = 0.005


def commands(box: dsec.Sandbox, go_on: Callable[[], bool]) -> list[float]:
    times = []
    while go_on():
        times.append(timed(lambda: run_true(box)))
        time.sleep(GAP)
    return times


def burst() -> None:
    with warm_node() as client:
        box = client.create("base", qos="latency")
        end = time.monotonic() + IDLE_SECONDS
        idle = commands(box, lambda: time.monotonic() < end)
        # In a process of its own, so that the two do not wait for one interpreter lock.
        creating = multiprocessing.get_context("fork").Process(
            target=lambda: client.create_many(CREATIONS, "base", job="burst")
        )
        started = time.perf_counter()
        creating.start()
        busy = commands(box, creating.is_alive)
        took = time.perf_counter() - started
        failed = CREATIONS - len(client.job("burst").list())

    report.heading(f"stampede: a latency sandbox's command, in {CREATIONS:,} creations", "idle")
    report.goal("creations that failed", str(failed), "", "0", met=failed == 0)
    report.fact("the burst took", report.seconds(took))
    report.fact("median", report.ms(statistics.median(busy)), report.ms(statistics.median(idle)))
    report.share_goal(f"p99 of {len(busy)}", percentile(busy, 99), percentile(idle, 99), 3)
    series.keep("stampede", {"idle node": idle, f"during {CREATIONS:,} creations": busy})
