"""The files in a worker sandbox, through which it and its trainer talk."""

from __future__ import annotations

from urllib.parse import quote, unquote

from .errors import InvalidArgumentError

ROOT = "/tmp/dsec-worker"  # Any user may make it.
LIBRARY = f"{ROOT}/library"  # Holds this package.
CODE = f"{ROOT}/code"
STARTED = f"{ROOT}/started"  # Exists once a runner has loaded the code.
TASKS = f"{ROOT}/tasks"  # {"seed": ..., "task": ...} for each rollout.
STEPS = f"{ROOT}/steps"  # A folder for each rollout that is under way, named by its seed.
RESULTS = f"{ROOT}/results"  # A Trajectory's fields for each rollout that has ended.

READY = "dsec worker: ready\n"  # What a runner prints when it takes tasks.
WORKER_LABEL = "dsec.worker"
ROLLOUT_LABEL = "dsec.rollout"
DAY = 86400.0  # How long a worker and its sandboxes wait for a trainer, by default.

_SUFFIX = ".json"


def file_name(rollout: str) -> str:
    if not isinstance(rollout, str) or not rollout.isprintable():
        raise InvalidArgumentError(f"a rollout's name must be printable text, not {rollout!r}")
    if not 0 < len(escaped := quote(rollout, safe="")) <= 200:
        raise InvalidArgumentError(
            f"a rollout's name must have 1 to 200 characters once escaped for a URL: {rollout!r}"
        )
    return escaped + _SUFFIX


def rollout_name(file: str) -> str | None:
    """None for a file that is still being written."""
    return unquote(file.removesuffix(_SUFFIX)) if file.endswith(_SUFFIX) else None
