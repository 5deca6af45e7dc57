"""How long a function call takes, beside a plain Python that is started for the same work."""

import contextlib
import multiprocessing
import os
import runpy
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dsec

from . import machine, peers, report
from .latency import SAMPLES, WARM_UP
from .server import Server

BURSTS = 4
BURST = 250
ROUNDS = 5
PROOF = "passed"

Commands = list[list[str]]


def call_each(client: dsec.Client, programs: list[str], ending: str = "") -> float:
    started = time.perf_counter()
    for program in programs:
        result = client.call(program, image="base")
        if result.exit_code != 0 or not result.stdout.endswith(ending):
            raise RuntimeError(f"a call failed: {result}")
    return time.perf_counter() - started


def spawn_each(commands: Commands) -> float:
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.perf_counter()
    for command in commands:
        _, status = os.waitpid(os.posix_spawn(command[0], command, {}, file_actions=silence), 0)
        if status != 0:
            raise RuntimeError(f"{command} failed with wait status {status}")
    return time.perf_counter() - started


@contextlib.contextmanager
def plain_python(bundle: peers.Bundle) -> Iterator[Callable[[Commands], float]]:
    """Times commands from a process whose root is the base image, so both sides have one Python."""
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, os.chroot, (bundle.root,)) as pool:
        yield lambda commands: pool.submit(spawn_each, commands).result()


@dataclass
class Totals:
    seconds: float = 0
    cpu: float = 0  # Of the whole machine, until dsec has gone idle.

    def add(self, work: Callable[[], float], server: Server) -> None:
        busy = machine.busy_time()
        self.seconds += work()
        server.settle(0.5)
        self.cpu += machine.busy_time() - busy


def sustained(
    server: Server, name: str, rounds: int, size: int, *work: Callable[[], float]
) -> None:
    """Each of `work`, ours and then the peer's, runs `size` programs."""
    ours, theirs, count = Totals(), Totals(), rounds * size
    for _ in range(rounds):
        ours.add(work[0], server)
        theirs.add(work[1], server)
    report.share_goal(name, ours.seconds / count, theirs.seconds / count, 1 / 3)
    report.fact("machine's CPU time, each", *(report.ms(s.cpu / count) for s in (ours, theirs)))


def empty(client: dsec.Client, server: Server, bundle: peers.Bundle) -> None:
    command = ["/usr/bin/python3", "-c", "pass"]
    report.heading("call: an empty Python program", "python3")
    with plain_python(bundle) as plain:
        report.fact("the first, with a cold pool", report.ms(call_each(client, ["pass"])))
        ours, theirs = [], []
        for _ in range(WARM_UP + SAMPLES):
            server.settle(0.02)
            ours.append(call_each(client, ["pass"]))
            server.settle(0.02)
            theirs.append(plain([command]))
        medians = statistics.median(ours[WARM_UP:]), statistics.median(theirs[WARM_UP:])
        report.share_goal(f"with pauses, median of {SAMPLES}", *medians, 1 / 3)
        sustained(
            server,
            f"back to back, mean of {BURSTS * BURST}",
            BURSTS,
            BURST,
            lambda: call_each(client, ["pass"] * BURST),
            lambda: plain([command] * BURST),
        )


def humaneval(client: dsec.Client, server: Server, bundle: peers.Bundle) -> None:
    if not (path := os.environ.get("DSEC_HUMANEVAL")):
        print("\nhumaneval: skipped; set DSEC_HUMANEVAL to the path of HumanEval.jsonl.gz")
        return
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/humaneval.py"))
    try:
        samples = example["read_samples"](example["read_problems"](Path(path)), None)
    except example["GradingError"] as error:
        raise SystemExit(error) from None
    programs = [f"{sample.program}print({PROOF!r})\n" for sample in samples]
    for number, program in enumerate(programs):
        (bundle.root / f"tmp/{number}.py").write_text(program)
    commands = [["/usr/bin/python3", f"/tmp/{number}.py"] for number in range(len(programs))]

    report.heading(f"humaneval: {len(programs)} references, one after another", "python3")
    with plain_python(bundle) as plain:
        work = partial(call_each, client, programs, f"{PROOF}\n"), partial(plain, commands)
        report.fact("all, with a cold pool", *(report.ms(side()) for side in work))
        server.settle(0.5)
        sustained(server, f"each, mean of {ROUNDS} rounds", ROUNDS, len(programs), *work)
