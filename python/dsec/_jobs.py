"""The sandboxes that share a job's name, taken together."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _stats, _wire
from ._lease import AsyncLease
from ._sandbox import AsyncSandbox
from ._stats import Stats
from ._wire import Json, Path
from ._worker import AsyncWorker, find_or_start

if TYPE_CHECKING:
    from ._client import AsyncClient


@dataclass(frozen=True)
class LeaseInfo:
    """A job's lease as the server described it at one moment."""

    ttl: float
    expires_in: float
    lapsed: bool


@dataclass(frozen=True)
class JobInfo:
    """How many sandboxes a job has, and its lease."""

    name: str
    running: int
    paused: int
    lease: LeaseInfo | None
    ended: int = field(default=0, compare=False)  # Still listed. It falls as their records expire.


@dataclass(frozen=True)
class Rewards:
    """The last verdicts of a job's sandboxes, live or recently ended."""

    graded: int  # Those with a reward.
    ungraded: int
    mean: float | None
    min: float | None
    max: float | None
    statuses: dict[str, int]
    values: dict[float, int]  # How many got each reward, rounded until at most 200 differ.
    # Lost nodes. Unless this is empty, some of the job's sandboxes may be missing from the rest.
    absent: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class JobPause:
    """A job that has just been frozen. Its memory is reclaimed in the background."""

    job: JobInfo
    not_reclaimed: str  # What will stay in memory and why, or empty.


def job_info(fields: Json) -> JobInfo:
    lease = fields["lease"] and _wire.record(LeaseInfo, fields["lease"])
    return _wire.record(JobInfo, {"ended": 0, **fields, "lease": lease})


class AsyncJob:
    """The sandboxes that share a job's name. A job needs no creating."""

    def __init__(self, client: AsyncClient, name: str) -> None:
        self.name = name
        self._client = client
        self._api = client._api
        self._url = "/v1/jobs/" + _wire.segment(name, "a job's name")

    def __repr__(self) -> str:
        return f"<dsec job {self.name}>"

    async def info(self) -> JobInfo:
        """Counts its sandboxes, and describes its lease."""
        return job_info(await self._api.call("GET", self._url))

    async def list(
        self, *, labels: Mapping[str, str] | None = None, include_ended: bool = False
    ) -> builtins.list[AsyncSandbox]:
        """Finds its sandboxes that have all the labels, oldest first."""
        return await self._client.list(self.name, labels=labels, include_ended=include_ended)

    async def stats(self, *, exact: bool = True) -> Stats:
        """Sums up what its live sandboxes use. To poll many, pass `exact=False`."""
        return await _stats.fetch(self._api, self._url, exact)

    async def rewards(self) -> Rewards:
        """Sums up the last verdict of each of its sandboxes, live or recently ended."""
        fields = await self._api.call("GET", self._url + "/rewards")
        values = {float(one["reward"]): one["count"] for one in fields["values"]}
        return _wire.record(Rewards, {"absent": [], **fields, "values": values})

    async def pause(self) -> JobPause:
        """Freezes all its sandboxes, workers too. Their memory is reclaimed afterwards."""
        fields = await self._api.call("POST", self._url + "/pause", {})
        return JobPause(job_info(fields["job"]), fields["not_reclaimed"])

    async def resume(self) -> JobInfo:
        """Resumes all its sandboxes, whatever paused them."""
        return job_info(await self._api.call("POST", self._url + "/resume", {}))

    async def stop(self) -> JobInfo:
        """Stops all its sandboxes, and forgets its lease."""
        return job_info(await self._api.call("DELETE", self._url))

    async def worker(
        self,
        /,
        image: str,
        code: Path,
        entry: str,
        *,
        name: str = "main",
        concurrency: int = 16,
        **options: Any,
    ) -> AsyncWorker:
        """Finds the job's worker of that name, or starts it with the `options` of `create`.

        `code` is a local Python file or folder. `entry`, such as "agent:rollout", names its
        function that takes a `Rollout` and returns a JSON value. The image needs python3.
        """
        return await find_or_start(
            self._client, self.name, name, image, code, entry, concurrency, options
        )

    def lease(self, ttl: float = 30) -> AsyncLease:
        """A `with` block in which a thread renews the job's lease.

        After `ttl` seconds without a renewal the job is paused, but for its workers. Taking the
        lease again resumes it.
        """
        return AsyncLease(self._api, self._url, ttl)
