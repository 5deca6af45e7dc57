"""The program of a worker sandbox: runs the agent loop on each task, in a process of its own.

Its arguments are the loop as MODULE:FUNCTION, how many to run at once, and the worker's name.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import importlib
import inspect
import json
import math
import os
import shutil
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _op_ids, _wire
from . import _worker_files as files
from ._blocking_api import Client
from ._body import replacing
from ._rollout import Rollout
from ._wire import Json
from .errors import Error

Agent = Callable[[Rollout], Any]

_POLL = 0.05
_MAX_DEATHS = 3


def _load(entry: str) -> Agent:
    module, _, name = entry.partition(":")
    agent: Agent = getattr(importlib.import_module(module), name)
    if not callable(agent) or inspect.iscoroutinefunction(agent):
        sys.exit(f"{entry} must be a plain function that takes a dsec.Rollout")
    return agent


def _outcome(agent: Agent, rollout: Rollout, seed: str) -> bytes:
    try:
        with _op_ids.derived_from(seed):
            return b'{"value":%b}' % _wire.encode_value(agent(rollout), "what the loop returns")
    except (Exception, SystemExit) as error:
        failure: Json = {"error": traceback.format_exc(), "code": "exception", "fault": "caller"}
        if isinstance(error, Error):
            failure.update(code=error.code, fault=error.fault)
        return json.dumps(failure).encode()


def _roll_out(agent: Agent, worker: str, name: str, give_up: str | None) -> None:
    """Runs in a child. It may be repeated after a death at any point."""
    result = Path(files.RESULTS, files.file_name(name))
    with open(Path(files.TASKS, result.name), "rb") as task:
        fcntl.flock(task, fcntl.LOCK_EX)  # The child of an earlier runner may still be at it.
        if result.exists() or not os.fstat(task.fileno()).st_nlink:
            return
        order = json.load(task)
        steps = Path(files.STEPS, order["seed"])
        client = Client(retry_for=math.inf)
        rollout = Rollout(name, order["task"], client, str(steps), {files.WORKER_LABEL: worker})
        ended = steps / "ended"
        if not ended.exists():
            if give_up:
                failure = {"error": give_up, "code": "died", "fault": "caller"}
                outcome = json.dumps(failure).encode()
            else:
                outcome = _outcome(agent, rollout, order["seed"])
            with replacing(ended, 0o600) as file:
                file.write(outcome)
        for box in client.list(labels=rollout._labels):
            box.stop()
        ended.replace(result)
        shutil.rmtree(steps)


def _fork(work: Callable[[], None]) -> int:
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def _names(folder: str) -> set[str]:
    return {name for file in os.listdir(folder) if (name := files.rollout_name(file))}


def _waiting(running: set[str]) -> list[str]:
    """Oldest first. The results are listed first, since `forget` removes them last."""
    ended, ages = _names(files.RESULTS), {}
    for name in _names(files.TASKS) - ended - running:
        with contextlib.suppress(FileNotFoundError):
            ages[name] = os.stat(f"{files.TASKS}/{files.file_name(name)}").st_mtime_ns
    return sorted(ages, key=lambda name: (ages[name], name))


def _serve(agent: Agent, concurrency: int, worker: str) -> None:
    running: dict[str, int] = {}
    deaths: Counter[str] = Counter()
    last_status: dict[str, int] = {}
    while True:
        for name, pid in list(running.items()):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if not reaped:
                continue
            del running[name]
            # Not by its status alone: a loop can leave by os._exit(0).
            file = files.file_name(name)
            if Path(files.TASKS, file).exists() and not Path(files.RESULTS, file).exists():
                deaths[name] += 1
                last_status[name] = os.waitstatus_to_exitcode(status)
            else:
                deaths.pop(name, None)
                last_status.pop(name, None)
        if room := concurrency - len(running):
            for name in _waiting(set(running))[:room]:
                if deaths[name] > _MAX_DEATHS:
                    sys.exit(f"the end of the rollout {name} cannot be recorded")
                give_up = None
                if deaths[name] == _MAX_DEATHS:
                    give_up = (
                        f"the agent loop's process died {deaths[name]} times, the last with status "
                        f"{last_status[name]}; -9 may mean that the worker's memory_mb is too small"
                    )
                running[name] = _fork(functools.partial(_roll_out, agent, worker, name, give_up))
        time.sleep(_POLL)


def main() -> None:
    entry, concurrency, worker = sys.argv[1:]
    sys.path.insert(0, files.CODE)
    agent = _load(entry)
    for folder in (files.TASKS, files.STEPS, files.RESULTS):
        os.makedirs(folder, exist_ok=True)
    with open(files.STARTED, "w") as started:
        print(files.READY, end="", flush=True)
        try:
            # Unlike flock, children do not inherit this one.
            fcntl.lockf(started, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return  # Two trainers started a runner at once.
        _serve(agent, int(concurrency), worker)
