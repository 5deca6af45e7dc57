"""Reads an exported journal back."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from types import NoneType

from ._body import local_errors
from ._journal import JournalEntry, entry
from ._wire import Path
from .errors import InvalidArgumentError, UnsupportedError

FORMAT = 1
Shape = Mapping[str, tuple[type, ...]]

_ENTRY: Shape = {
    "seq": (int,),
    "op": (str,),
    "op_id": (str,),
    "started_at": (int, float),
    "ended_at": (int, float, NoneType),
    "status": (str,),
    "request": (dict,),
    "content": (dict, NoneType),
    "result": (dict, NoneType),
    "error": (dict, NoneType),
}
_CONTENT: Shape = {"size": (int,), "data": (str, NoneType), "secrets": (list,)}
_SPAN: Shape = {"name": (str,), "offset": (int,), "length": (int,)}


def check_shape(fields: object, shape: Shape, what: str) -> None:
    """Raises ValueError. A member that is absent counts as null."""
    if not isinstance(fields, dict):
        raise ValueError(f"{what} must be a JSON object")
    for name, types in shape.items():
        if type(value := fields.get(name)) not in types:
            problem = "is missing" if value is None else f"cannot be {value!r:.60}"
            raise ValueError(f'"{name}" of {what} {problem}')


def _parse(line: bytes, place: str) -> JournalEntry:
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise InvalidArgumentError(
            f"{place}: expected one journal entry a line, as JSON in UTF-8: {cause}"
        ) from None
    try:
        check_shape(fields, {"format": (int,)}, "an entry")
        if fields["format"] != FORMAT:
            raise UnsupportedError(
                f"{place}: the journal has format {fields['format']}, "
                f"and this client reads only {FORMAT}"
            )
        check_shape(fields, _ENTRY, "an entry")
        if (content := fields.get("content")) is not None:
            check_shape(content, _CONTENT, "its content")
            for span in content["secrets"]:
                check_shape(span, _SPAN, "a secret's place")
        return entry(fields)
    except ValueError as error:
        raise InvalidArgumentError(f"{place}: {error}") from None


def read_journal(path: Path) -> list[JournalEntry]:
    """The entries of a file that `export_journal` wrote."""
    with local_errors(), open(path, "rb") as file:
        return [
            _parse(line, f"{os.fspath(path)}:{number}")
            for number, line in enumerate(file, 1)
            if line.strip()
        ]
