"""Creates many sandboxes with few requests: all of them, or none."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from . import _wire, errors
from ._api import Api, Events, Outage, was_being_served
from ._transport import BrokenConnectionError
from ._wire import Json
from .errors import Error, UnavailableError

_MOST = 32768  # In one request.


def _pieces(indexes: Sequence[int]) -> list[Sequence[int]]:
    return [indexes[start : start + _MOST] for start in range(0, len(indexes), _MOST)]


def _request(spec: Json, indexes: Sequence[int]) -> bytes:
    """`indexes` ascend."""
    if indexes[-1] - indexes[0] + 1 == len(indexes):
        return _wire.encode({**spec, "first": indexes[0], "count": len(indexes)})
    return _wire.encode({**spec, "indexes": indexes})


def _is_in_doubt(failure: BaseException) -> bool:
    """Whether something may have been made in spite of it."""
    if isinstance(failure, BrokenConnectionError):
        return failure.connected
    return not isinstance(failure, errors.CallerError)


class Batch:
    """Index i is the create whose op_id is the spec's with "-i", so any of them can be resent."""

    def __init__(self, api: Api, spec: Json) -> None:
        self._api = api
        self._spec = spec
        self._made: dict[int, Json] = {}
        # Not simply all indexes: one that met a conflict belongs to an earlier call.
        self._in_doubt: set[int] = set()

    async def create(self, count: int) -> list[Json]:
        try:
            for piece in _pieces(range(count)):
                await self._make(piece)
        except BaseException:
            with contextlib.suppress(Error):  # The first failure is the one to report.
                for piece in _pieces(sorted(self._in_doubt | self._made.keys())):
                    await self._undo(piece)
            raise
        return [self._made[index] for index in range(count)]

    async def _make(self, missing: Sequence[int]) -> None:
        outage = None
        while missing:
            made_before, started = len(self._made), time.monotonic()
            failure: Exception | None = None
            try:
                await self._attempt(missing)
            except (BrokenConnectionError, Error) as error:
                failure = error
            missing = [index for index in missing if index not in self._made]
            if missing:
                failure = failure or UnavailableError("the batch ended before it was complete")
                served = was_being_served(failure, time.monotonic() - started)
                if not outage or served or len(self._made) > made_before:
                    outage = Outage(self._api)
                await outage.pause_or_raise(failure)

    async def _attempt(self, indexes: Sequence[int]) -> None:
        """Raises the gravest of the errors that it met."""
        body = _request(self._spec, indexes)
        unanswered = set(indexes)
        gravest: Error | None = None
        response = None
        try:
            response = await self._api.open("POST", "/v1/sandboxes/batch", body)
            events = Events(response)
            while (event := await events.next())["type"] != "result":
                if event["type"] != "sandbox":
                    continue
                if "sandbox" in event:
                    self._made[event["index"]] = event["sandbox"]
                else:
                    error = errors.from_wire(event["error"])
                    if _is_in_doubt(error):
                        self._in_doubt.add(event["index"])
                    if not gravest or (gravest.retryable and not error.retryable):
                        gravest = error
                unanswered.discard(event["index"])
        except BaseException as failure:
            if response or _is_in_doubt(failure):
                self._in_doubt |= unanswered
            if not (isinstance(failure, Exception) and gravest and not gravest.retryable):
                raise
        finally:
            if response:
                response.close()
        if gravest:
            raise gravest

    async def _undo(self, indexes: Sequence[int]) -> None:
        outage = None
        while failed := await self._attempt_undo(indexes):
            if not outage or len(failed) < len(indexes):
                outage = Outage(self._api)
            indexes = sorted(failed)
            await outage.pause_or_raise(failed[indexes[0]])

    async def _attempt_undo(self, indexes: Sequence[int]) -> dict[int, Error]:
        """Returns the errors that another attempt may mend."""
        failed = {}

        def note(event: Json) -> None:
            if "error" in event and (error := errors.from_wire(event["error"])).retryable:
                failed[event["index"]] = error

        body = _request({**self._spec, "undo": True}, indexes)
        await self._api.follow("POST", "/v1/sandboxes/batch", body, note)
        return failed
