"""Turns a journal into the steps of a replay. All that can be refused is, before anything runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

from . import _wire
from ._journal import JournalContent, JournalEntry
from ._journal_file import FORMAT, Shape, check_shape
from ._wire import Json
from .errors import InvalidArgumentError, UnsupportedError

_TEXT, _FLAG = (str, NoneType), (bool, NoneType)
_WHOLE, _NUMBER = (int, NoneType), (int, float, NoneType)
_LIST, _OBJECT = (list, NoneType), (dict, NoneType)
_SETTING: Shape = {"cwd": _TEXT, "user": _TEXT, "env": _OBJECT}
_BOUNDS: Shape = {"timeout": _NUMBER, "max_output": _WHOLE, "merge_stderr": _FLAG}
_SERVICE: Shape = {
    "network": _LIST,
    "start": (str, list, bool, NoneType),
    "ready": (str, list, NoneType),
    "ready_timeout": _NUMBER,
}
# Without `lossless`: the streams that let such a process go on are not in the journal.
_COMMAND: Shape = {
    "command": (str, list),
    "stdin_open": _FLAG,
    "pty": _OBJECT,
    **_SETTING,
    **_BOUNDS,
}
_FILE: Shape = {"path": (str,), "user": _TEXT}
_NEW_FILE: Shape = {**_FILE, "owner": _TEXT}

# The fields that are sent again. A create's job, labels and clocks are not among them, so that
# nobody takes the replay for the original.
_REQUESTS: Mapping[str, Shape] = {
    "create": {
        "image": (str,),
        "layers": _LIST,
        "backend": _TEXT,
        "cpus": _NUMBER,
        "qos": _TEXT,
        **dict.fromkeys(("memory_mb", "disk_mb", "max_tasks"), _WHOLE),
        **_SETTING,
        **_SERVICE,
    },
    "exec": _COMMAND,
    "spawn": _COMMAND,
    "shell_open": _SETTING,
    "shell_run": {"shell": (str,), "command": (str,), **_BOUNDS},
    "shell_close": {"shell": (str,)},
    "wait": {"process": (str,)},
    "input": {"process": (str,), "close": _FLAG},
    "signal": {"process": (str,), "signal": (int,)},
    "resize": {"process": (str,), "rows": (int,), "cols": (int,)},
    "write": {**_NEW_FILE, "mode": _WHOLE},
    "upload": _NEW_FILE,
    "mkdir": _NEW_FILE,
    "move": {**_NEW_FILE, "target": (str,)},
    "remove": _FILE,
    "read": _FILE,
    "set_network": {"network": (list,)},
    "verify": {
        "command": (str, list, NoneType),
        "mode": _TEXT,
        "timeout": _NUMBER,
        **dict.fromkeys(("take", "protect", "layers", "hooks", "must_pass", "ports"), _LIST),
        **_SETTING,
        **_SERVICE,
    },
}
_RAN: Shape = {
    "outcome": (str,),
    "stdout": _TEXT,
    "stderr": _TEXT,
    "stdout_total": (int,),
    "stderr_total": (int,),
}
_RESULTS: Mapping[str, Shape] = {
    **dict.fromkeys(("exec", "shell_run", "wait"), _RAN),
    "read": {"size": (int,), "sha256": _TEXT},
    "verify": {"status": (str,), "reward": _NUMBER, "rewards": (dict,)},
}
_UNSEEN = ("pause", "resume", "stop")  # Nothing in a sandbox depends on these.
_LEFT_OUT = {
    "download": "a download holds modification times",
    "pack": "a pack would replace the original's image",
    "fork": "a fork's copies have journals of their own",
}
_NOT_KEPT = ("press", "console_write")  # What was typed may be a password.
_HARMLESS = ("read", "verify", "wait")  # Whatever became of one, the sandbox is the same.


@dataclass(frozen=True)
class Step:
    entry: JournalEntry
    request: Json = field(repr=False)  # With the secrets put back, like `content`.
    content: bytes = field(repr=False)

    @property
    def ended_at(self) -> float:
        return self.entry.ended_at or self.entry.started_at


@dataclass
class Plan:
    create: Step
    steps: list[Step] = field(default_factory=list)
    unchecked: dict[int, str] = field(default_factory=dict)
    cut_short: str | None = None


def _revealed(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return re.sub("\0([^\0]+)\0", lambda found: secrets.get(found[1], found[0]), value)
    if isinstance(value, list):
        return [_revealed(item, secrets) for item in value]
    if isinstance(value, dict):
        return {_revealed(key, secrets): _revealed(item, secrets) for key, item in value.items()}
    return value


def _restored(content: JournalContent | None, secrets: Mapping[str, str]) -> bytes:
    if content is None:
        return b""
    if content.data is None:
        raise ValueError(
            f"its {content.size} bytes of content were not kept: see node.journal_file_mb and "
            "node.journal_mb"
        )
    if len(content.data) != content.size:
        raise ValueError(f"its content has {len(content.data)} bytes, and had {content.size}")
    data = bytearray(content.data)
    for span in content.secrets:
        if span.name not in secrets or not 0 <= span.offset <= len(data) - span.length:
            raise ValueError(f"its content has no place for a secret named {span.name}")
        value = secrets[span.name].encode()
        # Another length would spoil a tar, or any file that has offsets.
        if len(value) != span.length:
            raise ValueError(f"its content needs a value of {span.length} bytes for {span.name}")
        data[span.offset : span.offset + span.length] = value
    return bytes(data)


def _check_kept(entry: JournalEntry) -> None:
    if entry.request.get("too_large_to_keep"):
        raise ValueError("its request was too large to keep: see node.journal_mb")


def _step(entry: JournalEntry, secrets: Mapping[str, str]) -> Step:
    shape = _REQUESTS[entry.op]
    _check_kept(entry)
    check_shape(entry.request, shape, "its request")
    if entry.status == "done" and entry.op in _RESULTS:
        check_shape(entry.result, _RESULTS[entry.op], "its result")
        for stream in ("stdout", "stderr"):
            _wire.bytes_of(entry.result or {}, stream)
    request = {name: _revealed(entry.request.get(name), secrets) for name in shape}
    return Step(entry, request, _restored(entry.content, secrets))


def _check_origin(first: JournalEntry, secrets: Mapping[str, str], own_image: bool) -> None:
    if first.op != "create":
        raise ValueError("a journal must begin with its create")
    _check_kept(first)
    origin = first.request
    check_shape(origin, {"image_digest": (str,), "secret_names": (list,)}, "its request")
    if origin.get("worker"):
        raise UnsupportedError(
            "a worker's commands drive other sandboxes, so it is not replayed: replay theirs"
        )
    if origin.get("forked_from") and not own_image:
        raise UnsupportedError(
            f"the sandbox began as a fork of {origin['forked_from']}, whose files are not in its "
            "journal: pass an image that has them"
        )
    if missing := [str(name) for name in origin["secret_names"] if str(name) not in secrets]:
        raise ValueError(f"pass the values of its secrets: {', '.join(missing)}")


def _doubt(entry: JournalEntry) -> str | None:
    """Why there is no outcome to compare with, if there is none."""
    if entry.status in ("pending", "unknown"):
        return f"its outcome is {entry.status}"
    if entry.status == "done":
        return None
    if entry.status != "failed":
        raise ValueError(f'"status" cannot be {entry.status!r}')
    check_shape(entry.error, {"code": (str,), "fault": (str,)}, "its error")
    error = entry.error or {}
    if error["fault"] == "platform" or error["code"] == "sandbox_stopped":
        return f"it failed as {error['code']}"
    return None


def _add(plan: Plan, entry: JournalEntry, secrets: Mapping[str, str]) -> None:
    if entry.op in _UNSEEN:
        return
    if entry.op in _LEFT_OUT:
        plan.unchecked[entry.seq] = _LEFT_OUT[entry.op]
    elif entry.op in _NOT_KEPT:
        raise UnsupportedError(
            f"journal entry {entry.seq}: {entry.op!r} cannot be replayed, since a journal keeps "
            "only the size of what was typed"
        )
    elif entry.op not in _REQUESTS or entry.op == "create":
        raise UnsupportedError(f"journal entry {entry.seq}: this client cannot replay {entry.op!r}")
    elif not (doubt := _doubt(entry)):
        plan.steps.append(_step(entry, secrets))
    elif entry.op in _HARMLESS or (entry.error or {}).get("retryable"):
        plan.unchecked[entry.seq] = doubt
    else:
        plan.cut_short = f"at entry {entry.seq} ({entry.op}): {doubt}"


def plan_replay(
    entries: Sequence[JournalEntry], secrets: Mapping[str, str], own_image: bool
) -> Plan:
    if not entries:
        raise InvalidArgumentError("the journal is empty")
    if not all(isinstance(value, str) for value in secrets.values()):
        raise InvalidArgumentError("the values of secrets must be strings")
    for seq, entry in enumerate(entries):
        if not isinstance(entry, JournalEntry):
            raise InvalidArgumentError(f"expected a JournalEntry, not {type(entry).__name__}")
        if entry.format != FORMAT:
            raise UnsupportedError(f"this client cannot replay a journal of format {entry.format}")
        if entry.seq != seq:
            raise InvalidArgumentError(
                f"the journal has entry {entry.seq} where entry {seq} belongs: a replay needs all "
                "the entries of one sandbox, in order"
            )
    entry = entries[0]
    try:
        _check_origin(entry, secrets, own_image)
        plan = Plan(_step(entry, secrets))
        for entry in entries[1:]:
            _add(plan, entry, secrets)
            if plan.cut_short:
                break
    except ValueError as error:
        raise InvalidArgumentError(f"journal entry {entry.seq} ({entry.op}): {error}") from None
    return plan
