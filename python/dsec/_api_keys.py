"""The keys of projects."""

from __future__ import annotations

import builtins
from dataclasses import dataclass, field
from typing import Literal

from . import _wire
from ._api import Api
from ._op_ids import new_op_id

Role = Literal["viewer", "user", "admin"]


@dataclass(frozen=True)
class Key:
    """An API key, without its secret."""

    name: str
    project: str
    role: str
    created_at: float
    expires_at: float | None


@dataclass(frozen=True)
class NewKey(Key):
    """A key that has just been made. The server never shows `key` again."""

    key: str = field(repr=False)


def _of(project: str | None) -> str:
    if project is not None:
        _wire.segment(project, "a project's name")  # An empty one would mean the caller's own.
    return _wire.query(("project", project))


class AsyncKeys:
    """API keys, for an admin. `project` defaults to that of the client's own key."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def create(
        self,
        name: str,
        *,
        project: str | None = None,
        role: Role = "user",
        expires_in: float | None = None,
    ) -> NewKey:
        """Makes a key. It expires when the client's own does, or sooner with `expires_in`."""
        _of(project)
        fields = {"name": name, "project": project, "role": role, "expires_in": expires_in}
        made = await self._api.call("POST", "/v1/keys", {**fields, "op_id": new_op_id()})
        return _wire.record(NewKey, made)

    async def list(self, project: str | None = None) -> builtins.list[Key]:
        """Describes the keys of a project and of all beneath it."""
        listing = await self._api.call("GET", "/v1/keys" + _of(project))
        return [_wire.record(Key, fields) for fields in listing["keys"]]

    async def revoke(self, name: str, *, project: str | None = None) -> None:
        """Ends a key. The sandboxes that it made live on."""
        await self._api.remove("/v1/keys/" + _wire.segment(name, "a key's name") + _of(project))
