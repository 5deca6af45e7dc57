"""Whether a node carries far more agents than their limits add up to."""

import random
import threading
import time
from dataclasses import dataclass, field

import dsec

from . import machine, report
from .nodes import warm_node
from .rollouts import FINISHED, expect, run_all
from .timing import percentile

AGENTS = 1000
TURNS = 6
THINKING = (10, 40)
TIMEOUT = 60
SET_UP = """
mkdir /app && cd /app && git init -q
printf 'def add(a, b):\\n    return a + b\\n' >calc.py
printf 'from calc import add\\ndef test_add():\\n    assert add(2, 3) == 5\\n' >test_calc.py
git add . && echo ready
"""
# Weight, command, and part of what it must print.
MIX = [
    (25, "ls -l && cat calc.py", "return a + b"),
    (20, "grep -rn 'def dumps' /usr/lib/python3*/json", "def dumps"),
    (20, "echo '# edited' >>calc.py && git diff", "+# edited"),
    (25, "python3 -c 'import calc, json; print(json.dumps([calc.add(2, 3)]))'", "[5]"),
    (5, "python3 -m pytest -q", "1 passed"),
    (5, "python3 -c 'import time; b = b\"x\" * (200 << 20); time.sleep(2); print(len(b))'", "2097"),
]


@dataclass
class Crowd:
    client: dsec.Client
    memory_at_first: machine.Memory = field(default_factory=machine.Memory.now)
    peak_growth: int = 0
    creates: list[float] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)

    def agent(self, index: int, abandoned: threading.Event) -> None:
        chance, started = random.Random(index), time.perf_counter()
        box = self.client.create("base", cpus=1, memory_mb=1024, job="agents")
        self.creates.append(time.perf_counter() - started)
        shell = box.shell()
        expect(shell.run(SET_UP, TIMEOUT), "ready")
        for _, command, printed in chance.choices(MIX, [row[0] for row in MIX], k=TURNS):
            if abandoned.wait(chance.uniform(*THINKING)):
                return
            started = time.perf_counter()
            result = shell.run(command, TIMEOUT)
            self.delays.append(time.perf_counter() - started - result.duration + result.stalled)
            expect(result, printed)

    def watch(self) -> None:
        growth = machine.Memory.now().growth_since(self.memory_at_first)
        self.peak_growth = max(self.peak_growth, growth)


def crowd() -> None:
    report.heading(f"agents: {AGENTS} sandboxes of 1 CPU and 1 GiB, {TURNS} turns each", "")
    with warm_node() as client:
        agents, busy = Crowd(client), machine.busy_time()
        run = run_all(AGENTS, agents.agent, agents.watch)
        busy = machine.busy_time() - busy
        # None has been stopped, so all were alive at once.
        stats = client.stats()

    finished = run.ends[FINISHED]
    report.goal("without a failure", str(finished), "", f"all {AGENTS}", met=finished == AGENTS)
    for end, count in run.failures.items():
        report.fact(f"  {end}", str(count))
    report.goal("killed", str(run.kills), "", "none", met=run.kills == 0)
    report.goal("alive at the end", str(stats.running), "", "all", met=stats.running == AGENTS)
    report.fact("overcommit of CPU", f"{stats.overcommit.cpu:.0f} times")
    report.fact("overcommit of memory", f"{stats.overcommit.memory:.0f} times")
    report.fact("slowest create", report.seconds(max(agents.creates)))
    report.fact("a command's delay: median", report.ms(percentile(agents.delays, 50)))
    report.fact("  99th percentile", report.ms(percentile(agents.delays, 99)))
    report.fact("machine's memory, peak growth", report.mib(agents.peak_growth))
    report.fact("machine's CPUs in use, mean", f"{busy / run.seconds:.2f}")
    report.fact("time", report.seconds(run.seconds))
