"""Images as frameworks expect them from Docker: pulled when missing, and built from a folder."""

from __future__ import annotations

import asyncio
import hashlib
import re
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._client import AsyncClient
from ..errors import BuildFailedError, NotFoundError
from ..results import Image

_MISSING = re.compile(r"there is no image named ([\w./:-]*\w)")
_LOG_TAIL = 4000

_locks: weakref.WeakValueDictionary[tuple[int, str], asyncio.Lock] = weakref.WeakValueDictionary()


def _lock(name: str) -> asyncio.Lock:
    """Rollouts start together, and only the first need do the work."""
    return _locks.setdefault((id(asyncio.get_running_loop()), name), asyncio.Lock())


def local_name(reference: str) -> str:
    """The name that a pull gives an image."""
    tagged, at, digest = reference.partition("@")
    if not at:
        return reference
    return re.sub(r":[^/]*$", "", tagged) + ":" + digest.replace(":", "-")


def built_name(repository: str, *identity: object) -> str:
    return f"{repository}:{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"


def service_of(image: Image, command: Sequence[str] = ()) -> list[str] | None:
    """What `docker run` would start. An entrypoint needs a command that keeps it alive."""
    if image.entrypoint:
        return [*image.entrypoint, *(command or ["sh", "-c", "sleep infinity"])]
    return list(command) or None


async def find(client: AsyncClient, reference: str, *, pull: bool) -> Image:
    async with _lock(reference):
        try:
            return await client.images.inspect(local_name(reference))
        except NotFoundError:
            if not pull:
                raise
        return await client.images.pull(reference)


async def build(
    client: AsyncClient, context: Path, name: str, *, pull: bool, **options: Any
) -> Image:
    """Pulls each image that the server says it lacks. A failure has the end of the log."""
    pulled: set[str] = set()
    tail = ""

    def keep(text: str) -> None:
        nonlocal tail
        tail = (tail + text)[-_LOG_TAIL:]

    async with _lock(name):
        while True:
            try:
                return await client.images.build(context, name, log=keep, **options)
            except BuildFailedError as error:
                error.message += "\n" + tail
                raise
            except NotFoundError as error:
                missing = _MISSING.search(error.message)
                if not pull or not missing or missing[1] in pulled:
                    raise
                pulled.add(missing[1])
                await find(client, missing[1].replace(":sha256-", "@sha256:"), pull=True)
