"""Runs a journal's operations in a new sandbox, and compares what comes of them."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from . import _replay_requests, _wire
from ._api import Api
from ._journal import JournalEntry
from ._journal_file import read_journal
from ._op_ids import new_op_id
from ._replay_plan import Plan, Step, plan_replay
from ._sandbox import AsyncSandbox
from ._wire import Json, Path
from .errors import Error, InvalidArgumentError

_STREAMS = ("stdout", "stderr")
_RAN = ("outcome", "exit_code", "signal", "shell_exited", *_STREAMS)
_COMPARED = {
    **dict.fromkeys(("exec", "shell_run", "wait"), _RAN),
    "read": ("size", "sha256"),
    "verify": ("status", "reward", "rewards"),
}
_FIELDS = sorted({name for names in _COMPARED.values() for name in names})
_NOT_THE_SANDBOXS_DOING = ("unauthenticated", "sandbox_stopped")
_POLL = 0.005


@dataclass(frozen=True)
class Difference:
    """Where a replay first departed from its journal. Output is bytes, with secrets masked."""

    seq: int
    op: str
    field: str  # Of the result or the create; or "error", with codes or None as values.
    expected: Any
    got: Any


@dataclass(frozen=True)
class ReplayReport:
    """What a replay found."""

    sandbox_id: str
    replayed: int  # Operations that were run again, the create included.
    difference: Difference | None
    cut_short: str | None  # Where and why it ended at an entry whose effect nobody knows.
    unchecked: dict[int, str]  # By seq: what was left out or compared only in part, and why.

    @property
    def same(self) -> bool:
        """Whether it reached the journal's end and found no difference."""
        return self.difference is None and self.cut_short is None


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


def _masked(output: bytes, secrets: Iterable[str]) -> bytes:
    """As the server does it: all are found before any is overwritten."""
    masked = bytearray(output)
    for value in filter(None, map(str.encode, secrets)):
        at = 0
        while (at := output.find(value, at)) >= 0:
            masked[at : at + len(value)] = b"*" * len(value)
            at += len(value)
    return bytes(masked)


