"""Commands as frameworks expect them from Docker."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from .._sandbox import AsyncSandbox
from .._wire import CommandLine
from ..errors import Error, ProcessEndedError
from ..results import Result

CANNOT_RUN = 126
_SIGKILL = 9
_KILL_WAIT = 5


def status_of(result: Result) -> int:
    """The number that a shell would give."""
    if result.exit_code is not None:
        return result.exit_code
    return 128 + (result.signal or _SIGKILL)


async def run_until_cancelled(box: AsyncSandbox, command: CommandLine, **options: Any) -> Result:
    """Like `exec`, but cancelling kills the command, so an agent cannot work past its time."""
    starting = asyncio.ensure_future(box.spawn(command, **options))

    async def kill() -> None:
        await (await starting).kill()

    try:
        process = await asyncio.shield(starting)
        with contextlib.suppress(ProcessEndedError):
            await process.close_stdin()
        return await process.wait()
    except asyncio.CancelledError:
        with contextlib.suppress(Error, asyncio.TimeoutError):
            await asyncio.wait_for(kill(), _KILL_WAIT)
        raise
