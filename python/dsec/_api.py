"""Requests with retries. All are safe to repeat, except calls that can reach a network."""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from . import _wire, errors
from ._body import Body
from ._endpoint import joined
from ._transport import BrokenConnectionError, Response, SilentServerError, T, Transport
from ._wire import Json

RETRY_FOR = 60.0
RETRY_FOR_FIRST_CONTACT = 5.0  # A server that has never answered is more likely a wrong URL.
_LONGEST_PAUSE = 1.0
_SLOWEST_WATCH = 15.0  # A gateway that was silent from the start is given up sooner than this.
_JITTER = random.SystemRandom()  # Leaves the caller's seeded generator alone.

# Asked before a request whose fate is unknown is sent again.
Harmless = Callable[[], Awaitable[bool]]


async def never() -> bool:
    return False


def may_have_run(failure: Exception) -> bool:
    """Whether the fate of a request is unknown: the failure is not the server's own word."""
    if isinstance(failure, BrokenConnectionError):
        return failure.connected
    return isinstance(failure, errors.UnavailableError) and failure.request_id is None


def not_repeated(failure: Exception) -> errors.Error:
    error = errors.UnavailableError(
        f"a call with network rules may have run, so it is not sent again: {failure}"
    )
    error.retryable = False
    return error


async def read_all(response: Response) -> bytes:
    pieces = []
    while piece := await response.read():
        pieces.append(piece)
    return b"".join(pieces)


async def _read_json(response: Response) -> Json:
    body = await read_all(response)
    return {} if response.status == 204 else _wire.decode(body)


class Events:
    """Reads JSON lines that end with a result."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()

    async def next(self) -> Json:
        while not self._lines:
            piece = await self._response.read()
            if not piece:
                self._response.blame()
                raise BrokenConnectionError("the stream ended before its result", connected=True)
            whole, newline, rest = piece.rpartition(b"\n")
            if newline:
                self._lines.extend(filter(None, (bytes(self._partial) + whole).split(b"\n")))
                self._partial.clear()
            self._partial += rest
        event = _wire.decode(self._lines.popleft())
        if "error" in event and event["error"]["code"] == errors.UnavailableError.code:
            self._response.blame()
        if event["type"] == "error":
            raise errors.from_wire(event["error"])
        if event["type"] == "result":
            await read_all(self._response)  # So that the connection can be used again.
        return event


class Outage:
    """The pauses between the attempts of one request, from its first failure on."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._deadline = time.monotonic() + api.patience()
        self._pause = 0.0  # The usual cause is a connection that was closed while idle.

    def is_too_long(self) -> bool:
        return time.monotonic() >= self._deadline

    async def pause_or_raise(self, failure: Exception) -> None:
        if isinstance(failure, errors.Error):
            if not failure.retryable or self.is_too_long():
                raise failure
        elif self.is_too_long():
            url = joined(self._api.transport.endpoints)
            raise errors.UnavailableError(f"no answer from dsec at {url}: {failure}") from failure
        await self.pause(at_least=0.1 if isinstance(failure, errors.Error) else 0)

    async def pause(self, at_least: float) -> None:
        left = max(self._deadline - time.monotonic(), 0)
        self._pause = max(self._pause, at_least)
        await self._api.transport.sleep(min(left, self._pause * _JITTER.uniform(0.5, 1)))
        self._pause = min(max(2 * self._pause, 0.02), _LONGEST_PAUSE)


def was_being_served(failure: Exception, seconds: float) -> bool:
    """Whether an attempt lasted so long that the outage before it must have ended."""
    if isinstance(failure, SilentServerError):
        return seconds > _SLOWEST_WATCH
    if isinstance(failure, BrokenConnectionError):
        return failure.connected and seconds > 1
    return isinstance(failure, errors.UnavailableError) and seconds > 2 * RETRY_FOR


