"""Holds a job's lease for as long as this process lives."""

from __future__ import annotations

import os
import threading

from ._api import Api
from ._blocking_transport import BlockingTransport
from ._failover import transport_to
from ._transport import finish
from .errors import Error, InvalidArgumentError

_RENEWALS_PER_TTL = 4
_RETRY_EVERY = 0.25


class _Renewer(threading.Thread):
    """A thread with a connection of its own, so a blocked trainer or event loop cannot delay it.

    It does not keep the process alive, and a forked child has no copy of it.
    """

    def __init__(self, api: Api, url: str, ttl: float) -> None:
        super().__init__(name="dsec-lease", daemon=True)
        self.pid = os.getpid()
        self.ending = threading.Event()
        self.error: Error | None = None
        # The retries are those of `run`, which never give up and can be ended.
        self._api = Api(transport_to(api.transport.endpoints, BlockingTransport), retry_for=0)
        self._url = url
        self._ttl = ttl

    async def _renew(self) -> None:
        await self._api.call("PUT", self._url, {"ttl": self._ttl})

    def run(self) -> None:
        interval = min(self._ttl / _RENEWALS_PER_TTL, threading.TIMEOUT_MAX)
        while not self.ending.wait(min(interval, _RETRY_EVERY) if self.error else interval):
            try:
                finish(self._renew())
                self.error = None
            except Error as error:
                self.error = error
        finish(self._api.transport.close())


class AsyncLease:
    """A job's lease, held and renewed within a `with` block.

    A normal exit releases it. An exception leaves it to lapse, as the death of the process does.
    """

    def __init__(self, api: Api, job_url: str, ttl: float) -> None:
        if isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl > 0:
            raise InvalidArgumentError(f"ttl must be a number of seconds above 0, not {ttl!r}")
        self.ttl = ttl
        self._api = api
        self._url = job_url + "/lease"
        self._renewer: _Renewer | None = None

    def __repr__(self) -> str:
        return f"<dsec lease of {self.ttl} s>"

    def __getstate__(self) -> dict[str, object]:
        """A copy is not held: the renewing stays with this process."""
        return {**vars(self), "_renewer": None}

    @property
    def error(self) -> Error | None:
        """Why the latest renewal failed, or None if it succeeded. Renewing goes on regardless."""
        return self._renewer.error if self._renewer else None

    async def __aenter__(self) -> AsyncLease:
        if self._renewer and self._renewer.pid == os.getpid():
            raise InvalidArgumentError("this lease is already held; job.lease() makes another")
        await self._api.call("PUT", self._url, {"ttl": self.ttl})
        self._renewer = _Renewer(self._api, self._url, self.ttl)
        self._renewer.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        renewer, self._renewer = self._renewer, None
        # A forked child that exits unwinds through its parent's blocks.
        if not renewer or renewer.pid != os.getpid():
            return
        renewer.ending.set()
        if exception[0] is None:
            # A renewal that is still on its way would take the lease again.
            await self._api.transport.offload(renewer.join)
            await self._api.call("DELETE", self._url)
