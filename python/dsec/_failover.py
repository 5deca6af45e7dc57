"""Several gateways behind one transport. It stays with each until that one fails."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from ._endpoint import Endpoint
from ._file_span import Piece
from ._transport import BrokenConnectionError, Response, T, Transport, Work
from .errors import UnavailableError


def transport_to(endpoints: Sequence[Endpoint], kind: Callable[[Endpoint], Transport]) -> Transport:
    transports = [kind(endpoint) for endpoint in endpoints]
    return transports[0] if len(transports) == 1 else _Failover(transports)


class _Failover:
    def __init__(self, transports: Sequence[Transport]) -> None:
        self._transports = transports
        self._current = 0

    @property
    def endpoints(self) -> Sequence[Endpoint]:
        endpoints = [transport.endpoints[0] for transport in self._transports]
        current = self._current
        return endpoints[current:] + endpoints[:current]

    def _leave(self, index: int) -> None:
        # Requests that fail together move on once, and not past the gateway that works.
        if self._current == index:
            self._current = (index + 1) % len(self._transports)

    async def _reach(self, attempt: Callable[[Transport], Awaitable[T]]) -> tuple[int, T]:
        """Going round those that take no connection is not a retry, since nothing was sent."""
        untried = len(self._transports)
        while True:
            index = self._current
            try:
                return index, await attempt(self._transports[index])
            except UnavailableError:
                self._leave(index)
                raise
            except BrokenConnectionError as error:
                self._leave(index)
                untried -= 1
                if error.connected or not untried:
                    raise

    async def send(self, method: str, target: str, body: bytes | Iterator[Piece]) -> Response:
        index, response = await self._reach(lambda one: one.send(method, target, body))
        return _Response(response, lambda: self._leave(index))

    async def tunnel(self, target: str) -> Any:
        return (await self._reach(lambda one: one.tunnel(target)))[1]

    async def sleep(self, seconds: float) -> None:
        await self._transports[0].sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await self._transports[0].offload(work)

    async def fan_out(self, works: Sequence[Work]) -> None:
        await self._transports[0].fan_out(works)

    async def close(self) -> None:
        for transport in self._transports:
            await transport.close()


class _Response:
    def __init__(self, response: Response, leave: Callable[[], None]) -> None:
        self.status = response.status
        self._response = response
        self._leave = leave

    def header(self, name: str) -> str | None:
        return self._response.header(name)

    async def read(self) -> bytes:
        try:
            return await self._response.read()
        except BrokenConnectionError:
            self._leave()
            raise

    def blame(self) -> None:
        self._leave()

    def close(self) -> None:
        self._response.close()
