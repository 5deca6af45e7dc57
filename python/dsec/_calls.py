"""Stateless calls: one, many, and against cases. None has an op_id: a repeat is a new run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from . import _body, _wire, errors
from ._api import Api, Events, Outage, may_have_run, never, not_repeated
from ._body import Content
from ._transport import BrokenConnectionError
from ._wire import Json, Path
from .errors import Error, InvalidArgumentError, LimitExceededError
from .results import CallResult, CaseResult, Judgement

Case = tuple[Content, Content] | Mapping[str, Content]

# Of one request of a batch. The node idles a little between requests, so they are large.
_PIECE_CALLS = 4096
_PIECE_BYTES = 8 << 20


def _encoded(name: str, content: Content, what: str) -> Json:
    whole = _body.in_memory(content)
    if whole is None:
        raise InvalidArgumentError(f"{what} must be bytes or str, not {type(content).__name__}")
    return {name: "", **_wire.bytes_fields(name, whole)}


def program_fields(arguments: Json) -> Json:
    """Turns a call's arguments into its request, in place. The server checks the rest."""
    if files := arguments.get("files"):
        if not isinstance(files, Mapping):
            raise InvalidArgumentError("files must map paths to their contents")
        arguments["files"] = {
            os.fspath(path): _encoded("data", content, f"files[{path!r}]")
            for path, content in files.items()
        }
    if (stdin := arguments.pop("stdin", None)) not in (None, b""):
        arguments.update(_encoded("stdin", stdin, "stdin"))
    return arguments


def _call_result(fields: Json) -> CallResult:
    files = {path: _wire.bytes_of(file, "data") for path, file in fields["files"].items()}
    compiled = fields["compile"] and _wire.run(fields["compile"])
    return CallResult(
        *_wire.result_values(fields, fields["peak_memory"], files, fields["ran"], compiled)
    )


def _case_fields(index: int, case: Case) -> Json:
    if isinstance(case, Mapping) and {"expected"} <= case.keys() <= {"stdin", "expected"}:
        case = case.get("stdin", b""), case["expected"]
    if not isinstance(case, tuple | list) or len(case) != 2:
        raise InvalidArgumentError(f"cases[{index}] must be a pair (stdin, expected)")
    return {
        **_encoded("stdin", case[0], f"the stdin of cases[{index}]"),
        **_encoded("expected", case[1], f"what cases[{index}] expects"),
    }


class _Networked(bytes):
    """The request of a call that has network rules."""


def _pieces(calls: Iterable[Any], shared: Json) -> Iterator[dict[int, bytes | Error]]:
    piece: dict[int, bytes | Error] = {}
    size = 0
    for index, call in enumerate(calls):
        body: bytes | Error
        try:
            own = call if isinstance(call, Mapping) else {"code": call}
            fields = program_fields({**shared, **own})
            body = _wire.encode(fields)
            if fields.get("network"):
                body = _Networked(body)
        except InvalidArgumentError as error:
            body = error
        added = len(body) if isinstance(body, bytes) else 0
        if piece and (len(piece) == _PIECE_CALLS or size + added > _PIECE_BYTES):
            yield piece
            piece, size = {}, 0
        piece[index] = body
        size += added
    if piece:
        yield piece


async def _run_piece(
    api: Api, pending: dict[int, bytes]
) -> AsyncGenerator[tuple[int, CallResult | Error], None]:
    """Sends what is still pending until each call has had its answer."""
    outage = None
    while pending:
        indexes = list(pending)
        body = b'{"calls":[%b]}' % b",".join(pending.values())
        try:
            with contextlib.closing(await api.open("POST", "/v1/calls/batch", body)) as response:
                events = Events(response)
                while (event := await events.next())["type"] != "result":
                    if event["type"] != "call":
                        continue
                    answer: CallResult | Error
                    if "result" in event:
                        answer, outage = _call_result(event["result"]), None
                    elif (answer := errors.from_wire(event["error"])).retryable:
                        outage = outage or Outage(api)
                        if not outage.is_too_long():
                            continue
                    del pending[indexes[event["index"]]]
                    yield indexes[event["index"]], answer
            if pending:
                await (outage or Outage(api)).pause(at_least=0.1)
        except (BrokenConnectionError, Error) as failure:
            if isinstance(failure, LimitExceededError) and len(pending) == 1:
                yield pending.popitem()[0], failure  # A large call travels alone.
                continue
            if may_have_run(failure):
                for index in [i for i, call in pending.items() if isinstance(call, _Networked)]:
                    del pending[index]
                    yield index, not_repeated(failure)
            if pending:
                outage = outage or Outage(api)
                await outage.pause_or_raise(failure)


