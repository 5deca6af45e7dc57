"""A sandbox's file operations."""

from __future__ import annotations

import functools
import os
import stat
import tempfile
from typing import IO

from . import _body, _pack, _unpack, _wire
from ._api import Api
from ._body import Data, local_errors
from ._frames import Frames
from ._op_ids import new_op_id, next_derived
from ._transport import Response
from ._wire import Path
from .errors import InvalidArgumentError, LimitExceededError
from .results import FileInfo

_FRAMED = "&framed=true"


def _change_id(given: str | None) -> str | None:
    return next_derived() if given is None else given


class Files:
    """A relative path starts at the sandbox's working directory.

    With `user`, an operation has that user's rights. Without, it has root's, and what it creates
    belongs to the sandbox's user. A change that has an `op_id` is made once, however often it is
    asked for. Without one, a retry makes it again.
    """

    _api: Api
    _url: str

    def _at(
        self,
        route: str,
        path: Path,
        user: str | None,
        mode: int | None = None,
        op_id: str | None = None,
        **more: Path | None,
    ) -> str:
        if mode is not None and not (isinstance(mode, int) and 0 <= mode <= 0o7777):
            raise InvalidArgumentError(f"mode must be a number such as 0o644, not {mode!r}")
        octal = None if mode is None else f"{mode:o}"
        fields = {"path": path, "user": user, "mode": octal, "op_id": op_id, **more}
        return self._url + route + _wire.query(*fields.items())

    async def read(
        self, path: Path, *, max_bytes: int | None = None, user: str | None = None
    ) -> bytes:
        """Returns a file's bytes. One longer than `max_bytes` raises `LimitExceededError`."""

        async def collect(response: Response) -> bytes:
            pieces, size, content = [], 0, Frames(response)
            while piece := await content.read():
                size += len(piece)
                if max_bytes is not None and size > max_bytes:
                    raise LimitExceededError(f"{path} is longer than max_bytes ({max_bytes})")
                pieces.append(piece)
            return b"".join(pieces)

        return await self._api.request(
            "GET", self._at("/files", path, user) + _FRAMED, b"", collect
        )

    async def write(
        self,
        path: Path,
        data: Data,
        mode: int | None = None,
        *,
        user: str | None = None,
        op_id: str | None = None,
    ) -> None:
        """Writes bytes, text as UTF-8, or the rest of a binary file. Makes missing parents.

        Without `mode`, a file keeps its own and a new one gets 0o644.
        """
        target = self._at("/files", path, user, mode, _change_id(op_id))
        await self._api.call("PUT", target, _body.from_data(data))

    async def upload(
        self, local: Path, path: Path, *, user: str | None = None, op_id: str | None = None
    ) -> None:
        """Copies a local file to `path`, or a local folder's contents into `path`."""
        with local_errors():
            mode = os.stat(local).st_mode
        if stat.S_ISDIR(mode):
            target = self._at("/archive", path, user, op_id=_change_id(op_id))
            body = _pack.from_folder(local, as_image=False)
        else:
            if os.fspath(path).endswith("/"):
                path = os.fspath(path) + os.path.basename(local)
            target = self._at("/files", path, user, mode & 0o777, _change_id(op_id))
            body = _body.from_path(local, regular=stat.S_ISREG(mode))
        await self._api.call("PUT", target, body)

    async def download(self, path: Path, local: Path, *, user: str | None = None) -> None:
        """Copies a file to `local`, or a folder's contents into `local`.

        Nothing is written outside `local`, and nothing there changes until all has arrived.
        Links within a folder arrive as links, and may point anywhere.
        """
        info = await self._stat_target(path, user)
        if info.type == "directory":
            await self._download_folder(self._at("/archive", path, user), local)
            return
        is_folder = functools.partial(os.path.isdir, local)
        if os.fspath(local).endswith("/") or await self._api.transport.offload(is_folder):
            local = os.path.join(local, os.path.basename(path))
        mode = info.mode & 0o777 if info.type == "file" else 0o644
        with _body.replacing(local, mode) as file:
            await self._save(self._at("/files", path, user), file)

    async def _stat_target(self, path: Path, user: str | None) -> FileInfo:
        """Follows links, inside the sandbox. A loop is left for the read to report."""
        info = await self.stat(path, user=user)
        for _ in range(40):
            if info.type != "symlink" or not info.target:
                break
            path = os.path.join(os.path.dirname(os.fspath(path).rstrip("/")), info.target)
            info = await self.stat(path, user=user)
        return info

    async def _download_folder(self, target: str, local: Path) -> None:
        with local_errors():
            os.makedirs(local, exist_ok=True)
            # Beside the files rather than in /tmp, which may be memory.
            with tempfile.TemporaryFile(dir=local) as archive:
                await self._save(target, archive)
                await self._api.transport.offload(lambda: _unpack.unpack(archive, local))

    async def _save(self, target: str, file: IO[bytes]) -> None:
        async def copy(response: Response) -> None:
            if file.tell():  # Else ext4 would write the whole file out as it is closed.
                file.seek(0)
                file.truncate()
            content = Frames(response)
            while piece := await content.read():
                await self._api.transport.offload(functools.partial(file.write, piece))

        await self._api.request("GET", target + _FRAMED, b"", copy)

    async def stat(self, path: Path, *, user: str | None = None) -> FileInfo:
        """Describes a file, or a link itself."""
        fields = await self._api.call("GET", self._at("/files/stat", path, user))
        return _wire.record(FileInfo, fields)

    async def listdir(self, path: Path = ".", *, user: str | None = None) -> list[FileInfo]:
        """Describes what is in a directory."""
        listing = await self._api.call("GET", self._at("/directories", path, user))
        return [_wire.record(FileInfo, entry) for entry in listing["entries"]]

    async def mkdir(self, path: Path, *, user: str | None = None, op_id: str | None = None) -> None:
        """Makes a directory and its parents. Succeeds if it is there."""
        await self._api.call("PUT", self._at("/directories", path, user, op_id=_change_id(op_id)))

    async def remove(
        self, path: Path, *, user: str | None = None, op_id: str | None = None
    ) -> None:
        """Removes a file or a whole tree. Succeeds if nothing is there."""
        await self._api.call("DELETE", self._at("/files", path, user, op_id=_change_id(op_id)))

    async def rename(
        self, path: Path, target: Path, *, user: str | None = None, op_id: str | None = None
    ) -> None:
        """Moves a file or a directory, and makes `target`'s missing parents."""
        # Unlike the other changes, a move that is made twice fails.
        op_id = _change_id(op_id) or new_op_id()
        await self._api.call(
            "POST", self._at("/files/move", path, user, op_id=op_id, target=target)
        )
