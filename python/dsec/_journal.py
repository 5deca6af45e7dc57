"""Fetches a sandbox's record of operations and results."""

from __future__ import annotations

import functools
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import IO, Any, Literal

from . import _wire
from ._api import Api, Events
from ._body import replacing
from ._transport import Response
from ._wire import Json, Path
from .errors import InvalidArgumentError


@dataclass(frozen=True)
class SecretSpan:
    """Where a secret's value was in some content."""

    name: str
    offset: int
    length: int


@dataclass(frozen=True)
class JournalContent:
    """The bytes that an operation sent: a file, a tar or input."""

    size: int
    data: bytes | None = field(repr=False)  # None if it was too large to keep.
    secrets: list[SecretSpan]  # `data` has asterisks there.


@dataclass(frozen=True)
class JournalEntry:
    """One operation. `request`, `result` and `error` are in the API's own JSON."""

    format: int
    seq: int  # From 0, in order of beginning.
    op: str
    op_id: str  # Empty if it had none.
    started_at: float
    ended_at: float | None
    status: Literal["done", "failed", "pending", "unknown"]
    request: dict[str, Any]
    content: JournalContent | None
    result: dict[str, Any] | None
    error: dict[str, Any] | None


def entry(fields: Json) -> JournalEntry:
    content = fields.get("content")
    if content is not None:
        data = None if content.get("data") is None else _wire.bytes_of(content, "data")
        spans = [_wire.record(SecretSpan, one) for one in content["secrets"]]
        content = JournalContent(content["size"], data, spans)
    return _wire.record(JournalEntry, {**fields, "content": content})


async def _each_entry(response: Response, take: Callable[[Json], Awaitable[object]]) -> None:
    events = Events(response)
    while (event := await events.next())["type"] != "result":
        if event["type"] == "entry":
            await take(event["entry"])


def _write_line(file: IO[bytes], fields: Json) -> None:
    # ASCII, so that no reader takes a character of some output for the end of a line.
    file.write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")


class Journal:
    _api: Api
    _url: str

    async def journal(
        self, after: int | None = None, *, last: int | None = None, limit: int | None = None
    ) -> list[JournalEntry]:
        """The sandbox's operations in order, or those whose `seq` is above `after`.

        `last` keeps to the journal's last so many, and `limit` takes the first so many of those.
        This does not count as use, and works for a while after the sandbox has ended.
        """
        if after is not None and (type(after) is not int or after < 0):
            raise InvalidArgumentError(f"after must be an entry's seq, 0 or more, not {after!r}")

        async def collect(response: Response) -> list[JournalEntry]:
            entries: list[JournalEntry] = []

            async def take(fields: Json) -> None:
                entries.append(entry(fields))

            await _each_entry(response, take)
            return entries

        query = _wire.query(("after", after), ("last", last), ("limit", limit))
        return await self._api.request("GET", self._url + "/journal" + query, b"", collect)

    async def export_journal(self, path: Path) -> None:
        """Saves the journal as JSON lines, for `replay`. The file appears once it is whole."""
        with replacing(path, 0o600) as file:

            def take(fields: Json) -> Awaitable[None]:
                return self._api.transport.offload(functools.partial(_write_line, file, fields))

            async def save(response: Response) -> None:
                file.seek(0)
                file.truncate()
                await _each_entry(response, take)

            await self._api.request("GET", self._url + "/journal", b"", save)