def _overlapping(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Splits the steps wherever none was in flight."""
    group: list[Step] = []
    busy_until = 0.0
    for step in steps:
        if group and step.entry.started_at >= busy_until:
            yield group
            group = []
        group.append(step)
        busy_until = max(busy_until, step.ended_at)
    if group:
        yield group


class _Run:
    def __init__(
        self,
        box: AsyncSandbox,
        plan: Plan,
        secrets: Mapping[str, str],
        ignore: Collection[str],
        max_gap: float,
    ) -> None:
        self.differences: list[Difference] = []
        self.finished = {plan.create.entry.seq}
        self._box = box
        self._plan = plan
        self._secrets = secrets
        self._ignore = ignore
        self._max_gap = max_gap
        self._sleep = box._api.transport.sleep
        self._begun: set[int] = set()
        self._background: set[str] = set()
        self._clock = plan.create.ended_at  # How far the original's time has been played.
        self._failed = False

    async def play(self) -> None:
        for group in _overlapping(self._plan.steps):
            works = [functools.partial(self._take, group, index) for index in range(len(group))]
            if len(works) == 1:
                await works[0]()
            else:
                # One may wait for a later one, so all of them run even after a difference.
                await self._box._api.transport.fan_out(works)
            if self.differences:
                return

    async def _take(self, group: Sequence[Step], index: int) -> None:
        step = group[index]
        entry = step.entry
        try:
            before = {s.entry.seq for s in group[:index] if s.ended_at <= entry.started_at}
            while index and not (
                group[index - 1].entry.seq in self._begun and before <= self.finished
            ):
                if self._failed:
                    return
                await self._sleep(_POLL)
            if index or self._background:
                await self._sleep(min(max(entry.started_at - self._clock, 0), self._max_gap))
            self._clock = max(self._clock, entry.started_at)
            self._begun.add(entry.seq)
            if found := await self._difference(step):
                self.differences.append(Difference(entry.seq, entry.op, *found))
            self._clock = max(self._clock, step.ended_at)
            self.finished.add(entry.seq)
        except BaseException:
            if not self._failed:
                self._failed = True
                with contextlib.suppress(Error):
                    await self._box.stop()  # Ends the steps that are in flight.
            raise

    async def _difference(self, step: Step) -> tuple[str, Any, Any] | None:
        entry = step.entry
        refusal = (entry.error or {}).get("code") if entry.status == "failed" else None
        try:
            result = await _replay_requests.send(self._box, step)
        except Error as error:
            if error.fault != "platform" and error.code not in _NOT_THE_SANDBOXS_DOING:
                return None if error.code == refusal else ("error", refusal, error.code)
            if self._failed:  # An echo of the first failure, which is the one to raise.
                return None
            raise
        if refusal:
            return "error", refusal, None
        if entry.op == "spawn":
            self._background.add(result["id"])
        elif entry.op == "wait":
            self._background.discard(step.request["process"])
        return next((one for one in self._pairs(entry, result) if one[1] != one[2]), None)

    def _pairs(self, entry: JournalEntry, got: Json) -> Iterator[tuple[str, Any, Any]]:
        expected = entry.result or {}
        for name in _COMPARED.get(entry.op, ()):
            if name in self._ignore:
                continue
            if name in _STREAMS:
                kept, total = _wire.bytes_of(expected, name), f"{name}_total"
                if kept or not expected[total] or entry.request.get("max_output") == 0:
                    yield name, kept, _masked(_wire.bytes_of(got, name), self._secrets.values())
                else:
                    self._plan.unchecked[entry.seq] = "the journal has only its output's size"
                yield total, expected[total], got[total]
            elif name == "sha256" and expected.get(name) is None:
                self._plan.unchecked[entry.seq] = "the journal has only the file's size"
            else:
                yield name, expected.get(name), got.get(name)


class Replays:
    _api: Api

    async def _entries(
        self, journal: Path | Iterable[JournalEntry] | _Identified
    ) -> list[JournalEntry]:
        if isinstance(journal, str | os.PathLike):
            return await self._api.transport.offload(functools.partial(read_journal, journal))
        if isinstance(journal, Iterable):
            return list(journal)
        url = "/v1/sandboxes/" + _wire.segment(getattr(journal, "id", ""), "the sandbox's id")
        return await AsyncSandbox(self._api, await self._api.call("GET", url)).journal()

    async def replay(
        self,
        journal: Path | Iterable[JournalEntry] | _Identified,
        *,
        secrets: Mapping[str, str] | None = None,
        image: str | None = None,
        layers: Sequence[str] | None = None,
        ignore: Collection[str] = (),
        max_gap: float = 1.0,
        keep: bool = False,
    ) -> ReplayReport:
        """Runs an exported journal, entries or a sandbox's journal in a new sandbox.

        It ends at the first result that differs, but for the fields in `ignore`. `secrets` are the
        original's. `image` and `layers` replace the original's. While a process or another
        operation runs, the pauses between operations are kept up to `max_gap` seconds. With `keep`
        the new sandbox is left running. A platform fault raises, and is never a difference.
        """
        if isinstance(ignore, str) or not set(ignore) <= set(_FIELDS):
            raise InvalidArgumentError(f"ignore takes a list of {_FIELDS}, not {ignore!r}")
        if not max_gap >= 0:
            raise InvalidArgumentError(f"max_gap must be 0 or more seconds, not {max_gap}")
        secrets = secrets or {}
        plan = plan_replay(await self._entries(journal), secrets, own_image=image is not None)
        origin = plan.create.entry.request
        secrets = {name: secrets[name] for name in origin["secret_names"]}
        fields = {**plan.create.request, "op_id": new_op_id(), "secrets": secrets}
        if image is not None:
            fields["image"] = image
        if layers is not None:
            fields["layers"] = layers
        made = await self._api.call("POST", "/v1/sandboxes", fields)
        box = AsyncSandbox(self._api, made)
        run = _Run(box, plan, secrets, ignore, max_gap)
        for name, replaced in (("image_digest", image), ("layer_digests", layers)):
            if replaced is None and name in origin and origin[name] != made.get(name):
                run.differences.append(Difference(0, "create", name, origin[name], made.get(name)))
        try:
            if not run.differences:
                await run.play()
        except BaseException:
            with contextlib.suppress(Error):  # The first failure is the one to report.
                await box.stop()
            raise
        if not keep:
            await box.stop()
        first = min(run.differences, key=lambda found: found.seq, default=None)
        unchecked = {
            seq: why for seq, why in sorted(plan.unchecked.items()) if not first or seq <= first.seq
        }
        cut_short = None if first else plan.cut_short
        return ReplayReport(box.id, len(run.finished), first, cut_short, unchecked)
