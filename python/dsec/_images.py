"""A project's images."""

from __future__ import annotations

import builtins
import codecs
import contextlib
import os
import stat
from collections.abc import Callable, Mapping, Sequence

from . import _body, _context, _pack, _pull, _wire
from ._api import Api
from ._wire import Json, Path
from .errors import InvalidArgumentError, NotFoundError
from .results import Collected, Damage, Image, Progress, StoreReport, StoreStats

OnProgress = Callable[[Progress], object] | None


def _url(name: str) -> str:
    return "/v1/images/" + _wire.segment(name, "an image name")


def _watcher(progress: OnProgress) -> Callable[[Json], None]:
    def watch(event: Json) -> None:
        if progress and event["type"] == "progress":
            progress(_wire.record(Progress, event))

    return watch


def _assignment(name: str, value: str) -> str:
    if not isinstance(name, str) or not isinstance(value, str) or "=" in name:
        raise InvalidArgumentError(f"env[{name!r}]: both must be strings, with no = in the name")
    return f"{name}={value}"


class AsyncImages:
    """Images by name. "base" is short for "base:latest"."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def import_(
        self,
        path: Path,
        name: str,
        at: Path | None = None,
        env: Mapping[str, str] | None = None,
        *,
        progress: OnProgress = None,
    ) -> Image:
        """Imports a root file system, an OCI layout, a `docker save` archive or a bootable disk.

        `path` is a local folder, a tar (plain, gzip, xz or zstd) or a disk (qcow2 or raw). `at`
        places a root file system under that path. `env` is applied over the environment beneath
        the image, wherever it is stacked: `{"PATH": "/opt/tool/bin:$PATH"}`.
        """
        added = [("env", _assignment(*item)) for item in (env or {}).items()]
        target = _url(name) + _wire.query(("at", at), *added)
        with _body.local_errors():
            mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            body = _pack.from_folder(path, as_image=True)
        else:
            body = _body.from_path(path, regular=stat.S_ISREG(mode))
        return _wire.image(
            (await self._api.follow("PUT", target, body, _watcher(progress)))["image"]
        )

    async def pull(self, ref: str, name: str | None = None, *, insecure: bool = False) -> Image:
        """Copies an image from a registry, by running `dsec image pull` on this machine.

        `insecure` allows a registry without TLS.
        """
        transport = self._api.transport
        return _wire.image(
            await transport.offload(lambda: _pull.pull(transport.endpoints, ref, name, insecure))
        )

    async def build(
        self,
        context: Path,
        name: str,
        dockerfile: Path | None = None,
        args: Mapping[str, str] | None = None,
        target: str | None = None,
        no_cache: bool = False,
        log: Callable[[str], object] | None = None,
        *,
        cpus: float | None = None,
        memory_mb: int | None = None,
        disk_mb: int | None = None,
        network: Sequence[str] | None = None,
    ) -> Image:
        """Builds an image from the local folder `context`, or raises `BuildFailedError`.

        A relative `dockerfile` starts at `context`, and may lie outside it. `log` gets the output
        in pieces, as `sys.stderr.write` takes it. The limits and `network` are those of each RUN.
        """
        url = _url(name) + "/build"
        fields = {
            "args": args,
            "target": target,
            "no_cache": no_cache,
            "cpus": cpus,
            "memory_mb": memory_mb,
            "disk_mb": disk_mb,
            "network": network,
        }
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def watch(event: Json) -> None:
            if log and event["type"] == "log":
                log(decoder.decode(_wire.bytes_of(event, "data")))

        body = _context.build_request(context, dockerfile, fields)
        return _wire.image((await self._api.follow("POST", url, body, watch))["image"])

    async def list(self) -> builtins.list[Image]:
        """Describes every image."""
        return [
            _wire.image(fields) for fields in (await self._api.call("GET", "/v1/images"))["images"]
        ]

    async def inspect(self, name: str) -> Image:
        """Describes one image."""
        return _wire.image(await self._api.call("GET", _url(name)))

    async def remove(self, name: str) -> None:
        """Removes the name. Sandboxes that use the image are not affected."""
        # Asking first tells a wrong name from a removal whose answer was lost.
        await self.inspect(name)
        with contextlib.suppress(NotFoundError):
            await self._api.call("DELETE", _url(name))

    async def prefetch(self, name: str, *, progress: OnProgress = None) -> None:
        """Brings all of an image into the node's cache, so that no sandbox waits for the store."""
        await self._api.follow("POST", _url(name) + "/prefetch", {}, _watcher(progress))

    async def gc(self, dry_run: bool = False, *, progress: OnProgress = None) -> Collected:
        """Removes from the store what no name, sandbox, import or build needs."""
        fields = {"dry_run": dry_run}
        last = await self._api.follow("POST", "/v1/store/gc", fields, _watcher(progress))
        return _wire.record(Collected, last["collected"])

    async def check(self, *, progress: OnProgress = None) -> StoreReport:
        """Checks all that the images need in the store. Damage is reported, not raised."""
        report = (await self._api.follow("POST", "/v1/store/check", {}, _watcher(progress)))[
            "report"
        ]
        damage = [_wire.record(Damage, fields) for fields in report["damage"]]
        return _wire.record(StoreReport, {**report, "damage": damage})

    async def stats(self) -> StoreStats:
        """The node's fetch and cache counters."""
        return _wire.record(StoreStats, await self._api.call("GET", "/v1/store"))
