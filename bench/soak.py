"""Whether many calls that end badly are all reported rightly, and leave nothing behind."""

import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dsec

from . import machine, peers, report
from .calls import call_each
from .server import Server

CALLS = 20_000
WARM_UP = 1000
AT_ONCE = 4
PROBES = 500
MIX = ["success"] * 14 + ["orphans"] * 4 + ["timeout", "oom"]
ORPHANS = """
import os, time
for _ in range(2):
    if os.fork() == 0:
        os.setsid()
        time.sleep(3600)
"""


def verdict(client: dsec.Client, kind: str, number: int) -> str:
    """Makes one call, and returns "right" or what went wrong."""
    greeting = f"print({number}, flush=True)\n"
    try:
        if kind == "timeout":
            result = client.call(greeting + "import time; time.sleep(3600)", timeout=0.2)
        elif kind == "oom":
            result = client.call(greeting + "b'x' * (256 << 20)", memory_mb=32)
        else:
            result = client.call(greeting + (ORPHANS if kind == "orphans" else ""))
    except dsec.Error as error:
        return f"{kind} raised {error.code}"
    expected = (kind, None) if kind in ("timeout", "oom") else ("exited", 0)
    if (result.outcome, result.exit_code) != expected:
        return f"{kind} gave {result.outcome} {result.exit_code}"
    return "right" if result.stdout == f"{number}\n" else f"{kind} printed wrongly"


def run_mix(client: dsec.Client, count: int) -> Counter[str]:
    kinds = MIX * (count // len(MIX))
    random.Random(count).shuffle(kinds)
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        return Counter(pool.map(lambda n: verdict(client, kinds[n], n), range(len(kinds))))
    finally:
        pool.shutdown(cancel_futures=True)


def readings(client: dsec.Client, server: Server) -> dict[str, float]:
    server.settle(1)
    latency = statistics.median(call_each(client, ["pass"]) for _ in range(PROBES))
    server.settle(1)
    return {**server.holdings(), "median latency, us": latency * 1e6}


def mixed(client: dsec.Client, server: Server, _: peers.Bundle) -> None:
    report.heading(f"soak: {CALLS} calls, {AT_ONCE} at once", "at first")
    verdicts = run_mix(client, WARM_UP)
    before, memory = readings(client, server), machine.Memory.now()
    started = time.perf_counter()
    verdicts += run_mix(client, CALLS)
    seconds = time.perf_counter() - started
    after = readings(client, server)
    growth = machine.Memory.now().growth_since(memory)

    right, total = verdicts.pop("right", 0), WARM_UP + CALLS
    report.goal("right outcomes", str(right), "", f"all {total}", met=right == total)
    for wrong, count in verdicts.most_common():
        report.fact(wrong, str(count))
    for name, first in before.items():
        # Pools vary a little, and times vary more.
        most = 1.25 if "latency" in name else 1.1
        met = after[name] <= most * first
        report.goal(name, f"{after[name]:.0f}", f"{first:.0f}", f"<= {most} of first", met=met)
    report.fact("machine's memory, growth", report.mib(growth))
    report.fact("time", f"{seconds:.0f} s")
