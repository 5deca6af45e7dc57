"""Waits on asyncio, with one aiohttp session for each event loop that uses the client."""

from __future__ import annotations

import asyncio
import ctypes
import os
import socket
import weakref
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator, Sequence
from typing import Any, NamedTuple

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from . import _tls
from ._endpoint import Endpoint, untrusted
from ._file_span import Piece
from ._transport import FAN_OUT, BrokenConnectionError, Response, T, Work, content_type, tune
from ._tunnel import open_streams
from ._watch import Watch
from ._watched_waits import WatchedWaits
from .errors import BadResponseError

_NETWORK_ERRORS = (aiohttp.ClientError, asyncio.TimeoutError, OSError)
_Keeper = AsyncGenerator[aiohttp.ClientSession, None]


def _tuned_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(address[0], address[1], address[2])
    tune(connection)
    return connection


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a PUT, with whatever is left of a streamed body."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


class _Upload(aiohttp.AsyncIterablePayload):
    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        transport = getattr(writer, "transport", None)
        try:
            await super().write_with_length(writer, content_length)
        except asyncio.CancelledError:
            # aiohttp's own close waits for what is buffered, which the server may never take.
            if transport and transport.is_closing():
                transport.abort()
            raise


class _Session(NamedTuple):
    http: aiohttp.ClientSession
    keeper: _Keeper
    waits: WatchedWaits | None

    def watched(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return self.waits.run(work) if self.waits else work


class _Response:
    def __init__(self, response: aiohttp.ClientResponse, session: _Session) -> None:
        self._session = session
        self._response = response
        self.status = response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name)

    async def read(self) -> bytes:
        content = self._response.content
        try:
            if (piece := content.read_nowait()) or content.at_eof():
                return piece
            return await self._session.watched(content.readany())
        except _NETWORK_ERRORS as error:
            raise BrokenConnectionError(error, connected=True) from error

    def blame(self) -> None:
        pass

    def close(self) -> None:
        self._response.release()


class AiohttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.endpoints = (endpoint,)
        self._watch = Watch(endpoint) if endpoint.has_peers else None
        self._sessions: dict[asyncio.AbstractEventLoop, _Session] = {}
        _TRANSPORTS.add(self)

    def __reduce__(self) -> tuple[type[AiohttpTransport], tuple[Endpoint]]:
        return AiohttpTransport, (self.endpoint,)

    async def _session(self) -> _Session:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions or self._sessions[loop].http.closed:
            for old, session in list(self._sessions.items()):
                if session.http.closed:
                    self._sessions.pop(old, None)
            keeper = _keep_session(self.endpoint)
            waits = WatchedWaits(self._watch) if self._watch else None
            self._sessions[loop] = _Session(await anext(keeper), keeper, waits)
        return self._sessions[loop]

    async def send(self, method: str, target: str, body: bytes | Iterator[Piece]) -> Response:
        local_failure: list[Exception] = []

        async def pull(pieces: Iterator[Piece]) -> AsyncIterator[bytes]:
            contents = map(bytes, pieces)
            try:
                while (piece := await asyncio.to_thread(next, contents, None)) is not None:
                    yield piece
            except Exception as error:
                local_failure.append(error)  # aiohttp reports it as a broken connection.
                raise

        session = await self._session()
        try:
            request = session.http.request(
                method,
                URL(self.endpoint.url + target, encoded=True),
                data=body or None if isinstance(body, bytes) else _Upload(pull(body)),
                headers={"Content-Type": content_type(body)},
                allow_redirects=False,
            )
            response = await session.watched(request)
        except aiohttp.ClientConnectorCertificateError as error:
            raise untrusted(self.endpoint, error) from error
        except aiohttp.ClientResponseError as error:
            raise BadResponseError(f"the answer is not HTTP; check the URL: {error}") from error
        except _NETWORK_ERRORS as error:
            if local_failure:
                raise local_failure[0] from None
            refused = isinstance(error, aiohttp.ClientConnectorError | asyncio.TimeoutError)
            raise BrokenConnectionError(error, connected=not refused) from error
        return _Response(response, session)

    async def tunnel(self, target: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return await (await self._session()).watched(open_streams(self.endpoint, target))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def fan_out(self, works: Sequence[Work]) -> None:
        pending = deque(works)

        async def drain() -> None:
            while pending:
                await pending.popleft()()

        workers = [asyncio.create_task(drain()) for _ in range(min(FAN_OUT, len(works)))]
        if not workers:
            return
        try:
            failed_first, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            pending.clear()
            await asyncio.gather(*workers, return_exceptions=True)
        for worker in failed_first:
            worker.result()

    async def close(self) -> None:
        if entry := self._sessions.pop(asyncio.get_running_loop(), None):
            await entry.keeper.aclose()


_TRANSPORTS: weakref.WeakSet[AiohttpTransport] = weakref.WeakSet()


def _abandon_sessions() -> None:
    """Leaks a parent's sessions, even past exit. Finalising one in a child would take its sockets
    out of the epoll set that both processes share."""
    for transport in _TRANSPORTS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(transport._sessions))
        transport._sessions = {}


os.register_at_fork(after_in_child=_abandon_sessions)


async def _keep_session(endpoint: Endpoint) -> _Keeper:
    """A loop finishes its generators before it ends, which closes a session that nobody did."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=60,
            socket_factory=_tuned_socket,
            ssl=_tls.context(endpoint.trusted) if endpoint.tls else True,
        ),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=endpoint.connect_timeout),
        headers={"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else None,
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept-Encoding",),
        middlewares=(_send_once,),
    ) as session:
        yield session
