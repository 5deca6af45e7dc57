"""What a sandbox, a job or a node uses. Sizes are in bytes."""

from __future__ import annotations

from dataclasses import dataclass

from . import _wire
from ._api import Api


@dataclass(frozen=True)
class Pressure:
    """The share, 0 to 1, of the last 10 seconds in which something waited for each resource."""

    cpu: float
    memory: float
    io: float


@dataclass(frozen=True)
class Overcommit:
    """The sum of the limits, divided by what the node has."""

    cpu: float
    memory: float
    disk: float


@dataclass(frozen=True)
class NodeStats:
    """What a node has, and what is left of it."""

    name: str
    cpus: float
    memory_total: int
    memory_available: int
    memory_expected: int  # How much recent starts are forecast to grow.
    swap_total: int
    swap_free: int
    swap_stored: int  # Memory that the server's own zram takes.
    merged: int  # Saved by merging identical pages.
    disk_total: int
    queued: int  # Creates that wait for memory or CPU.


@dataclass(frozen=True)
class Stats:
    """Sums over live sandboxes. A job's `pressure` is that of its worst sandbox."""

    running: int
    paused: int
    cpu_limit: float
    cpu_time: float
    cpu_use: float  # CPUs kept busy lately.
    memory_limit: int
    memory: int  # Resident, `cache` included.
    cache: int
    swap: int
    disk_limit: int
    disk: int
    tasks: int
    pressure: Pressure
    overcommit: Overcommit
    node: NodeStats | None  # Only from `Client.stats`.


async def fetch(api: Api, owner_url: str, exact: bool = False) -> Stats:
    fields = await api.call("GET", owner_url + ("/stats?exact=true" if exact else "/stats"))
    parts = {
        "pressure": _wire.record(Pressure, fields["pressure"]),
        "overcommit": _wire.record(Overcommit, fields["overcommit"]),
        "node": _wire.record(NodeStats, fields["node"]) if fields.get("node") else None,
    }
    return _wire.record(Stats, {**fields, **parts})
