"""A node with 10,000 sandboxes: their memory, how starts slow down, and a restart."""

import contextlib
import os
import signal
import statistics
import time

import dsec

from . import machine, report, series
from .latency import live, run_true
from .nodes import BASE_TAR, Node

SANDBOXES = int(os.environ.get("DSEC_BENCH_SANDBOXES", "10000"))
REST = 5


def crowd() -> None:
    with contextlib.closing(Node("")) as node, node.client(retry_for=0) as client:
        client.images.import_(BASE_TAR, "base")
        live(client)
        time.sleep(REST)
        before = machine.Memory.now()
        boxes: list[dsec.Sandbox] = []
        times = []
        for _ in range(SANDBOXES):
            started = time.perf_counter()
            boxes.append(client.create("base"))
            run_true(boxes[-1])
            times.append(time.perf_counter() - started)
        time.sleep(REST)
        each = machine.Memory.now().growth_since(before) / SANDBOXES

        report.heading(f"crowd: {SANDBOXES:,} idle sandboxes", "first tenth")
        memory = report.mib(each)
        report.goal("machine's memory, each", memory, "", "<= 1.5 MiB", met=each <= 1.5 * 2**20)
        tenth = SANDBOXES // 10
        first, last = statistics.mean(times[:tenth]), statistics.mean(times[-tenth:])
        report.share_goal("create and run, last tenth", last, first, 2)
        series.keep("crowd", {"dsec": times})

        for how in (signal.SIGTERM, signal.SIGKILL):
            started = time.perf_counter()
            node.restart(how)
            run_true(boxes[-1])
            took = time.perf_counter() - started
            name = f"restart after {how.name}"
            report.goal(name, report.seconds(took), "", "<= 5 s", met=took <= 5)
        # Dead sandboxes would be cheap.
        for box in boxes:
            run_true(box)
