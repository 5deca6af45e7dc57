"""A burst whose memory grows after it starts, admitted by forecast and by current use."""

import threading

import dsec

from . import programs, report
from .nodes import warm_node
from .rollouts import FINISHED, expect, run_all

NODE_MIB = 2048
SANDBOXES = 48
LIMIT_MIB = 512
USE_MIB = 150
WAIT, RISE, HOLD = 1, 3, 2
# The wait is what is measured, so it must not end in a refusal.
SETTINGS = f"[node]\ncreate_queue_timeout = 600\n[memory]\nlimit_mb = {NODE_MIB}\n"


def burst(client: dsec.Client, name: str, *, must_survive: bool) -> None:
    alive = [0]

    def rollout(_: int, __: threading.Event) -> None:
        with client.create("base", memory_mb=LIMIT_MIB, job="burst") as box:
            expect(box.exec(programs.command("grow", USE_MIB, WAIT, RISE, HOLD)), str(USE_MIB))

    run = run_all(SANDBOXES, rollout, lambda: alive.append(client.job("burst").info().running))
    if must_survive:
        report.goal(f"{name}: killed", str(run.kills), "", "none", met=not run.failures)
    else:
        report.fact(f"{name}: killed", str(run.kills))
    for end, count in run.failures.items():
        report.fact(f"  {end}", str(count))
    report.fact("  finished", str(run.ends[FINISHED]))
    report.fact("  most at once", str(max(alive)))
    report.fact("  time", report.seconds(run.seconds))


def growing() -> None:
    title = f"burst: {SANDBOXES} sandboxes grow to {USE_MIB} MiB on a node of {NODE_MIB} MiB"
    report.heading(title, "")
    with warm_node(SETTINGS) as client:
        burst(client, "forecast, new job", must_survive=True)
        burst(client, "forecast, learned job", must_survive=True)
    with warm_node(SETTINGS + 'admission = "current"') as client:
        burst(client, "current use", must_survive=False)
