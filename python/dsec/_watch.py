"""Tells a gateway that is stalled or cut off from a command that is merely silent.

The kernel of a stalled process still answers TCP's probes, so this asks for /healthz.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ._connection import BlockingResponse, Connection
from ._endpoint import Endpoint
from ._transport import BrokenConnectionError
from .errors import Error

_SILENCE = 2.0  # Before the first probe, and between probes.
_PROBE_TIMEOUT = 3.0


class Watch:
    """Shared by all that wait for one gateway. It has no lock for a fork to copy: at worst, two
    threads probe at once."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._next_probe = -math.inf
        self._failed_at = -math.inf

    def is_down(
        self, silent_since: float, run: Callable[[Callable[[], None]], None] | None = None
    ) -> bool:
        """Whether a probe has failed during this silence. `run` takes one off the caller's thread,
        and a later call then has its outcome."""
        now = time.monotonic()
        if self._failed_at < silent_since and now >= max(silent_since + _SILENCE, self._next_probe):
            self._next_probe = now + 2 * _PROBE_TIMEOUT
            if run:
                run(self._probe)
            else:
                self._probe()
        return self._failed_at >= silent_since

    def _probe(self) -> None:
        if self._answers():
            self._next_probe = time.monotonic() + _SILENCE
        else:
            self._failed_at = self._next_probe = time.monotonic()

    def _answers(self) -> bool:
        endpoint = self._endpoint
        request = f"GET {endpoint.prefix}/healthz HTTP/1.1\r\nHost: {endpoint.authority}\r\n\r\n"
        try:
            connection = Connection(endpoint, timeout=_PROBE_TIMEOUT)
            try:
                connection.send(request.encode())
                # A proxy may hide the path, but it gives 5xx for a server that is down.
                return BlockingResponse(connection, None).status < 500
            finally:
                connection.close()
        except (BrokenConnectionError, Error):
            return False
