"""The seam between the client's logic and its two ways of waiting.

The logic is written once, as coroutines over `Transport`. aiohttp's transport suspends them. The
blocking one never does, so `finish` runs them to their end without an event loop.
"""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from ._endpoint import Endpoint
from ._file_span import Piece

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]

FAN_OUT = 128
WATCH_TICK = 0.5  # How often a wait for one of several gateways asks whether that one is down.


class Raw(bytes):
    """A small request body that is not JSON."""


def content_type(body: bytes | Iterator[Piece]) -> str:
    return "application/json" if type(body) is bytes else "application/octet-stream"


class BrokenConnectionError(Exception):
    """No whole answer came. If `connected`, the server may have done the work."""

    def __init__(self, cause: object, *, connected: bool) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.connected = connected


class SilentServerError(BrokenConnectionError):
    def __init__(self) -> None:
        super().__init__("it has gone silent, and does not answer /healthz", connected=True)


class Response(Protocol):
    status: int

    def header(self, name: str) -> str | None:
        """`name` is in lower case."""

    async def read(self) -> bytes:
        """The next piece of the body; empty at its end. A body that breaks off raises."""

    def blame(self) -> None:
        """The server could not serve this, so later requests go to another, if there is one."""

    def close(self) -> None:
        """Keeps the connection for reuse if the body was read to its end."""


class Transport(Protocol):
    """Pickles as its endpoints alone, and leaves a parent's connections alone after a fork."""

    @property
    def endpoints(self) -> Sequence[Endpoint]:
        """The one in use comes first."""

    async def send(self, method: str, target: str, body: bytes | Iterator[Piece]) -> Response:
        """Makes one attempt. An iterator is sent in chunks, and may block."""

    async def tunnel(self, target: str) -> Any:
        """Makes one attempt to upgrade a new connection: to a socket, or to asyncio's streams."""

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs what blocks on a local disk."""

    async def fan_out(self, works: Sequence[Work]) -> None:
        """Runs up to FAN_OUT at once. On a failure or an interrupt it starts no more, waits for
        those that are under way, and then raises."""

    async def close(self) -> None: ...


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    coroutine.close()
    raise RuntimeError("a blocking call tried to suspend")


def tune(connection: socket.socket) -> None:
    """Commands may be silent for hours, so only TCP's probes can tell that a host is gone."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Closing resets. An orderly close would queue behind input that the server is not reading.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