class Api:
    def __init__(self, transport: Transport, retry_for: float | None) -> None:
        self.transport = transport
        self._retry_for = retry_for
        self._has_answered = False

    def patience(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        if self._has_answered:
            return RETRY_FOR
        return RETRY_FOR_FIRST_CONTACT * len(self.transport.endpoints)

    async def open(self, method: str, target: str, body: bytes | Body = b"") -> Response:
        """Makes one attempt. The caller closes the response."""
        payload = body if isinstance(body, bytes) else iter(body)
        response = await self.transport.send(method, target, payload)
        self._has_answered = True
        if 200 <= response.status < 300:
            return response
        try:
            error = refusal(response.status, await read_all(response))
        finally:
            response.close()
        if isinstance(error, errors.UnavailableError):
            response.blame()
        raise error

    async def request(
        self,
        method: str,
        target: str,
        body: bytes | Body,
        consume: Callable[[Response], Awaitable[T]],
        harmless: Harmless | None = None,
    ) -> T:
        """`consume` is called anew for each attempt that is answered."""
        outage = None
        while True:
            started = time.monotonic()
            try:
                response = await self.open(method, target, body)
                try:
                    return await consume(response)
                finally:
                    response.close()
            except (BrokenConnectionError, errors.Error) as error:
                if isinstance(error, errors.Error) and not error.retryable:
                    raise
                failure = error
            if harmless and may_have_run(failure) and not await harmless():
                raise not_repeated(failure) from failure
            if isinstance(body, Body) and body.spent:
                raise errors.UnavailableError(
                    f"the transfer broke off, and its source cannot be read again: {failure}"
                ) from failure
            # A repeated command joins the first run, so it gains by every attempt. A transfer
            # starts over, and could go on for ever.
            joins = method == "POST" and isinstance(body, bytes)
            if not outage or (joins and was_being_served(failure, time.monotonic() - started)):
                outage = Outage(self)
            await outage.pause_or_raise(failure)

    async def tunnel(self, target: str) -> Any:
        outage = None
        while True:
            try:
                return await self.transport.tunnel(target)
            except (BrokenConnectionError, errors.Error) as failure:
                outage = outage or Outage(self)
                await outage.pause_or_raise(failure)

    def call(
        self,
        method: str,
        target: str,
        body: Json | Body | bytes | None = None,
        harmless: Harmless | None = None,
    ) -> Awaitable[Json]:
        payload = _wire.encode(body) if isinstance(body, dict) else body or b""
        return self.request(method, target, payload, _read_json, harmless)

    async def remove(self, target: str) -> None:
        """Deletes. What is gone after an attempt whose answer was lost counts as deleted."""
        repeated = False

        async def note_repeat() -> bool:
            nonlocal repeated
            repeated = True
            return True

        try:
            await self.call("DELETE", target, harmless=note_repeat)
        except errors.NotFoundError:
            if not repeated:
                raise

    def follow(
        self,
        method: str,
        target: str,
        body: Json | Body | bytes,
        watch: Callable[[Json], object] | None = None,
        harmless: Harmless | None = None,
    ) -> Awaitable[Json]:
        """Returns a long operation's last line. `watch` sees the others, of every attempt."""

        async def consume(response: Response) -> Json:
            events = Events(response)
            while (event := await events.next())["type"] != "result":
                if watch:
                    watch(event)
            return event

        payload = _wire.encode(body) if isinstance(body, dict) else body
        return self.request(method, target, payload, consume, harmless)


def refusal(status: int, body: bytes) -> errors.Error:
    try:
        fields: Any = _wire.decode(body)["error"]
        return errors.from_wire(fields)
    except (errors.BadResponseError, KeyError, TypeError):
        # A proxy speaks for a server that is down.
        down = status in (429, 502, 503, 504)
        kind = errors.UnavailableError if down else errors.BadResponseError
        return kind(f"HTTP status {status}, and not from dsec: {body[:200]!r}")
