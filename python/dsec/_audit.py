"""The log of administrative actions."""

from __future__ import annotations

from dataclasses import dataclass

from . import _wire
from ._api import Api

_PAGE = 1000


@dataclass(frozen=True)
class AuditEntry:
    """Who did what to a project, a key or a node."""

    seq: int
    time: float
    actor_project: str
    actor: str  # A key's name, or "dsec" for what the platform did.
    action: str  # Such as "key.create".
    project: str
    target: str
    detail: str
    request_id: str


async def fetch(api: Api, after: int | None, limit: int | None) -> list[AuditEntry]:
    entries: list[AuditEntry] = []
    while True:
        wanted = _PAGE if limit is None else min(limit - len(entries), _PAGE)
        page = await api.call("GET", "/v1/audit" + _wire.query(("after", after), ("limit", wanted)))
        entries += [_wire.record(AuditEntry, fields) for fields in page["entries"]]
        if (after := page["next"]) is None or len(entries) == limit:
            return entries
