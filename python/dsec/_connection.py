"""One blocking HTTP/1.1 connection.

`http.client` parses headers as e-mail and sends a body apart from its head, which together cost
more than the server's whole part in a command.
"""

from __future__ import annotations

import functools
import os
import select
import socket
import time
from collections.abc import Callable, Iterator

from ._endpoint import Endpoint, untrusted
from ._file_span import FileSpan, Piece
from ._transport import WATCH_TICK, BrokenConnectionError, SilentServerError, T, tune
from .errors import BadResponseError

_RECEIVE_SIZE = 1 << 12  # What comes with a head or a chunk's size is copied more often.
_MAX_RECEIVE = 1 << 20
_MAX_HEAD = 1 << 16
_WORTH_NO_COPY = 1 << 17


class Connection:
    def __init__(
        self,
        endpoint: Endpoint,
        is_down: Callable[[float], bool] | None = None,
        *,
        receive_size: int = _RECEIVE_SIZE,
        timeout: float | None = None,
    ) -> None:
        """While the server is silent, `is_down` is asked with the time when that began."""
        self.pid = os.getpid()
        self._buffer = b""
        self._receive_size = receive_size
        self._tls = endpoint.tls
        self._socket: socket.socket | None = None
        try:
            self._socket = socket.create_connection(
                (endpoint.host, endpoint.port), timeout or endpoint.connect_timeout
            )
            tune(self._socket)
            if endpoint.tls:
                self._socket = _secure(self._socket, endpoint)
            self._socket.settimeout(WATCH_TICK if is_down else timeout)
        except OSError as error:
            raise BrokenConnectionError(error, connected=False) from error
        stream = _WatchedSocket(self._socket, is_down) if is_down else self._socket
        self._send = stream.sendall
        self._recv = stream.recv
        self._sends_files = not (is_down or endpoint.tls)

    def close(self) -> None:
        # Never `shutdown`: after a fork that would end the other process's connection too.
        if self._socket is not None:
            self._socket.close()

    __del__ = close

    def detach(self) -> socket.socket:
        stream, self._socket = self._socket, None
        assert stream is not None
        stream.settimeout(None)
        return stream

    def send(self, data: bytes) -> bool:
        """False if the server no longer reads. Its reason may still be there to receive."""
        try:
            self._send(data)
        except OSError:
            return False
        return True

    def was_closed(self) -> bool:
        """Whether the server has hung up on this idle connection."""
        assert self._socket is not None
        hang_up = select.poll()
        hang_up.register(self._socket, select.POLLIN)
        return bool(hang_up.poll(0))

    def send_chunks(self, pieces: Iterator[Piece]) -> bool:
        """False if the server answered or hung up before the end."""
        assert self._socket is not None
        answer = select.poll()
        if not self._tls:  # TLS sends records of its own, which look like an answer.
            answer.register(self._socket, select.POLLIN)
        for piece in pieces:
            if piece and (answer.poll(0) or not self._send_chunk(piece)):
                return False
        return self.send(b"0\r\n\r\n")

    def _send_chunk(self, piece: Piece) -> bool:
        if isinstance(piece, FileSpan) and self._sends_files:
            assert self._socket is not None
            sent = self.send(b"%x\r\n" % piece.size) and piece.send_to(self._socket)
            return sent and self.send(b"\r\n")
        piece = bytes(piece)
        if len(piece) < _WORTH_NO_COPY:
            return self.send(b"%x\r\n%b\r\n" % (len(piece), piece))
        return self.send(b"%x\r\n" % len(piece)) and self.send(piece) and self.send(b"\r\n")

    def _receive(self, expected: int = 0) -> bytes:
        try:
            data = self._recv(max(self._receive_size, min(expected, _MAX_RECEIVE)))
        except OSError as error:
            raise BrokenConnectionError(error, connected=True) from error
        if not data:
            raise _EndOfStreamError("the server closed the connection", connected=True)
        return data

    def until(self, mark: bytes) -> bytes:
        while (end := self._buffer.find(mark)) < 0:
            if len(self._buffer) > _MAX_HEAD:
                raise BadResponseError("the answer is not HTTP; check the URL")
            self._buffer += self._receive()
        data, self._buffer = self._buffer[:end], self._buffer[end + len(mark) :]
        return data

    def some(self, most: int) -> bytes:
        data = self._buffer or self._receive(most)
        self._buffer = data[most:]
        return data[:most]


class _EndOfStreamError(BrokenConnectionError):
    pass


class _WatchedSocket:
    def __init__(self, ticking: socket.socket, is_down: Callable[[float], bool]) -> None:
        self._socket = ticking
        self._is_down = is_down

    def _wait(self, attempt: Callable[[], T]) -> T:
        silent_since = time.monotonic()
        while True:
            try:
                return attempt()
            except TimeoutError as error:
                if error.errno:  # TCP has given up, and this is not the tick.
                    raise
            if self._is_down(silent_since):
                raise SilentServerError

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._wait(functools.partial(self._socket.send, rest)) :]

    def recv(self, size: int) -> bytes:
        return self._wait(functools.partial(self._socket.recv, size))


def _secure(plain: socket.socket, endpoint: Endpoint) -> socket.socket:
    import ssl  # Slow to load, and seldom needed.

    from . import _tls

    try:
        return _tls.context(endpoint.trusted).wrap_socket(plain, server_hostname=endpoint.host)
    except ssl.SSLCertVerificationError as error:
        raise untrusted(endpoint, error) from error


class BlockingResponse:
    def __init__(self, connection: Connection, keep: Callable[[Connection], None] | None) -> None:
        self._connection = connection
        self._head = connection.until(b"\r\n\r\n").decode("latin-1").lower() + "\r\n"
        self._keep = None if self.header("connection") == "close" else keep
        self._chunked = self.header("transfer-encoding") == "chunked"
        length = self.header("content-length")
        if not self._head.startswith("http/1."):
            raise BadResponseError(f"the answer is not HTTP; check the URL: {self._head[:60]!r}")
        self.status = _number(self._head[9:12], 10)
        # What is left of the body, or of its present chunk.
        self._left = _number(length, 10) if length and not self._chunked else 0
        self._ends_at_close = not (self._chunked or length or self.status == 204)
        self._done = not (self._chunked or self._ends_at_close or self._left)

    def header(self, name: str) -> str | None:
        start = self._head.find(f"\r\n{name}:")
        if start < 0:
            return None
        start += len(name) + 3
        return self._head[start : self._head.find("\r\n", start)].strip()

    async def read(self) -> bytes:
        if self._done:
            return b""
        if self._ends_at_close:
            try:
                return self._connection.some(_MAX_RECEIVE)
            except _EndOfStreamError:
                return b""
        if self._chunked and not self._left and not self._next_chunk():
            return b""
        data = self._connection.some(self._left)
        self._left -= len(data)
        self._done = not self._chunked and not self._left
        return data

    def _next_chunk(self) -> bool:
        # The empty line is the end of the chunk before.
        line = self._connection.until(b"\r\n") or self._connection.until(b"\r\n")
        self._left = _number(line.partition(b";")[0], 16)
        if not self._left:
            while self._connection.until(b"\r\n"):
                pass
            self._done = True
        return not self._done

    def blame(self) -> None:
        pass

    def close(self) -> None:
        if self._done and self._keep:
            self._keep(self._connection)
        else:
            self._connection.close()


def _number(text: str | bytes, base: int) -> int:
    try:
        return int(text, base)
    except ValueError:
        raise BadResponseError(f"the answer has {text[:20]!r} where HTTP has a number") from None
