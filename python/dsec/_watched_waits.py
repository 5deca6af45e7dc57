"""Ends an event loop's waits for a gateway that is down, with one timer for all of them."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from ._transport import WATCH_TICK, SilentServerError, T
from ._watch import Watch


def _in_thread(probe: Callable[[], None]) -> None:
    # Not on the loop or in its executor: a trainer that blocks those would fail the probe.
    threading.Thread(target=probe, name="dsec-probe", daemon=True).start()


class WatchedWaits:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._began: dict[asyncio.Task[Any], float] = {}  # Oldest first.
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        # A task of its own, so that ending it cannot be confused with the caller's cancellation.
        task = asyncio.create_task(work)
        self._began[task] = time.monotonic()
        self._timer = self._timer or asyncio.get_running_loop().call_later(WATCH_TICK, self._tick)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            # Its connection is closed before the caller cleans up.
            await asyncio.gather(task, return_exceptions=True)
            raise
        finally:
            self._began.pop(task, None)
        if task.cancelled():
            raise SilentServerError
        return task.result()

    def _tick(self) -> None:
        self._timer = None
        for task, began in self._began.items():
            if not self._watch.is_down(began, _in_thread):
                break
            task.cancel()
        if self._began:
            self._timer = asyncio.get_running_loop().call_later(WATCH_TICK, self._tick)
