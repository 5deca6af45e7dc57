"""Projects and their quotas."""

from __future__ import annotations

import builtins
from dataclasses import asdict, dataclass

from . import _wire
from ._api import Api
from ._wire import Json


@dataclass(frozen=True)
class Quota:
    """Limits on a project and all beneath it, taken together. None sets none of its own."""

    sandboxes: int | None = None
    cpus: float | None = None
    memory_mb: int | None = None
    creates_per_second: float | None = None


@dataclass(frozen=True)
class Usage:
    """The live sandboxes of a project and all beneath it, and the sums of their limits."""

    sandboxes: int
    cpus: float
    memory_mb: int


@dataclass(frozen=True)
class Project:
    """A project as the server described it at one moment."""

    name: str
    parent: str | None  # None for the root, "default".
    quota: Quota
    usage: Usage
    created_at: float


def _project(fields: Json) -> Project:
    quota, usage = _wire.record(Quota, fields["quota"]), _wire.record(Usage, fields["usage"])
    return _wire.record(Project, {**fields, "quota": quota, "usage": usage})


def _url(name: str) -> str:
    return "/v1/projects/" + _wire.segment(name, "a project's name")


class AsyncProjects:
    """The key's project, and for an admin those beneath. A name is a whole path: "team/a"."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def create(
        self,
        name: str,
        *,
        sandboxes: int | None = None,
        cpus: float | None = None,
        memory_mb: int | None = None,
        creates_per_second: float | None = None,
    ) -> Project:
        """Makes a project beneath one that exists. A repeat with the same quota succeeds."""
        quota = asdict(Quota(sandboxes, cpus, memory_mb, creates_per_second))
        fields = {"name": name, "quota": quota}
        return _project(await self._api.call("POST", "/v1/projects", fields))

    async def get(self, name: str) -> Project:
        """Describes one project."""
        return _project(await self._api.call("GET", _url(name)))

    async def list(self) -> builtins.list[Project]:
        """Describes the key's own project first, and then those beneath."""
        listing = await self._api.call("GET", "/v1/projects")
        return [_project(fields) for fields in listing["projects"]]

    async def set_quota(
        self,
        name: str,
        *,
        sandboxes: int | None = None,
        cpus: float | None = None,
        memory_mb: int | None = None,
        creates_per_second: float | None = None,
    ) -> Project:
        """Replaces the whole quota: a limit that is left out is lifted. It stops no sandbox."""
        quota = asdict(Quota(sandboxes, cpus, memory_mb, creates_per_second))
        return _project(await self._api.call("PUT", _url(name) + "/quota", quota))

    async def remove(self, name: str) -> None:
        """Removes a project and its keys. One that holds anything else raises `ConflictError`."""
        await self._api.remove(_url(name))
