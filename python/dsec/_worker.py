"""The trainer's side of a worker: starting it, giving it tasks and collecting what it made."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import pathlib
import re
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _wire
from . import _worker_files as files
from ._body import local_errors
from ._sandbox import AsyncSandbox
from ._wire import Json, Path
from .errors import (
    ConflictError,
    Fault,
    InvalidArgumentError,
    NotFoundError,
    NotReadyError,
    SandboxBrokenError,
)

if TYPE_CHECKING:
    from ._client import AsyncClient

_CODE_LABEL = "dsec.code"
_RUNNER = "runner-"
# Not by PYTHONPATH, which the image may need for itself.
_BOOT = f"import sys; sys.path.insert(0, '{files.LIBRARY}'); import dsec._runner as r; r.main()"
_POLL = 0.1
_MAX_RESTARTS = 3


@dataclass(frozen=True)
class Trajectory:
    """What the agent loop returned for one task, or why it did not."""

    name: str
    value: Any  # None unless it is ok.
    error: str | None  # A traceback.
    code: str | None  # That of a dsec.Error, else "exception" or "died".
    fault: Fault | None  # Never score a platform fault.

    @property
    def ok(self) -> bool:
        return self.error is None


class AsyncWorker:
    """A sandbox that runs an agent loop on each task it is given, with or without a trainer."""

    def __init__(self, box: AsyncSandbox, name: str, command: list[str]) -> None:
        self.name = name
        self.sandbox = box
        self._command = command

    def __repr__(self) -> str:
        return f"<dsec worker {self.name} in {self.sandbox.id}>"

    async def submit(self, name: str, task: Any = None) -> None:
        """Queues a rollout of `task`, which is any JSON value. Repeating this does nothing."""
        file = files.file_name(name)
        task = json.loads(_wire.encode_value(task, "task"))
        try:
            earlier = json.loads(await self.sandbox.read(f"{files.TASKS}/{file}"))
        except NotFoundError:
            await self.sandbox.remove(f"{files.RESULTS}/{file}")  # If `forget` was cut short.
            order = json.dumps({"seed": os.urandom(16).hex(), "task": task})
            await self.sandbox.write(f"{files.TASKS}/{file}", order)
        else:
            if earlier["task"] != task:
                raise ConflictError(f"the rollout {name!r} was submitted with another task")

    async def pending(self) -> list[str]:
        """The names of the rollouts that have not ended, sorted."""
        ended = await self._names(files.RESULTS)
        return sorted(await self._names(files.TASKS) - ended)

    async def collect(self, names: Iterable[str] | None = None) -> AsyncGenerator[Trajectory, None]:
        """Yields these rollouts, or all that have been submitted, as each ends.

        The worker keeps a trajectory until `forget`, so a returning trainer gets it again.
        """
        if isinstance(names, str):
            raise InvalidArgumentError(f"names takes a list, such as [{names!r}]")
        known = await self._names(files.TASKS)
        wanted = known if names is None else set(names)
        restarts = 0
        while wanted:
            if unknown := sorted(wanted - known):
                raise NotFoundError(f"the worker has no rollout named {unknown[0]!r}")
            for name in sorted(wanted & await self._names(files.RESULTS)):
                fields = await self.sandbox.read(f"{files.RESULTS}/{files.file_name(name)}")
                wanted = wanted - {name}
                yield _wire.record(Trajectory, {**json.loads(fields), "name": name})
            if wanted:
                if not await self._is_running():
                    if (restarts := restarts + 1) > _MAX_RESTARTS:
                        raise SandboxBrokenError(
                            f"the runner of {self!r} keeps ending: see its processes' output"
                        )
                    await self._start()
                await self.sandbox._api.transport.sleep(_POLL)
                known = await self._names(files.TASKS)

    async def forget(self, name: str) -> None:
        """Drops a rollout that has ended, and frees its name. Succeeds if there is none."""
        file = files.file_name(name)
        if not await self._has(f"{files.RESULTS}/{file}") and await self._has(
            f"{files.TASKS}/{file}"
        ):
            raise ConflictError(f"the rollout {name!r} has not ended")
        await self.sandbox.remove(f"{files.TASKS}/{file}")
        await self.sandbox.remove(f"{files.RESULTS}/{file}")

    async def _names(self, folder: str) -> set[str]:
        listing = await self.sandbox.listdir(folder)
        return {name for file in listing if (name := files.rollout_name(file.name))}

    async def _has(self, path: str) -> bool:
        try:
            await self.sandbox.stat(path)
        except NotFoundError:
            return False
        return True

    async def _is_running(self) -> bool:
        # Not by a command: each raises network_unavailable while the model server is away.
        return any(p.running and p.id.startswith(_RUNNER) for p in await self.sandbox.processes())

    async def _start(self) -> None:
        runner = await self.sandbox.spawn(
            self._command, op_id=_RUNNER + os.urandom(8).hex(), merge_stderr=True
        )
        said = ""
        async with contextlib.aclosing(runner.stream(allow_gaps=True)) as output:
            async for piece in output:
                if files.READY in (said := said[-4000:] + piece.text):
                    return
        raise NotReadyError(f"the worker {self.name} could not load its agent loop:\n{said}")

    async def _install(self, code: Path) -> None:
        box = self.sandbox
        await box.upload(os.path.dirname(__file__), f"{files.LIBRARY}/dsec")
        await box.upload(code, files.CODE + "/")
        try:
            await self._start()
        except NotReadyError:
            await box.stop()  # It holds nothing yet, and its name is then free for mended code.
            raise


def _digest(code: Path, entry: str) -> str:
    root, digest = pathlib.Path(code), hashlib.sha256(entry.encode())
    with local_errors():
        for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
            digest.update(b"\0%b\0%b" % (os.fsencode(path.relative_to(root)), path.read_bytes()))
    return digest.hexdigest()[:32]


async def find_or_start(
    client: AsyncClient,
    job: str,
    name: str,
    image: str,
    code: Path,
    entry: str,
    concurrency: int,
    options: Json,
) -> AsyncWorker:
    _wire.segment(name, "a worker's name")
    if not isinstance(entry, str) or not re.fullmatch(r"[\w.]+:\w+", entry):
        raise InvalidArgumentError(f'entry must be like "agent:rollout", not {entry!r}')
    if type(concurrency) is not int or concurrency < 1:
        raise InvalidArgumentError(f"concurrency must be 1 or more, not {concurrency!r}")
    if taken := sorted({"job", "worker", "op_id"} & set(options)):
        raise InvalidArgumentError(f"a worker's {taken[0]} cannot be chosen")
    digest = await client._api.transport.offload(functools.partial(_digest, code, entry))
    label = {files.WORKER_LABEL: name}
    labelled = await client.list(job, labels=label, include_ended=True)
    found = [box for box in labelled if box._fields["worker"]]  # Its tasks have the label too.
    if found and found[-1].state not in ("stopped", "lost"):
        box = found[-1]
        if box._fields["labels"].get(_CODE_LABEL) != digest:
            raise ConflictError(
                f"the worker {name} of job {job} runs other code: stop it, or use another name"
            )
    else:
        # So a create that was under way when its trainer died is joined, and not made twice.
        identity = json.dumps([job, name, found[-1].id if found else None])
        labels = {**(options.get("labels") or {}), **label, _CODE_LABEL: digest}
        settings: Json = {"stop_after": files.DAY, "pause_after": 0, **options, "labels": labels}
        op_id = hashlib.sha256(identity.encode()).hexdigest()
        box = await client.create(image, job=job, worker=True, op_id=op_id, **settings)
    worker = AsyncWorker(box, name, ["python3", "-c", _BOOT, entry, str(concurrency), name])
    if not await worker._has(files.STARTED):
        await worker._install(code)
    elif not await worker._is_running():
        await worker._start()
    return worker
