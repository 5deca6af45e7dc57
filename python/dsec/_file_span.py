"""Parts of a local file, which the kernel can send without their passing through Python."""

from __future__ import annotations

import errno
import socket
from dataclasses import dataclass
from typing import IO

from .errors import LocalFileError

_NO_ROUTE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN)


@dataclass(frozen=True)
class FileSpan:
    """The next `size` bytes of a regular file. Take them once, by `bytes` or by `send_to`."""

    file: IO[bytes]
    size: int

    def __bytes__(self) -> bytes:
        try:
            content = self.file.read(self.size)
        except OSError as error:
            raise self._unreadable(error) from error
        self._check_whole(len(content))
        return content

    def send_to(self, stream: socket.socket) -> bool:
        """False if the other end no longer reads."""
        try:
            self._check_whole(stream.sendfile(self.file, self.file.tell(), self.size))
        except OSError as error:
            if isinstance(error, ConnectionError | TimeoutError) or error.errno in _NO_ROUTE:
                return False
            raise self._unreadable(error) from error
        return True

    def _unreadable(self, error: OSError) -> LocalFileError:
        return LocalFileError(f"on this machine: {self.file.name}: {error}")

    def _check_whole(self, size: int) -> None:
        if size < self.size:
            raise LocalFileError(f"{self.file.name} shrank while it was being sent")


Piece = bytes | FileSpan
