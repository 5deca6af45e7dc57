"""What an agent loop works with, inside a worker."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _op_ids, _wire
from ._blocking_api import Client, Sandbox
from ._body import replacing
from ._worker_files import DAY, ROLLOUT_LABEL
from .errors import InvalidArgumentError

T = TypeVar("T")


class Rollout:
    """One task, as the agent loop gets it. `client` holds the key that is limited to the job.

    If its process dies, the loop is called again from its start. Its commands, file changes and
    model calls then return what they did the first time, so it must make the same calls in the
    same order, from the thread that it was called in.
    """

    def __init__(
        self, name: str, task: Any, client: Client, steps: str, labels: dict[str, str]
    ) -> None:
        self.name = name
        self.task = task
        self.client = client
        self._steps = steps
        self._labels = {**labels, ROLLOUT_LABEL: name}

    def __repr__(self) -> str:
        return f"<dsec rollout {self.name}>"

    def create(self, image: str, **options: Any) -> Sandbox:
        """`Client.create`, of a sandbox that may be idle for a day and ends with the rollout."""
        options["labels"] = {**(options.get("labels") or {}), **self._labels}
        return self.client.create(image, **{"stop_after": DAY, **options})

    def once(self, step: Callable[[], T]) -> T:
        """Returns `step()`, as JSON gives it back. Once it has returned, it is never called again.

        This is for whatever may differ the next time: a file's content, a clock, a random number.
        """
        step_id = _op_ids.next_derived()
        if step_id is None:
            raise InvalidArgumentError("once and chat work only in the agent loop's own thread")
        path = os.path.join(self._steps, step_id)
        if not os.path.exists(path):
            # Its calls have a series of their own, so that later ids do not depend on its running.
            with _op_ids.derived_from(step_id):
                value = _wire.encode_value(step(), "what a step returns")
            with replacing(path, 0o600) as file:
                file.write(value)
        with open(path, "rb") as saved:
            return cast(T, json.load(saved))

    def chat(
        self,
        base_url: str,
        *,
        api_key: str | None = None,
        timeout: float = 600,
        retry_for: float = DAY,
        **request: Any,
    ) -> dict[str, Any]:
        """Posts `request` to an OpenAI-style `base_url`, once, and returns the whole reply.

        While the server is away, busy or silent for `timeout` seconds, it asks again for up to
        `retry_for` seconds.
        """
        from . import _model  # Slow to load.

        return self.once(lambda: _model.chat(base_url, request, api_key, timeout, retry_for))
