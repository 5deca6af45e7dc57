"""The blocking classes. Each method takes its logic, signature and text from its async twin."""

from __future__ import annotations

import functools
import socket
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from ._api_keys import AsyncKeys
from ._blocking_transport import BlockingTransport
from ._client import AsyncClient
from ._endpoint import Endpoint
from ._functions import AsyncFunctions
from ._images import AsyncImages
from ._jobs import AsyncJob
from ._lease import AsyncLease
from ._nodes import AsyncNodes
from ._process import AsyncProcess, AsyncShell
from ._projects import AsyncProjects
from ._sandbox import AsyncSandbox
from ._transport import T, Transport, finish
from ._wire import Path
from ._worker import AsyncWorker
from .errors import Error

P = ParamSpec("P")
U = TypeVar("U")


def _wrapped(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], wrap: Callable[[T], U]
) -> Callable[Concatenate[Any, P], U]:
    def call(self: _Twin[Any], /, *args: P.args, **kwargs: P.kwargs) -> U:
        return wrap(finish(method(self._twin, *args, **kwargs)))

    functools.update_wrapper(call, method)
    return call


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    return _wrapped(method, lambda value: value)


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    def call(self: _Twin[Any], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._twin, *args, **kwargs)
        try:
            while True:
                yield finish(items.asend(None))
        except StopAsyncIteration:
            return
        finally:
            finish(items.aclose())

    functools.update_wrapper(call, method)
    return call


class _Twin(Generic[T]):
    def __init_subclass__(cls) -> None:
        """Gives the borrowed methods their own address, by which pickle finds them."""
        super().__init_subclass__()
        for name, member in vars(cls).items():
            if hasattr(member, "__wrapped__"):
                member.__module__, member.__qualname__ = cls.__module__, f"{cls.__name__}.{name}"

    def __init__(self, twin: T) -> None:
        self._twin = twin

    def __repr__(self) -> str:
        return repr(self._twin)


class Process(_Twin[AsyncProcess]):
    """A background process. Any client can get it again with `box.process(id)`."""

    @property
    def id(self) -> str:
        return self._twin.id

    stream = _iterating(AsyncProcess.stream)
    send = _blocking(AsyncProcess.send)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    signal = _blocking(AsyncProcess.signal)
    kill = _blocking(AsyncProcess.kill)
    resize = _blocking(AsyncProcess.resize)
    wait = _blocking(AsyncProcess.wait)


class Shell(_Twin[AsyncShell]):
    """A shell that keeps its directory, variables, functions and jobs between runs."""

    @property
    def id(self) -> str:
        return self._twin.id

    run = _blocking(AsyncShell.run)
    close = _blocking(AsyncShell.close)

    def __enter__(self) -> Shell:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _sandboxes(twins: list[AsyncSandbox]) -> list[Sandbox]:
    return [Sandbox(twin) for twin in twins]


class Sandbox(_Twin[AsyncSandbox]):
    """A sandbox. Leaving its `with` block stops it; dropping the handle does not."""

    @property
    def id(self) -> str:
        return self._twin.id

    @property
    def node(self) -> str:
        return self._twin.node

    @property
    def state(self) -> str:
        """Asks the server, unless the sandbox is known to have ended."""
        known = self._twin.state
        return known if known in ("stopped", "lost") else self.info().state

    @property
    def network(self) -> list[str]:
        """Asks the server for the network rules."""
        return self.info().network

    info = _blocking(AsyncSandbox.info)
    stop = _blocking(AsyncSandbox.stop)
    pause = _blocking(AsyncSandbox.pause)
    resume = _blocking(AsyncSandbox.resume)
    set_deadline = _blocking(AsyncSandbox.set_deadline)
    stats = _blocking(AsyncSandbox.stats)
    journal = _blocking(AsyncSandbox.journal)
    export_journal = _blocking(AsyncSandbox.export_journal)
    set_network = _blocking(AsyncSandbox.set_network)
    events = _blocking(AsyncSandbox.events)
    changes = _blocking(AsyncSandbox.changes)
    connect = _wrapped(AsyncSandbox.connect, lambda stream: cast(socket.socket, stream))
    verify = _blocking(AsyncSandbox.verify)
    leaks = _blocking(AsyncSandbox.leaks)
    pack_diff = _blocking(AsyncSandbox.pack_diff)
    fork = _wrapped(AsyncSandbox.fork, _sandboxes)
    exec = _blocking(AsyncSandbox.exec)
    spawn = _wrapped(AsyncSandbox.spawn, Process)
    processes = _blocking(AsyncSandbox.processes)
    shell = _wrapped(AsyncSandbox.shell, Shell)
    read = _blocking(AsyncSandbox.read)
    write = _blocking(AsyncSandbox.write)
    upload = _blocking(AsyncSandbox.upload)
    download = _blocking(AsyncSandbox.download)
    stat = _blocking(AsyncSandbox.stat)
    listdir = _blocking(AsyncSandbox.listdir)
    mkdir = _blocking(AsyncSandbox.mkdir)
    remove = _blocking(AsyncSandbox.remove)
    rename = _blocking(AsyncSandbox.rename)
    screenshot = _blocking(AsyncSandbox.screenshot)
    send_events = _blocking(AsyncSandbox.send_events)
    type = _blocking(AsyncSandbox.type)
    press = _blocking(AsyncSandbox.press)
    move = _blocking(AsyncSandbox.move)
    click = _blocking(AsyncSandbox.click)
    scroll = _blocking(AsyncSandbox.scroll)
    drag = _blocking(AsyncSandbox.drag)
    console = _blocking(AsyncSandbox.console)
    console_write = _blocking(AsyncSandbox.console_write)

    def process(self, process_id: str) -> Process:
        """A handle on a background process. The `start` service has the id "start"."""
        return Process(self._twin.process(process_id))

    def __enter__(self) -> Sandbox:
        finish(self._twin.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._twin.__aexit__(*exception))


