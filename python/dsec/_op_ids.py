"""Where an operation's id comes from when the caller gives none."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator
from contextvars import ContextVar

_series: ContextVar[Iterator[str] | None] = ContextVar("dsec op ids", default=None)


@contextlib.contextmanager
def derived_from(seed: str) -> Iterator[None]:
    """Within it, the same calls in the same order get the same ids."""
    stem = hashlib.sha256(seed.encode()).hexdigest()[:24]
    token = _series.set(map(f"{stem}-{{}}".format, itertools.count()))
    try:
        yield
    finally:
        _series.reset(token)


def next_derived() -> str | None:
    """None outside `derived_from`."""
    series = _series.get()
    return next(series) if series else None


def new_op_id() -> str:
    # Not `random`: trainers seed it, and two workers would then share ids.
    return next_derived() or os.urandom(16).hex()
