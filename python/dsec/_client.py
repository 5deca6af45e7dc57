"""The entry point, and what concerns many sandboxes at once."""

from __future__ import annotations

import builtins
import contextlib
import enum
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec

from . import _stats, _wire
from ._api import Api
from ._calls import Calls
from ._functions import AsyncFunctions
from ._images import AsyncImages
from ._jobs import AsyncJob, JobInfo, job_info
from ._op_ids import new_op_id
from ._replay import Replays
from ._sandbox import AsyncSandbox
from ._stats import Stats
from ._transport import Endpoint, T, Transport
from ._wire import CommandLine, Path
from .errors import Error, InvalidArgumentError, UnavailableError

DEFAULT_URL = "http://127.0.0.1:7437"
P = ParamSpec("P")


class _Default(enum.Enum):
    SERVERS = "the server's default"


def _counted(
    _: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[
    [Callable[..., Any]], Callable[Concatenate[Any, int, P], Coroutine[Any, Any, list[T]]]
]:
    """Tells type checkers that a method takes a count and then another method's arguments."""
    return lambda method: method


class AsyncClient(Calls, Replays):
    """A connection to dsec for asyncio. It can be pickled, forked and used from several loops.

    `url` and `api_key` default to DSEC_URL and DSEC_API_KEY. A lost connection or a retryable
    error is retried for `retry_for` seconds from the failure, and never repeats work. The default
    is 60, or 5 while the server has never answered.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_for: float | None = None
    ) -> None:
        if retry_for is not None and not retry_for >= 0:
            raise InvalidArgumentError(f"retry_for must be 0 or more seconds, not {retry_for}")
        endpoint = Endpoint.parse(
            url or os.environ.get("DSEC_URL") or DEFAULT_URL,
            os.environ.get("DSEC_API_KEY", "") if api_key is None else api_key,
        )
        self.url = endpoint.url
        self._api = Api(self._transport(endpoint), retry_for)
        self.images = AsyncImages(self._api)
        self.functions = AsyncFunctions(self._api)

    def _transport(self, endpoint: Endpoint) -> Transport:
        from ._aiohttp_transport import AiohttpTransport  # Slow to load.

        return AiohttpTransport(endpoint)

    def __repr__(self) -> str:
        return f"<dsec client of {self.url}>"

    async def create(
        self,
        image: str,
        *,
        backend: str | None = None,
        layers: Sequence[str] | None = None,
        cpus: float | None = None,
        memory_mb: int | None = None,
        disk_mb: int | None = None,
        max_tasks: int | None = None,
        network: Sequence[str] | None = None,
        pause_after: float | None = None,
        stop_after: float | _Default | None = _Default.SERVERS,
        max_lifetime: float | None = None,
        job: str | None = None,
        qos: str | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        user: str | None = None,
        labels: Mapping[str, str] | None = None,
        start: CommandLine | bool | None = None,
        ready: CommandLine | None = None,
        ready_timeout: float | None = None,
        worker: bool = False,
        op_id: str | None = None,
    ) -> AsyncSandbox:
        """Starts a sandbox, and returns once it takes commands and `ready` has exited with 0.

        A limit that is left out takes the server's default. `stop_after` counts idle seconds, and
        None means never. `start` is a service to run in the background; True runs the image's own.
        A `worker` holds a key to its job's sandboxes, and a lapsed lease does not pause it. A
        second call with the same `op_id` returns the first one's sandbox.
        """
        if stop_after == 0:  # The API's word for never, which a computed 0 does not mean.
            raise InvalidArgumentError("stop_after must be above 0, or None for never")
        fields = {
            "op_id": new_op_id() if op_id is None else op_id,
            "image": image,
            "backend": backend,
            "layers": layers,
            "cpus": cpus,
            "memory_mb": memory_mb,
            "disk_mb": disk_mb,
            "max_tasks": max_tasks,
            "network": network,
            "pause_after": pause_after,
            "stop_after": None if stop_after is _Default.SERVERS else stop_after or 0,
            "max_lifetime": max_lifetime,
            "job": job,
            "qos": qos,
            "env": env,
            "secrets": secrets,
            "cwd": cwd,
            "user": user,
            "labels": labels,
            "start": None if start is False else start,
            "ready": ready,
            "ready_timeout": ready_timeout,
            "worker": worker or None,
        }
        return AsyncSandbox(self._api, await self._api.call("POST", "/v1/sandboxes", fields))

    @_counted(create)
    async def create_many(
        self, count: int, image: str, *, op_id: str | None = None, **options: Any
    ) -> builtins.list[AsyncSandbox]:
        """Starts `count` sandboxes concurrently, with the arguments of `create`.

        On a failure or an interrupt it waits for those under way, and stops all that it made.
        """
        if not isinstance(count, int) or count < 0:
            raise InvalidArgumentError(f"count must be a whole number, 0 or more, not {count!r}")
        batch = new_op_id() if op_id is None else op_id
        made: dict[int, AsyncSandbox] = {}
        cut_off: builtins.list[int] = []

        async def make(index: int) -> None:
            try:
                made[index] = await self.create(image, op_id=f"{batch}-{index}", **options)
            except BaseException as error:
                if not isinstance(error, Exception):
                    cut_off.append(index)
                raise

        async def find(index: int) -> None:
            with contextlib.suppress(Error):
                await make(index)

        fan_out = self._api.transport.fan_out
        try:
            await fan_out([functools.partial(make, index) for index in range(count)])
        except BaseException:
            # A loop that shuts down cancels calls under way. Repeating one finds what it made.
            await fan_out([functools.partial(find, index) for index in cut_off])
            with contextlib.suppress(Error):  # The first failure is the one to report.
                await _stop_all(self._api, made.values())
            raise
        return [made[index] for index in range(count)]

    async def get(self, sandbox_id: str) -> AsyncSandbox:
        """Finds a sandbox, even one that has recently ended."""
        url = "/v1/sandboxes/" + _wire.segment(sandbox_id, "a sandbox id")
        return AsyncSandbox(self._api, await self._api.call("GET", url))

    async def list(
        self,
        job: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        include_ended: bool = False,
    ) -> builtins.list[AsyncSandbox]:
        """Finds the sandboxes that have the job and all the labels, oldest first."""
        if job is not None:
            _wire.segment(job, "a job's name")  # An empty one would match every sandbox.
        query = _wire.query(
            ("job", job),
            *(("label", f"{name}={value}") for name, value in (labels or {}).items()),
            ("all", "true" if include_ended else None),
        )
        listing = await self._api.call("GET", "/v1/sandboxes" + query)
        return [AsyncSandbox(self._api, fields) for fields in listing["sandboxes"]]

    def job(self, name: str) -> AsyncJob:
        """A handle on all the sandboxes that were created with `job=name`."""
        return AsyncJob(self, name)

    async def jobs(self) -> builtins.list[JobInfo]:
        """Describes the jobs that have a live sandbox or a lease."""
        return [job_info(fields) for fields in (await self._api.call("GET", "/v1/jobs"))["jobs"]]

    async def stats(self) -> Stats:
        """Sums up what all live sandboxes use, and in `node` says what is left."""
        return await _stats.fetch(self._api, "/v1")

    async def close(self) -> None:
        """Closes connections. Sandboxes live on, and their handles still work."""
        await self._api.transport.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


async def _stop_all(api: Api, boxes: Iterable[AsyncSandbox]) -> None:
    failures: list[Error] = []

    async def stop(box: AsyncSandbox) -> None:
        try:
            await box.stop()
        except UnavailableError:
            raise  # Each of the others would take as long to find out.
        except Error as error:
            failures.append(error)

    await api.transport.fan_out([functools.partial(stop, box) for box in boxes])
    if failures:
        raise failures[0]
