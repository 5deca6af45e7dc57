"""Runs many rollouts at once, and counts how they ended."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import dsec

FINISHED = "finished"
KILLS = ("node_exhausted", "sandbox_lost", "oom", "signaled")


class WrongResultError(Exception):
    """Its argument is the command's outcome, or "wrong result" if it exited."""


def expect(result: dsec.Result, printed: str) -> None:
    if result.outcome != "exited":
        raise WrongResultError(result.outcome)
    if result.exit_code != 0 or printed not in result.stdout:
        raise WrongResultError("wrong result")


@dataclass(frozen=True)
class Run:
    ends: Counter[str]  # FINISHED, an error's code, or a WrongResultError's argument.
    seconds: float

    @property
    def kills(self) -> int:
        return sum(self.ends[end] for end in KILLS)

    @property
    def failures(self) -> dict[str, int]:
        return {end: count for end, count in self.ends.items() if end != FINISHED}


def run_all(
    count: int, rollout: Callable[[int, threading.Event], None], watch: Callable[[], None]
) -> Run:
    """Gives each rollout a thread, and calls `watch` each second. The event means "give up"."""
    abandoned = threading.Event()

    def end_of(index: int) -> str:
        try:
            rollout(index, abandoned)
        except dsec.Error as error:
            return error.code
        except WrongResultError as error:
            return str(error)
        return FINISHED

    started = time.perf_counter()
    pool = ThreadPoolExecutor(count)
    try:
        running = [pool.submit(end_of, index) for index in range(count)]
        while wait(running, timeout=1).not_done:
            watch()
    finally:
        # After an interrupt, the threads end with the server.
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)
    return Run(Counter(each.result() for each in running), time.perf_counter() - started)
