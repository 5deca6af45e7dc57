"""Handles on what keeps running in a sandbox: background processes and shells."""

from __future__ import annotations

import codecs
import contextlib
import signal as signals
from collections.abc import AsyncGenerator

from . import _body, _wire
from ._api import Api, Events, Outage
from ._body import Body, Data
from ._op_ids import new_op_id
from ._transport import BrokenConnectionError
from .errors import (
    Error,
    InvalidArgumentError,
    OutputGapError,
    ProcessEndedError,
    SandboxStoppedError,
)
from .results import Output, Result, Stream

_SIGKILL = 9


class _Cursor:
    """How far one stream has been delivered."""

    def __init__(self, stream: Stream, offset: int, allow_gaps: bool) -> None:
        self.offset = offset
        self._stream = stream
        self._allow_gaps = allow_gaps
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def advance(self, offset: int, data: bytes, *, last: bool = False) -> Output:
        skipped = max(0, offset - self.offset)
        if skipped and not self._allow_gaps:
            raise OutputGapError(
                f"bytes {self.offset} to {offset} of {self._stream} are no longer kept; "
                "pass allow_gaps=True to read what is"
            )
        cut_short = self._decoder.decode(b"", final=True) if skipped else ""
        self.offset = offset + len(data)
        text = cut_short + self._decoder.decode(data, final=last)
        return Output(self._stream, offset, data, text, skipped)


class AsyncProcess:
    """A background process. Any client can get it again with `box.process(id)`."""

    def __init__(self, api: Api, sandbox_url: str, process_id: str) -> None:
        self.id = process_id
        self._api = api
        self._url = f"{sandbox_url}/processes/{_wire.segment(process_id, 'a process id')}"

    def __repr__(self) -> str:
        return f"<dsec process {self.id}>"

    async def stream(
        self, *, stdout_offset: int = 0, stderr_offset: int = 0, allow_gaps: bool = False
    ) -> AsyncGenerator[Output, None]:
        """Yields output from the given offsets until the process ends, across lost connections.

        While a stream is open nothing is dropped: a process that outruns its reader waits. Output
        that was dropped before raises `OutputGapError`, or with `allow_gaps` shows as `skipped`.
        """
        cursors = {
            "stdout": _Cursor("stdout", stdout_offset, allow_gaps),
            "stderr": _Cursor("stderr", stderr_offset, allow_gaps),
        }
        outage = None
        while True:
            query = _wire.query(*((f"{name}_offset", at.offset) for name, at in cursors.items()))
            try:
                response = await self._api.open("GET", f"{self._url}/output{query}")
                with contextlib.closing(response):
                    events = Events(response)
                    while (event := await events.next())["type"] != "result":
                        outage = None
                        if event["type"] == "output":
                            data = _wire.bytes_of(event, "data")
                            yield cursors[event["stream"]].advance(event["offset"], data)
                break
            except (BrokenConnectionError, Error) as failure:
                outage = outage or Outage(self._api)
                await outage.pause_or_raise(failure)
        for name, cursor in cursors.items():
            rest = cursor.advance(event["result"][f"{name}_total"], b"", last=True)
            if rest.skipped or rest.text:
                yield rest

    async def _input(self, body: Body | bytes | None, op_id: str, *, close: bool) -> None:
        query = _wire.query(("op_id", op_id), ("close", "true" if close else None))
        await self._api.call("POST", f"{self._url}/input{query}", body)

    async def send(self, data: Data, *, close: bool = False) -> None:
        """Writes to standard input, and returns when the process has room for all of it."""
        await self._input(_body.from_data(data), new_op_id(), close=close)

    async def close_stdin(self) -> None:
        """Gives the process the end of its input. Succeeds if it has ended."""
        with contextlib.suppress(ProcessEndedError):
            await self._input(None, new_op_id(), close=True)

    async def signal(self, signal: int | str) -> None:
        """Signals the process and all its descendants, by number or by a name such as "TERM"."""
        if isinstance(signal, str):
            try:
                signal = signals.Signals["SIG" + signal.upper().removeprefix("SIG")]
            except KeyError:
                raise InvalidArgumentError(f"there is no signal named {signal!r}") from None
        fields = {"op_id": new_op_id(), "signal": signal}
        await self._api.call("POST", self._url + "/signal", fields)

    async def kill(self) -> None:
        """Kills the process and all its descendants. Succeeds if it has ended."""
        with contextlib.suppress(ProcessEndedError):
            await self.signal(_SIGKILL)

    async def resize(self, rows: int, cols: int) -> None:
        """Changes the size of the process's terminal."""
        await self._api.call("POST", self._url + "/resize", {"rows": rows, "cols": cols})

    async def wait(self, timeout: float | None = None) -> Result:
        """Returns the result. After `timeout` it raises `StillRunningError` and kills nothing."""
        return _wire.result(await self._api.call("POST", self._url + "/wait", {"timeout": timeout}))


class AsyncShell:
    """A shell that keeps its directory, variables, functions and jobs between runs."""

    def __init__(self, api: Api, sandbox_url: str, shell_id: str) -> None:
        self.id = shell_id
        self._api = api
        self._url = f"{sandbox_url}/shells/{_wire.segment(shell_id, 'a shell id')}"

    def __repr__(self) -> str:
        return f"<dsec shell {self.id}>"

    async def run(
        self,
        command: str,
        timeout: float | None = None,
        *,
        op_id: str | None = None,
        max_output: int | None = None,
        merge_stderr: bool = False,
    ) -> Result:
        """Runs a script. If that ends the shell, `shell_exited` is set and a new one follows."""
        fields = {
            "op_id": new_op_id() if op_id is None else op_id,
            "command": command,
            "timeout": timeout,
            "max_output": max_output,
            "merge_stderr": merge_stderr or None,
        }
        return _wire.result(await self._api.call("POST", self._url + "/run", fields))

    async def close(self) -> None:
        """Ends the shell and its jobs. Succeeds if it, or its sandbox, has ended."""
        with contextlib.suppress(SandboxStoppedError):
            await self._api.call("DELETE", self._url)

    async def __aenter__(self) -> AsyncShell:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
