"""A connection to the server that becomes a stream to a sandbox's port."""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._api import read_all, refusal
from ._connection import BlockingResponse, Connection
from ._endpoint import Endpoint, untrusted
from ._transport import BrokenConnectionError, finish, tune
from .errors import BadResponseError

if TYPE_CHECKING:
    import asyncio

_SWITCHING = 101


def _request(endpoint: Endpoint, target: str) -> bytes:
    key = f"Authorization: Bearer {endpoint.api_key}\r\n" if endpoint.api_key else ""
    return (
        f"GET {endpoint.prefix}{target} HTTP/1.1\r\nHost: {endpoint.authority}\r\n{key}"
        "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
    ).encode()


def _close_in_order(connection: Any) -> None:
    """Undoes a part of `tune`, so that closing delivers what was written."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))


def open_socket(
    endpoint: Endpoint, target: str, is_down: Callable[[float], bool] | None
) -> socket.socket:
    # A byte at a time, since what follows the head is the caller's.
    connection = Connection(endpoint, is_down, receive_size=1)
    try:
        connection.send(_request(endpoint, target))
        response = BlockingResponse(connection, None)
        if response.status != _SWITCHING:
            raise refusal(response.status, finish(read_all(response)))
        stream = connection.detach()
    finally:
        connection.close()
    _close_in_order(stream)
    return stream


async def open_streams(
    endpoint: Endpoint, target: str
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    import asyncio  # Slow to load, like ssl.
    import ssl

    from . import _tls

    trust = _tls.context(endpoint.trusted) if endpoint.tls else None
    try:
        reader, writer = await asyncio.wait_for(
            asyncio.open_connection(endpoint.host, endpoint.port, ssl=trust),
            endpoint.connect_timeout,
        )
    except ssl.SSLCertVerificationError as error:
        raise untrusted(endpoint, error) from error
    except (OSError, asyncio.TimeoutError) as error:
        raise BrokenConnectionError(error, connected=False) from error
    try:
        try:
            tune(writer.get_extra_info("socket"))
            _close_in_order(writer.get_extra_info("socket"))
            writer.write(_request(endpoint, target))
            await _expect_switch(reader)
        except (OSError, EOFError) as error:
            raise BrokenConnectionError(error, connected=True) from error
        except (ValueError, asyncio.LimitOverrunError) as error:
            raise BadResponseError("the answer is not HTTP; check the URL") from error
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _expect_switch(reader: asyncio.StreamReader) -> None:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).lower().splitlines()
    status = int(first[9:12])
    if status != _SWITCHING:
        headers = dict(line.partition(b":")[::2] for line in lines)
        raise refusal(status, await reader.readexactly(int(headers.get(b"content-length", 0))))
