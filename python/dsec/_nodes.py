"""The machines that run sandboxes."""

from __future__ import annotations

import builtins
from dataclasses import dataclass

from . import _wire
from ._api import Api


@dataclass(frozen=True)
class Node:
    """A node as it last reported itself."""

    name: str
    address: str
    state: str  # "ready", "draining", "away" or "lost".
    version: str
    backends: list[str]
    labels: dict[str, str]
    overflow: bool
    cpus: float
    memory_mb: int
    max_sandboxes: int
    sandboxes: int
    load: float  # From 0 to 1.


def _url(name: str) -> str:
    return "/v1/nodes/" + _wire.segment(name, "a node's name")


class AsyncNodes:
    """A cluster's nodes, for an admin of the root project. `dsec serve` is its own one node."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def list(self) -> builtins.list[Node]:
        """Describes every node, even those that are away or lost."""
        listing = await self._api.call("GET", "/v1/nodes")
        return [_wire.record(Node, fields) for fields in listing["nodes"]]

    async def drain(self, name: str) -> Node:
        """Keeps new work off a node. The sandboxes that it has live on."""
        return _wire.record(Node, await self._api.call("PUT", _url(name) + "/drain"))

    async def undrain(self, name: str) -> Node:
        """Lets a node take work again."""
        return _wire.record(Node, await self._api.call("DELETE", _url(name) + "/drain"))

    async def remove(self, name: str) -> None:
        """Forgets a node that is lost. Any other raises `ConflictError`."""
        await self._api.remove(_url(name))
