"""Tells what an agent can cause, and may be shown, from what voids its rollout."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from .. import errors
from .._sandbox import AsyncSandbox

# Anything else is a fault, also a revoked key, a full quota or a sandbox that somebody stopped.
_REFUSALS = (
    errors.WorkloadError,
    errors.AlreadyExistsError,
    errors.InvalidArgumentError,
    errors.LimitExceededError,
    errors.NoShellError,
    errors.NotFoundError,
    errors.PermissionDeniedError,
)


class SandboxFaultError(RuntimeError):
    """The sandbox failed through no act of the agent's. The `dsec.Error` is its `__cause__`."""


def is_refusal(error: errors.Error) -> bool:
    """Whether a sound sandbox can answer a request so."""
    return isinstance(error, _REFUSALS)


class FaultLatch:
    """Raises a rollout's first fault again at every later step.

    Agents and frameworks catch exceptions and carry on, and would then score what is left.
    """

    def __init__(self, raises: type[SandboxFaultError] = SandboxFaultError) -> None:
        self._raises = raises
        self._fault: errors.Error | None = None

    def check(self) -> None:
        if self._fault is not None:
            raise self._raises(f"dsec: {self._fault}") from self._fault

    def trip(self, fault: errors.Error) -> None:
        """Always raises."""
        self._fault = self._fault or fault
        self.check()

    @contextlib.asynccontextmanager
    async def around(self, box: AsyncSandbox) -> AsyncIterator[None]:
        """Lets refusals and local errors through, and turns the rest into the fault."""
        self.check()
        try:
            try:
                yield
            except errors.NotFoundError:
                await self._require(box)
                raise
        except errors.Error as error:
            if is_refusal(error) or isinstance(error, errors.LocalFileError):
                raise
            self.trip(error)

    async def _require(self, box: AsyncSandbox) -> None:
        """A sandbox that the server has forgotten has the same code as a missing file."""
        try:
            await box.info()
        except errors.Error as error:
            self.trip(error)
