"""Reads a download in frames, which can end with the reason why it failed."""

from __future__ import annotations

from . import _wire, errors
from ._transport import BrokenConnectionError, Response

_HEAD = 5


class Frames:
    def __init__(self, response: Response) -> None:
        self._response = response
        self._buffer = b""
        self._left = 0  # Of the present frame.

    async def read(self) -> bytes:
        """The next piece of the content; empty at its end."""
        while not self._left:
            self._buffer = self._buffer or await self._response.read()
            if not self._buffer:
                return b""
            head = await self._exactly(_HEAD)
            self._left = int.from_bytes(head[1:], "big")
            if head[:1] != b"d":
                error = errors.from_wire(_wire.decode(await self._exactly(self._left))["error"])
                if isinstance(error, errors.UnavailableError):
                    self._response.blame()
                raise error
        piece = await self._some(self._left)
        self._left -= len(piece)
        return piece

    async def _some(self, most: int) -> bytes:
        data = self._buffer or await self._response.read()
        if not data:
            raise BrokenConnectionError("the download ended within a frame", connected=True)
        self._buffer = data[most:]
        return data[:most]

    async def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += await self._some(size - len(data))
        return data
