"""Request bodies of any size, read a piece at a time and from the start on each attempt."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

from ._file_span import FileSpan, Piece
from ._transport import Raw
from ._wire import Path
from .errors import InvalidArgumentError, LocalFileError

Content = bytes | bytearray | memoryview | str
Data = Content | IO[bytes] | io.BufferedIOBase
PIECE = 1 << 18
_SPAN = 1 << 20


@contextlib.contextmanager
def local_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LocalFileError(f"on this machine: {error}") from error


@contextlib.contextmanager
def replacing(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """A local file that takes the place of `path` only if the block succeeds."""
    with local_errors():
        folder = os.path.dirname(path) or "."
        os.makedirs(folder, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(prefix=".dsec-", dir=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                os.fchmod(descriptor, mode)
            os.replace(partial, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)


class Body:
    def __init__(self, pieces: Callable[[], Iterator[Piece]], *, repeatable: bool = True) -> None:
        self._pieces = pieces
        self._repeatable = repeatable
        self.spent = False  # Some of it is gone for good, so no further attempt can be made.

    def __iter__(self) -> Iterator[Piece]:
        self.spent = not self._repeatable
        with local_errors():
            yield from self._pieces()


def in_memory(data: Data) -> bytes | None:
    """None for a file."""
    if isinstance(data, str):
        try:
            return data.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(f"the text is not valid Unicode: {error}") from None
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else None


def _pieces_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    read = getattr(file, "read1", file.read)  # Passes on what a pipe has, without waiting for more.
    while piece := read(PIECE):
        yield piece


def from_data(data: Data) -> Body | Raw:
    if isinstance(data, str | bytes | bytearray | memoryview):
        whole = in_memory(data) or b""
        return Raw(whole) if len(whole) <= PIECE else Body(lambda: _pieces_of(io.BytesIO(whole)))
    if isinstance(data, io.TextIOBase) or not hasattr(data, "read"):
        raise InvalidArgumentError(
            f"expected bytes, str or a file opened in binary mode, not {type(data).__name__}"
        )
    file = data
    if not (hasattr(file, "seekable") and file.seekable()):
        return Body(lambda: _pieces_of(file), repeatable=False)
    start = file.tell()

    def from_start() -> Iterator[bytes]:
        file.seek(start)
        return _pieces_of(file)

    return Body(from_start)


def from_path(path: Path, *, regular: bool) -> Body:
    def pieces() -> Iterator[Piece]:
        with open(path, "rb") as file:
            for _ in range(os.fstat(file.fileno()).st_size // _SPAN if regular else 0):
                yield FileSpan(file, _SPAN)
            # To its real end: files in /proc have no size.
            yield from _pieces_of(file)

    return Body(pieces, repeatable=regular)