class Lease(_Twin[AsyncLease]):
    """A job's lease, held and renewed within a `with` block.

    A normal exit releases it. An exception leaves it to lapse, as the death of the process does.
    """

    @property
    def ttl(self) -> float:
        return self._twin.ttl

    @property
    def error(self) -> Error | None:
        """Why the latest renewal failed, or None if it succeeded. Renewing goes on regardless."""
        return self._twin.error

    def __enter__(self) -> Lease:
        finish(self._twin.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._twin.__aexit__(*exception))


class Worker(_Twin[AsyncWorker]):
    """A sandbox that runs an agent loop on each task it is given, with or without a trainer."""

    @property
    def name(self) -> str:
        return self._twin.name

    @property
    def sandbox(self) -> Sandbox:
        return Sandbox(self._twin.sandbox)

    submit = _blocking(AsyncWorker.submit)
    pending = _blocking(AsyncWorker.pending)
    collect = _iterating(AsyncWorker.collect)
    forget = _blocking(AsyncWorker.forget)


class Job(_Twin[AsyncJob]):
    """The sandboxes that share a job's name. A job needs no creating."""

    @property
    def name(self) -> str:
        return self._twin.name

    info = _blocking(AsyncJob.info)
    list = _wrapped(AsyncJob.list, _sandboxes)
    stats = _blocking(AsyncJob.stats)
    rewards = _blocking(AsyncJob.rewards)
    pause = _blocking(AsyncJob.pause)
    resume = _blocking(AsyncJob.resume)
    stop = _blocking(AsyncJob.stop)
    worker = _wrapped(AsyncJob.worker, Worker)

    def lease(self, ttl: float = 30) -> Lease:
        """A `with` block in which a thread renews the job's lease.

        After `ttl` seconds without a renewal the job is paused, but for its workers. Taking the
        lease again resumes it.
        """
        return Lease(self._twin.lease(ttl))


class Images(_Twin[AsyncImages]):
    """Images by name. "base" is short for "base:latest"."""

    import_ = _blocking(AsyncImages.import_)
    pull = _blocking(AsyncImages.pull)
    build = _blocking(AsyncImages.build)
    list = _blocking(AsyncImages.list)
    inspect = _blocking(AsyncImages.inspect)
    remove = _blocking(AsyncImages.remove)
    prefetch = _blocking(AsyncImages.prefetch)
    gc = _blocking(AsyncImages.gc)
    check = _blocking(AsyncImages.check)
    stats = _blocking(AsyncImages.stats)


class Functions(_Twin[AsyncFunctions]):
    """Tools that take JSON and return JSON. A name includes its version: "add:v1"."""

    register = _blocking(AsyncFunctions.register)
    call = _blocking(AsyncFunctions.call)
    get = _blocking(AsyncFunctions.get)
    list = _blocking(AsyncFunctions.list)
    remove = _blocking(AsyncFunctions.remove)


class Projects(_Twin[AsyncProjects]):
    """The key's project, and for an admin those beneath. A name is a whole path: "team/a"."""

    create = _blocking(AsyncProjects.create)
    get = _blocking(AsyncProjects.get)
    list = _blocking(AsyncProjects.list)
    set_quota = _blocking(AsyncProjects.set_quota)
    remove = _blocking(AsyncProjects.remove)


class Keys(_Twin[AsyncKeys]):
    """API keys, for an admin. `project` defaults to that of the client's own key."""

    create = _blocking(AsyncKeys.create)
    list = _blocking(AsyncKeys.list)
    revoke = _blocking(AsyncKeys.revoke)


class Nodes(_Twin[AsyncNodes]):
    """A cluster's nodes, for an admin of the root project. `dsec serve` is its own one node."""

    list = _blocking(AsyncNodes.list)
    drain = _blocking(AsyncNodes.drain)
    undrain = _blocking(AsyncNodes.undrain)
    remove = _blocking(AsyncNodes.remove)


class _NeverSuspendingClient(AsyncClient):
    def _transport(self, endpoint: Endpoint) -> Transport:
        return BlockingTransport(endpoint)


class Client(_Twin[AsyncClient]):
    """A connection to dsec. It can be shared by threads, pickled and forked.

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
        super().__init__(_NeverSuspendingClient(url, api_key, retry_for=retry_for, ca_file=ca_file))
        self.url = self._twin.url
        self.images = Images(self._twin.images)
        self.functions = Functions(self._twin.functions)
        self.projects = Projects(self._twin.projects)
        self.keys = Keys(self._twin.keys)
        self.nodes = Nodes(self._twin.nodes)

    create = _wrapped(AsyncClient.create, Sandbox)
    create_many = _wrapped(AsyncClient.create_many, _sandboxes)
    get = _wrapped(AsyncClient.get, Sandbox)
    list = _wrapped(AsyncClient.list, _sandboxes)
    jobs = _blocking(AsyncClient.jobs)
    stats = _blocking(AsyncClient.stats)
    me = _blocking(AsyncClient.me)
    audit = _blocking(AsyncClient.audit)
    replay = _blocking(AsyncClient.replay)
    call = _blocking(AsyncClient.call)
    call_many = _iterating(AsyncClient.call_many)
    judge = _blocking(AsyncClient.judge)
    close = _blocking(AsyncClient.close)

    def job(self, name: str) -> Job:
        """A handle on all the sandboxes that were created with `job=name`."""
        return Job(self._twin.job(name))

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
