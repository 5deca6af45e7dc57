"""Turns Python values into the API's JSON and URLs, and back."""

from __future__ import annotations

import base64
import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from .errors import BadResponseError, InvalidArgumentError
from .results import Image, Layer, Result, RunResult

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Json = dict[str, Any]
Path = str | os.PathLike[str]
CommandLine = str | Sequence[Path]
_Record = TypeVar("_Record", bound="DataclassInstance")


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} is not allowed")


# Not ASCII, so that a lone surrogate fails here. Escaped, it would spoil a whole batch.
_ENCODER = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_plain
)


def encode(fields: Json) -> bytes:
    try:
        return _ENCODER.encode({k: v for k, v in fields.items() if v is not None}).encode()
    except (TypeError, ValueError):
        for name, value in fields.items():
            encode_value(value, name)
        raise


def encode_value(value: object, name: str) -> bytes:
    try:
        return _ENCODER.encode(value).encode()
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{name}: {error}") from None


def decode(body: bytes) -> Json:
    try:
        fields = json.loads(body.decode(errors="replace"))
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise BadResponseError(f"the answer is not dsec's JSON; check the URL: {body[:100]!r}")
    return fields


def _escape(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def segment(name: str, what: str) -> str:
    """One part of a URL's path."""
    if not isinstance(name, str) or not name:
        raise InvalidArgumentError(f"{what} must be a string that is not empty, not {name!r}")
    return _escape(name) if name.strip(".") else name.replace(".", "%2E")


def query(*pairs: tuple[str, Path | int | None]) -> str:
    parts = [
        f"{name}={value if isinstance(value, int) else _escape(os.fspath(value))}"
        for name, value in pairs
        if value is not None
    ]
    return "?" + "&".join(parts) if parts else ""


def bytes_fields(name: str, data: bytes) -> Json:
    if not data:
        return {}
    return {name: base64.b64encode(data).decode(), f"{name}_encoding": "base64"}


def bytes_of(fields: Json, name: str) -> bytes:
    text: str = fields.get(name) or ""
    return base64.b64decode(text) if fields.get(f"{name}_encoding") == "base64" else text.encode()


@functools.cache
def _layout(kind: type[DataclassInstance]) -> list[tuple[str, bool]]:
    """Each field's name, and whether it holds a float."""
    return [(f.name, f.type in ("float", "float | None")) for f in dataclasses.fields(kind)]


def record(kind: type[_Record], fields: Json) -> _Record:
    """Ignores fields that a newer server adds. JSON does not tell 1.0 from 1."""
    values = ((fields.get(name), is_float) for name, is_float in _layout(kind))
    return kind(*[float(v) if is_float and type(v) is int else v for v, is_float in values])


def image(fields: Json) -> Image:
    return record(Image, {**fields, "layers": [record(Layer, one) for one in fields["layers"]]})


def result(fields: Json) -> Result:
    return Result(*result_values(fields))


def run(fields: Json) -> RunResult:
    return RunResult(*result_values(fields, fields["peak_memory"]))


def result_values(fields: Json, *more: object) -> tuple[Any, ...]:
    return (
        fields["outcome"],
        fields.get("exit_code"),
        fields.get("signal"),
        bytes_of(fields, "stdout"),
        bytes_of(fields, "stderr"),
        fields["stdout_total"],
        fields["stderr_total"],
        fields["truncated"],
        float(fields["duration"]),
        float(fields["cpu_time"]),
        float(fields["stalled"]),
        float(fields.get("paused", 0)),
        fields.get("shell_exited", False),
        *more,
    )
