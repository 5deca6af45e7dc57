"""The entry point, and what concerns many sandboxes at once."""

from __future__ import annotations

import builtins
import enum
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec

from . import _audit, _stats, _wire
from ._api import Api
from ._api_keys import AsyncKeys, Key
from ._audit import AuditEntry
from ._batch import Batch
from ._calls import Calls
from ._endpoint import Endpoint, endpoints_of, joined
from ._failover import transport_to
from ._functions import AsyncFunctions
from ._images import AsyncImages
from ._jobs import AsyncJob, JobInfo, job_info
from ._nodes import AsyncNodes
from ._op_ids import new_op_id
from ._projects import AsyncProjects
from ._replay import Replays
from ._sandbox import AsyncSandbox
from ._stats import Stats
from ._transport import T, Transport
from ._wire import CommandLine, Json, Path
from .errors import InvalidArgumentError

_PAGE = 2000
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


def _spec(arguments: Json) -> Json:
    """The API's form of all the arguments of `create`."""
    op_id, stop_after, start = arguments["op_id"], arguments["stop_after"], arguments["start"]
    if stop_after == 0:  # The API's word for never, which a computed 0 does not mean.
        raise InvalidArgumentError("stop_after must be above 0, or None for never")
    return {
        **arguments,
        "op_id": new_op_id() if op_id is None else op_id,
        "stop_after": None if stop_after is _Default.SERVERS else stop_after or 0,
        "start": None if start is False else start,
        "worker": arguments["worker"] or None,
    }


def _require_aiohttp() -> None:
    """pip sees to it, but Debian's package of the SDK may find none, or Debian's old one."""
    try:
        from aiohttp import AddrInfoType  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "AsyncClient needs aiohttp 3.12 or newer: install dsec's wheel in a virtual environment"
        ) from error


class AsyncClient(Calls, Replays):
    """A connection to dsec for asyncio. It can be pickled, forked and used from several loops.

    `url`, `api_key` and `ca_file` default to DSEC_URL, DSEC_API_KEY and DSEC_CA_FILE. Given several
    URLs, as a list or with commas, it uses each until that one fails. A lost connection or a
    retryable error is retried for `retry_for` seconds from the failure, and never repeats work. The
    default is 60, or 5 for each URL while no server has answered.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        api_key: str | None = None,
        *,
        retry_for: float | None = None,
        ca_file: Path | None = None,
    ) -> None:
        if retry_for is not None and not retry_for >= 0:
            raise InvalidArgumentError(f"retry_for must be 0 or more seconds, not {retry_for}")
        endpoints = endpoints_of(url, api_key, ca_file)
        self.url = joined(endpoints)
        self._api = Api(transport_to(endpoints, self._transport), retry_for)
        self.images = AsyncImages(self._api)
        self.functions = AsyncFunctions(self._api)
        self.projects = AsyncProjects(self._api)
        self.keys = AsyncKeys(self._api)
        self.nodes = AsyncNodes(self._api)

    def _transport(self, endpoint: Endpoint) -> Transport:
        _require_aiohttp()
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
        deadline: float | None = None,
        pause_at_deadline: bool = False,
        job: str | None = None,
        qos: str | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        user: str | None = None,
        labels: Mapping[str, str] | None = None,
        node_labels: Mapping[str, str] | None = None,
        start: CommandLine | bool | None = None,
        ready: CommandLine | None = None,
        ready_timeout: float | None = None,
        worker: bool = False,
        op_id: str | None = None,
    ) -> AsyncSandbox:
        """Starts a sandbox, and returns once it takes commands and `ready` has exited with 0.

        A limit that is left out takes the server's default. `stop_after` counts idle seconds, and
        None means never. `start` is a service to run in the background; True runs the image's own.
        A `worker` holds a key to its job's sandboxes, and a lapsed lease does not pause it. It
        starts only on a node that has all of `node_labels`. A second call with the same `op_id`
        returns the first one's sandbox.
        """
        arguments = {
            "op_id": op_id,
            "image": image,
            "backend": backend,
            "layers": layers,
            "cpus": cpus,
            "memory_mb": memory_mb,
            "disk_mb": disk_mb,
            "max_tasks": max_tasks,
            "network": network,
            "pause_after": pause_after,
            "stop_after": stop_after,
            "max_lifetime": max_lifetime,
            "deadline": deadline,
            "pause_at_deadline": pause_at_deadline or None,
            "job": job,
            "qos": qos,
            "env": env,
            "secrets": secrets,
            "cwd": cwd,
            "user": user,
            "labels": labels,
            "node_labels": node_labels,
            "start": start,
            "ready": ready,
            "ready_timeout": ready_timeout,
            "worker": worker,
        }
        fields = await self._api.call("POST", "/v1/sandboxes", _spec(arguments))
        return AsyncSandbox(self._api, fields)

    @_counted(create)
    async def create_many(
        self, count: int, image: str, **options: Any
    ) -> builtins.list[AsyncSandbox]:
        """Starts `count` sandboxes with the arguments of `create`, up to 32,768 in one request.

        On a failure or an interrupt it waits for those under way, and stops all that it made.
        """
        if not isinstance(count, int) or count < 0:
            raise InvalidArgumentError(f"count must be a whole number, 0 or more, not {count!r}")
        defaults = AsyncClient.create.__kwdefaults__ or {}
        if unknown := sorted(options.keys() - defaults.keys()):
            raise TypeError(f"create_many() got an unexpected keyword argument {unknown[0]!r}")
        batch = Batch(self._api, _spec({**defaults, **options, "image": image}))
        return [AsyncSandbox(self._api, fields) for fields in await batch.create(count)]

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
        filters = [
            ("job", job),
            *(("label", f"{name}={value}") for name, value in (labels or {}).items()),
            ("all", "true" if include_ended else None),
        ]
        found, after = [], None
        while True:
            query = _wire.query(*filters, ("limit", _PAGE), ("after", after))
            page = await self._api.call("GET", "/v1/sandboxes" + query)
            found += [AsyncSandbox(self._api, fields) for fields in page["sandboxes"]]
            if (after := page["next"]) is None:
                return found

    def job(self, name: str) -> AsyncJob:
        """A handle on all the sandboxes that were created with `job=name`."""
        return AsyncJob(self, name)

    async def jobs(self, *, include_ended: bool = False) -> builtins.list[JobInfo]:
        """Describes the jobs that have a live sandbox or a lease, or one that ended recently."""
        listing = await self._api.call("GET", "/v1/jobs" + ("?all=true" if include_ended else ""))
        return [job_info(fields) for fields in listing["jobs"]]

    async def stats(self, *, exact: bool = True) -> Stats:
        """Sums up what all live sandboxes use, and in `node` says what is left.

        To poll many, pass `exact=False`: the nodes then use their last readings.
        """
        return await _stats.fetch(self._api, "/v1", exact)

    async def me(self) -> Key:
        """Describes the client's own key: its project, its role and when it expires."""
        return _wire.record(Key, await self._api.call("GET", "/v1/me"))

    async def audit(
        self, after: int | None = None, limit: int | None = None
    ) -> builtins.list[AuditEntry]:
        """The administrative actions in the key's project and beneath, oldest first.

        `after` is the `seq` of an entry that was seen before.
        """
        return await _audit.fetch(self._api, after, limit)

    async def close(self) -> None:
        """Closes connections. Sandboxes live on, and their handles still work."""
        await self._api.transport.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
