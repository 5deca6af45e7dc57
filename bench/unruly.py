"""Whether unruly workloads on every backend get their true outcomes, and harm nobody else.

The workloads and the neighbours are those of tests/test_unruly.py.
"""

import contextlib
import json
import math
import os
import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import dsec

from . import machine, report, series
from .faults import harness
from .nodes import BASE_TAR, Node, with_machines
from .timing import percentile

FULL_SECONDS = 1200
SECONDS = int(os.environ.get("DSEC_BENCH_SECONDS", FULL_SECONDS))
OPERATIONS = 100_000 * SECONDS // FULL_SECONDS
ROUNDS = min(4, max(SECONDS // 30, 1))
WARM_UP = max(SECONDS / 10, 20)
IDLE = 10
REST = 35  # Longer than a spare machine is kept, and than the time between the pool's commits.
# A command that must time out gets this long, so that the wait for a CPU is a small share of it.
BRIEF = 3
AGENTS = {"fncall": 2, "container": 3, "microvm": 1, "vm": 1}
# What a server keeps for a while by design must be gone at each rest, or it would hide a leak.
KEEP = 5
# A cache fills up with the chunks of removed packs. This one is soon full, and must then evict.
CACHE_MB = 64
SETTINGS = f"""
[node]
keep_ended = {KEEP}
[call]
keep_warm = {KEEP}
[store]
cache_mb = {CACHE_MB}
[vm]"""
POOL, POOL_FILE = "in use in the pool, MiB", "the pool's file, MiB"
CACHE, JOURNALS, OTHER_DATA = "the cache, MiB", "neighbours' journals, MiB", "other data, MiB"
# "Flat": at most a tenth more than after the warm-up, and this. SQLite's log takes up to 16 MiB.
SLACK = {"memory, MiB": 32, OTHER_DATA: 16, POOL: 16}
# The pool's file keeps blocks that btrfs will use again, and a journal has every step of a life.
UNJUDGED = (POOL_FILE, JOURNALS)
SHOWN_FAULTS = 20


def dealt(agent: Any) -> Iterator[Any]:
    """A machine is too slow to get through a weighted deck, and so would miss workloads."""
    while True:
        yield from harness("unruly").deck_for(agent, weighted=not agent.emulated)


class Soak:
    def __init__(self, client: dsec.Client, node: Node) -> None:
        self._client, self._node, self._server = client, node, node.server()
        unruly = harness("unruly")
        self.neighbours = [unruly.Neighbour(client, backend) for backend in AGENTS]
        self.agents = [
            unruly.Agent(client, backend, seed, BRIEF)
            for backend, count in AGENTS.items()
            for seed in range(count)
        ]
        self._decks = {agent: dealt(agent) for agent in self.agents}

    def run(self, seconds: float, agents: list[Any], least: int = 0) -> dict[str, list[float]]:
        """Lasts longer if the agents have not yet made `least` operations.

        Returns the neighbours' latencies. They work on until the last agent has left.
        """
        goal = least + sum(agent.total for agent in agents)
        time_is_up, agents_left = threading.Event(), threading.Event()

        def misbehave(agent: Any) -> None:
            while not time_is_up.is_set():
                agent.do(next(self._decks[agent]))
            agent.leave()

        pool = ThreadPoolExecutor(len(agents) + len(self.neighbours))
        try:
            steps: dict[str, Future[list[float]]] = {
                one.backend: pool.submit(one.work_until, agents_left) for one in self.neighbours
            }
            busy = [pool.submit(misbehave, agent) for agent in agents]
            time.sleep(seconds)
            while sum(agent.total for agent in agents) < goal and not any(map(Future.done, busy)):
                time.sleep(0.1)
            time_is_up.set()
            for one in busy:
                one.result()
        finally:
            # After an interrupt, the threads end with the server.
            time_is_up.set()
            agents_left.set()
            pool.shutdown(wait=False)
        return {backend: times.result() for backend, times in steps.items()}

    def rest(self) -> dict[str, float]:
        """What dsec holds when only the neighbours live."""
        self._client.images.gc()
        time.sleep(REST)
        disk = self._server.disk
        sizes = {
            POOL_FILE: disk("pool.btrfs"),
            CACHE: disk("cache"),
            JOURNALS: sum(disk(f"journals/{box.id}") for box in self._client.list(job="neighbour")),
        }
        sizes |= {OTHER_DATA: disk() - sum(sizes.values()), POOL: self._node.pool_use()}
        return self._server.holdings() | {name: size / 2**20 for name, size in sizes.items()}

    def operations(self) -> Counter[tuple[str, str]]:
        """So far, by workload and backend."""
        done: Counter[tuple[str, str]] = Counter()
        for agent in self.agents:
            done.update({(name, agent.backend): n for name, n in agent.operations.items()})
        return done


def report_operations(done: Counter[tuple[str, str]], counted: int, seconds: float) -> None:
    """`counted` leaves out the warm-up."""
    report.row("operations, with the warm-up", *AGENTS)
    missed = 0
    for workload in harness("unruly").WORKLOADS:
        counts = {backend: done[workload.name, backend] for backend in workload.backends}
        missed += sum(count == 0 for count in counts.values())
        report.row(f"  {workload.name}", *(str(counts.get(backend, "")) for backend in AGENTS))
    totals = (sum(n for (_, where), n in done.items() if where == backend) for backend in AGENTS)
    report.row("  all", *map(str, totals))
    report.heading("unruly: outcomes", "")
    report.fact("time under load", report.seconds(seconds))
    report.goal("operations", str(counted), "", f">= {OPERATIONS}", met=counted >= OPERATIONS)
    report.goal("workloads that a backend missed", str(missed), "", "0", met=missed == 0)


def report_faults(soak: Soak, log: str) -> bool:
    """Of the warm-up too. Returns whether there was none."""
    faults = [fault for agent in soak.agents for fault in agent.faults]
    entries = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    found = {
        "wrong outcomes": [one for one in faults if one.kind == "wrong outcome"],
        # Other work on the machine can cause these.
        "raised stalled": [one for one in faults if one.kind == "stalled"],
        "other platform faults": [f for f in faults if f.kind not in ("wrong outcome", "stalled")],
        "harm to neighbours": [fault for one in soak.neighbours for fault in one.faults],
        "complaints in the server's log": [e for e in entries if e["level"] != "info"],
    }
    for name, cases in found.items():
        report.goal(name, str(len(cases)), "", "0", met=not cases)
        for case in cases[:SHOWN_FAULTS]:
            print(f"    {case}")
    return not any(found.values())


def report_latencies(busy: dict[str, list[float]], idle: dict[str, list[float]]) -> None:
    report.heading("unruly: a neighbour's command", "idle", "beside them")
    for backend in AGENTS:
        sides = busy[backend], idle[backend]
        if min(map(len, sides)) < 2:
            report.fact(f"{backend}: too few steps", *(str(len(times)) for times in sides))
            continue
        medians = (report.ms(statistics.median(times)) for times in sides)
        report.fact(f"{backend}: median of {len(busy[backend])}", *medians)
        report.fact("  99th percentile", *(report.ms(percentile(times, 99)) for times in sides))


def report_rests(rests: list[dict[str, float]]) -> bool:
    """Returns whether all was flat."""
    report.heading("unruly: the most held at a rest", "after warm-up")
    flat = True
    for name, first in rests[0].items():
        most = max(rest[name] for rest in rests[1:])
        allowed = CACHE_MB if name == CACHE else 1.1 * first + SLACK.get(name, 0)
        figures = name, f"{most:.0f}", f"{first:.0f}"
        if name in UNJUDGED:
            report.fact(*figures)
        else:
            flat &= most <= allowed
            report.goal(*figures, f"<= {allowed:.0f}", met=most <= allowed)
        report.row("  at each", *(f"{rest[name]:.0f}" for rest in rests[1:]))
    return flat


def soak() -> None:
    print(f"\nunruly: {sum(AGENTS.values())} agents for {SECONDS} s", flush=True)
    with (
        contextlib.closing(Node(with_machines(SETTINGS))) as node,
        node.client(retry_for=0) as client,
    ):
        client.images.import_(BASE_TAR, "base")
        load = Soak(client, node)
        load.run(WARM_UP, load.agents)
        rests, warm_up = [load.rest()], load.operations().total()
        idle = load.run(IDLE, [])
        busy: dict[str, list[float]] = defaultdict(list)
        seconds = cpu = 0.0
        for _ in range(ROUNDS):
            started, used = time.perf_counter(), machine.busy_time()
            latencies = load.run(SECONDS / ROUNDS, load.agents, math.ceil(OPERATIONS / ROUNDS))
            for backend, times in latencies.items():
                busy[backend] += times
            seconds += time.perf_counter() - started
            cpu += machine.busy_time() - used
            rests.append(load.rest())
        for neighbour in load.neighbours:
            neighbour.finish()
        log = node.log()

    series.keep("unruly", {name: [rest[name] for rest in rests] for name in rests[0]})
    done = load.operations()
    report_operations(done, done.total() - warm_up, seconds)
    report.fact("machine's CPUs in use, mean", f"{cpu / seconds:.2f}")
    faultless = report_faults(load, log)
    report_latencies(busy, idle)
    if not (report_rests(rests) and faultless):
        raise SystemExit("unruly: failed")