class Calls:
    """The part of a client that needs no sandbox of the caller's."""

    _api: Api

    async def call(
        self,
        code: str,
        language: str = "python",
        image: str | None = None,
        *,
        backend: str | None = None,
        layers: Sequence[str] | None = None,
        files: Mapping[str, Content] | None = None,
        stdin: Content | None = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        cpu_timeout: float | None = None,
        memory_mb: int | None = None,
        max_output: int | None = None,
        compile_timeout: float | None = None,
        compile_memory_mb: int | None = None,
        fetch: Sequence[Path] | None = None,
        network: Sequence[str] | None = None,
    ) -> CallResult:
        """Compiles and runs a program in a sandbox of its own, which nothing outlives.

        `files` are there when it starts, and those in `fetch` come back. A limit that is left out
        takes the server's default. If it does not compile, the result is the compiler's. With
        `network` rules it is not sent again after a broken connection. `backend` is "fncall", the
        quickest, or that of a sandbox: "container", "microvm" or "vm".
        """
        arguments = {
            "code": code,
            "language": language,
            "backend": backend,
            "image": image,
            "layers": layers,
            "files": files,
            "stdin": stdin,
            "env": env,
            "timeout": timeout,
            "cpu_timeout": cpu_timeout,
            "memory_mb": memory_mb,
            "max_output": max_output,
            "compile_timeout": compile_timeout,
            "compile_memory_mb": compile_memory_mb,
            "fetch": fetch,
            "network": network,
        }
        fields, harmless = program_fields(arguments), never if network else None
        return _call_result(await self._api.call("POST", "/v1/calls", fields, harmless))

    async def call_many(
        self, /, calls: Iterable[str | Mapping[str, Any]], **shared: Any
    ) -> AsyncGenerator[tuple[int, CallResult | Error], None]:
        """Yields each call's index and its result or error, once, in the order that they finish.

        An item is code, or a mapping of `call`'s arguments, which override `shared`. `calls` is
        read a few thousand items ahead. Closing the generator stops the work.
        """
        if isinstance(calls, str | Mapping):
            raise InvalidArgumentError("calls must be an iterable of calls, not one call")
        pieces = _pieces(calls, shared)
        while piece := next(pieces, None):
            sendable = {}
            for index, body in piece.items():
                if isinstance(body, Error):
                    yield index, body
                else:
                    sendable[index] = body
            async with contextlib.aclosing(_run_piece(self._api, sendable)) as answers:
                async for answer in answers:
                    yield answer

    async def judge(
        self,
        /,
        code: str,
        cases: Iterable[Case],
        language: str = "python",
        image: str | None = None,
        *,
        compare: Literal["exact", "tokens", "float"] | None = None,
        tolerance: float | None = None,
        stop_at_first_failure: bool = False,
        **options: Any,
    ) -> Judgement:
        """Compiles once, and runs each case, a pair (stdin, expected), in a sandbox of its own.

        `compare` defaults to "tokens", or with a `tolerance` to "float". `options` are those of
        `call`, but for `stdin` and `fetch`. A platform fault raises, and is never a verdict.
        """
        arguments = {
            **options,
            "code": code,
            "language": language,
            "image": image,
            "cases": [_case_fields(index, case) for index, case in enumerate(cases)],
            "compare": compare,
            "tolerance": tolerance,
            "stop_at_first_failure": stop_at_first_failure,
        }
        harmless = never if options.get("network") else None
        last = await self._api.follow(
            "POST", "/v1/judge", program_fields(arguments), harmless=harmless
        )
        fields = last["judgement"]
        return Judgement(
            fields["verdict"],
            fields["passed"],
            fields["compile"] and _wire.run(fields["compile"]),
            [
                CaseResult(c["verdict"], c["result"] and _wire.run(c["result"]))
                for c in fields["cases"]
            ],
        )
