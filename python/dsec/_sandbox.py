"""The handle on one sandbox."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from . import _attachments, _body, _stats, _wire
from ._api import Api
from ._attachments import Answers
from ._body import Body, Data
from ._desktop import Desktop
from ._files import Files
from ._grading import Grading
from ._journal import Journal
from ._op_ids import new_op_id, next_derived
from ._process import AsyncProcess, AsyncShell
from ._stats import Stats
from ._wire import CommandLine, Json, Path
from .errors import (
    Error,
    InvalidArgumentError,
    LocalFileError,
    NotFoundError,
    ProcessEndedError,
    SandboxStoppedError,
)
from .results import (
    Changes,
    FileChange,
    Image,
    LastVerdict,
    PauseReport,
    ProcessInfo,
    Result,
    SandboxInfo,
    SecurityEvent,
)

if TYPE_CHECKING:
    import asyncio

_MAX_INLINE_INPUT = 1 << 18


class AsyncSandbox(Desktop, Files, Grading, Journal):
    """A sandbox. Leaving its `with` block stops it; dropping the handle does not."""

    def __init__(self, api: Api, fields: Json) -> None:
        self.id: str = fields["id"]
        self.node: str = fields["node"]
        self._api = api
        self._url = "/v1/sandboxes/" + _wire.segment(self.id, "a sandbox id")
        self._fields = fields
        self._entered_by = 0

    def __repr__(self) -> str:
        return f"<dsec sandbox {self.id} of {self._fields['image']}>"

    @property
    def state(self) -> str:
        """The state that was last seen. A property cannot wait: `await info()` renews it."""
        state: str = self._fields["state"]
        return state

    @property
    def network(self) -> list[str]:
        """The network rules that were last seen."""
        return list(self._fields["network"])

    async def info(self) -> SandboxInfo:
        """Asks the server for the sandbox's state and settings. This does not count as use."""
        self._fields = await self._api.call("GET", self._url)
        verdict = self._fields.get("verdict") and _wire.record(LastVerdict, self._fields["verdict"])
        return _wire.record(SandboxInfo, {**self._fields, "verdict": verdict})

    async def stop(self) -> None:
        """Ends every process and deletes every file. Succeeds if the sandbox has ended."""
        try:
            self._fields = await self._api.call("DELETE", self._url)
        except NotFoundError:  # It ended so long ago that its record is gone.
            self._fields = {**self._fields, "state": "stopped"}

    async def pause(self) -> PauseReport:
        """Freezes it, and returns once its memory is reclaimed. Any use of it resumes it."""
        report = await self._api.call("POST", self._url + "/pause", {})
        self._fields = report["sandbox"]
        return _wire.record(PauseReport, report)

    async def resume(self) -> None:
        """Lets its processes run on. Succeeds if it is running."""
        self._fields = await self._api.call("POST", self._url + "/resume", {})

    async def set_deadline(self, seconds: float) -> None:
        """Moves its deadline to `seconds` from now. This neither resumes it nor counts as use."""
        self._fields = await self._api.call("PUT", self._url + "/deadline", {"seconds": seconds})

    async def stats(self) -> Stats:
        """What it uses now. This does not count as use."""
        return await _stats.fetch(self._api, self._url)

    async def set_network(self, rules: Sequence[str]) -> None:
        """Replaces the network rules, and ends the connections that the new ones do not allow."""
        self._fields = await self._api.call("PUT", self._url + "/network", {"network": rules})

    async def events(self) -> list[SecurityEvent]:
        """What the sandbox tried and was denied, oldest first. This does not count as use."""
        listing = await self._api.call("GET", self._url + "/events")
        return [_wire.record(SecurityEvent, fields) for fields in listing["events"]]

    async def changes(self, path: Path = "/", *, limit: int | None = None) -> Changes:
        """What a container has added, modified or removed at `path` and beneath.

        `limit` is 1,000 by default, and at most 10,000. This does not count as use.
        """
        query = _wire.query(("path", path), ("limit", limit))
        listing = await self._api.call("GET", self._url + "/changes" + query)
        changes = [_wire.record(FileChange, fields) for fields in listing["changes"]]
        return Changes(changes, listing["truncated"])

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Opens a TCP stream to a port of the sandbox's loopback, for the caller to close.

        `Client` gives a socket, and `AsyncClient` a reader and a writer. If nothing listens there,
        it raises `NotReadyError`.
        """
        if type(port) is not int or not 1 <= port <= 65535:
            raise InvalidArgumentError(f"port must be a number from 1 to 65535, not {port!r}")
        streams = await self._api.tunnel(f"{self._url}/ports/{port}")
        return cast("tuple[asyncio.StreamReader, asyncio.StreamWriter]", streams)

    async def pack_diff(
        self,
        name: str,
        scrub: bool = False,
        answers: Answers | None = None,
        *,
        op_id: str | None = None,
    ) -> Image:
        """Names a runnable image: the sandbox's layers, with its changes as one more.

        With `scrub` the image lacks what `leaks(answers)` finds, and the sandbox stays as it is. A
        second call with the same `op_id` returns the first one's image.
        """
        if op_id is None:
            op_id = new_op_id()
        fields = {"op_id": op_id, "name": name, "scrub": scrub or None}
        if answers is None:
            last = await self._api.follow("POST", self._url + "/pack", fields)
        elif scrub:
            body = _attachments.with_answers(fields, answers)
            last = await self._api.follow("POST", self._url + "/pack?answers=true", body)
        else:
            raise InvalidArgumentError("answers is only for scrub=True")
        return _wire.image(last["image"])

    async def fork(
        self, n: int = 1, memory: bool = False, *, op_id: str | None = None
    ) -> list[AsyncSandbox]:
        """Starts `n` sandboxes like this one, each with its files as of one instant.

        `memory` keeps processes too, which only VMs can. A failure leaves no copy. A second call
        with the same `op_id` returns the first one's copies.
        """
        if op_id is None:
            op_id = new_op_id()
        fields = {"op_id": op_id, "count": n, "memory": memory}
        last = await self._api.follow("POST", self._url + "/fork", fields)
        return [AsyncSandbox(self._api, copy) for copy in last["sandboxes"]]

    async def exec(
        self,
        command: CommandLine,
        timeout: float | None = None,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: Data | None = b"",
        op_id: str | None = None,
        max_output: int | None = None,
        merge_stderr: bool = False,
    ) -> Result:
        """Runs a string under a shell, or a list without one, until its first process ends.

        At `timeout` it is killed with all its descendants. A second call with the same `op_id`
        returns the first one's result. `max_output` is the number of bytes kept of each stream.
        """
        if op_id is None:
            op_id = new_op_id()
        fields: Json = {
            "op_id": op_id,
            "command": command,
            "timeout": timeout,
            "cwd": cwd,
            "env": env,
            "user": user,
            "max_output": max_output,
            "merge_stderr": merge_stderr or None,
        }
        if stdin:
            whole = _body.in_memory(stdin)
            if whole is None or len(whole) > _MAX_INLINE_INPUT:
                return await self._exec_streaming(fields, _body.from_data(whole or stdin))
            fields.update(_wire.bytes_fields("stdin", whole))
        return _wire.result(await self._api.call("POST", self._url + "/exec", fields))

    async def _exec_streaming(self, fields: Json, stdin: Body | bytes) -> Result:
        process = await self._spawn({**fields, "stdin_open": True})
        # Derived, so that a repeated call skips the input that the first one delivered.
        input_id = hashlib.sha256(b"stdin of " + process.id.encode()).hexdigest()
        try:
            await process._input(stdin, input_id, close=True)
        except ProcessEndedError:
            pass
        except LocalFileError:
            # It would wait for ever, and closing its input would pass a part off as the whole.
            with contextlib.suppress(Error):
                await process.kill()
            raise
        return await process.wait()

    async def spawn(
        self,
        command: CommandLine,
        timeout: float | None = None,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        pty: bool | tuple[int, int] = False,
        op_id: str | None = None,
        max_output: int | None = None,
        merge_stderr: bool = False,
        lossless: bool = False,
    ) -> AsyncProcess:
        """Starts a background process with its input open.

        `pty` gives it a terminal: True for 24 by 80, or (rows, columns). With `lossless` it
        waits for `stream` or `wait` rather than write more than `max_output` unseen.
        """
        size = (24, 80) if pty is True else pty
        return await self._spawn(
            {
                "op_id": new_op_id() if op_id is None else op_id,
                "command": command,
                "timeout": timeout,
                "cwd": cwd,
                "env": env,
                "user": user,
                "stdin_open": True,
                "pty": {"rows": size[0], "cols": size[1]} if size else None,
                "max_output": max_output,
                "merge_stderr": merge_stderr or None,
                "lossless": lossless or None,
            }
        )

    async def _spawn(self, fields: Json) -> AsyncProcess:
        started = await self._api.call("POST", self._url + "/processes", fields)
        return self.process(started["id"])

    def process(self, process_id: str) -> AsyncProcess:
        """A handle on a background process. The `start` service has the id "start"."""
        return AsyncProcess(self._api, self._url, process_id)

    async def processes(self) -> list[ProcessInfo]:
        """Describes the background processes that are running or have recently ended."""
        listing = await self._api.call("GET", self._url + "/processes")
        return [_wire.record(ProcessInfo, fields) for fields in listing["processes"]]

    async def shell(
        self,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        op_id: str | None = None,
    ) -> AsyncShell:
        """Opens a shell. The same `op_id` gives the same shell again, to any client."""
        derived = next_derived() if op_id is None else None
        if op_id is None:
            op_id = derived or new_op_id()
        fields = {"op_id": op_id, "cwd": cwd, "env": env, "user": user}
        try:
            opened = await self._api.call("POST", self._url + "/shells", fields)
        except SandboxStoppedError:
            if not derived:
                raise
            # A rollout that is run again needs the handle to get its stored results.
            opened = {"id": op_id}
        return AsyncShell(self._api, self._url, opened["id"])

    async def __aenter__(self) -> AsyncSandbox:
        self._entered_by = os.getpid()
        return self

    async def __aexit__(self, *exception: object) -> None:
        # A forked child that exits unwinds through its parent's blocks.
        if self._entered_by == os.getpid():
            await self.stop()
