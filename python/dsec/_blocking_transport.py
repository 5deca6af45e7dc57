"""Waits in the calling thread, on pooled keep-alive connections."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from ._connection import BlockingResponse, Connection
from ._endpoint import Endpoint
from ._file_span import Piece
from ._transport import FAN_OUT, Response, T, Work, content_type, finish
from ._tunnel import open_socket
from ._watch import Watch

_MAX_IDLE = 512


class BlockingTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.endpoints = (endpoint,)
        self._is_down = Watch(endpoint).is_down if endpoint.has_peers else None
        self._headers = f" HTTP/1.1\r\nHost: {endpoint.authority}\r\n"
        if endpoint.api_key:
            self._headers += f"Authorization: Bearer {endpoint.api_key}\r\n"
        # Its operations are atomic, so there is no lock for a fork to copy while it is held.
        self._idle: deque[Connection] = deque(maxlen=_MAX_IDLE)

    def __reduce__(self) -> tuple[type[BlockingTransport], tuple[Endpoint]]:
        return BlockingTransport, (self.endpoint,)

    def _take_idle(self) -> Connection | None:
        try:
            while (connection := self._idle.pop()).pid != os.getpid():
                connection.close()
        except IndexError:
            return None
        return connection

    async def send(self, method: str, target: str, body: bytes | Iterator[Piece]) -> Response:
        head = f"{method} {self.endpoint.prefix}{target}{self._headers}"
        if body:
            head += f"Content-Type: {content_type(body)}\r\n"
        connection = self._take_idle()
        if isinstance(body, bytes):
            request, rest = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body, None
        else:
            request, rest = f"{head}Transfer-Encoding: chunked\r\n\r\n".encode(), body
        # A retry would hide a dead connection too, but retries may be off or the body a pipe.
        while connection and connection.was_closed():
            connection.close()
            connection = self._take_idle()
        return self._exchange(connection or Connection(self.endpoint, self._is_down), request, rest)

    def _exchange(
        self, connection: Connection, request: bytes, rest: Iterator[Piece] | None
    ) -> Response:
        try:
            whole = connection.send(request) and (rest is None or connection.send_chunks(rest))
            return BlockingResponse(connection, self._idle.append if whole else None)
        except BaseException:
            connection.close()
            raise

    async def tunnel(self, target: str) -> socket.socket:
        return open_socket(self.endpoint, target, self._is_down)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251 (there is no loop to block)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def fan_out(self, works: Sequence[Work]) -> None:
        pending = deque(works)
        # An interrupt while a thread starts makes the pool lose it, so none works until all exist.
        all_started = threading.Event()

        def drain() -> None:
            all_started.wait()
            while True:
                try:
                    work = pending.popleft()
                except IndexError:
                    return
                finish(work())

        with ThreadPoolExecutor(FAN_OUT, "dsec") as pool:
            try:
                workers = [pool.submit(drain) for _ in range(min(FAN_OUT, len(works)))]
                all_started.set()
                failed_first, _ = wait(workers, return_when=FIRST_EXCEPTION)
            finally:
                pending.clear()
                all_started.set()
        for worker in failed_first:
            worker.result()

    async def close(self) -> None:
        while connection := self._take_idle():
            connection.close()
