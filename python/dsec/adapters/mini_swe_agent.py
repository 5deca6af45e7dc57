"""dsec for mini-swe-agent: `environment_class: dsec.adapters.mini_swe_agent.DsecEnvironment`."""

from __future__ import annotations

import contextlib
import os
import platform
import threading
import weakref
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel, ConfigDict

from .._blocking_api import Client, Sandbox
from ..errors import Error, NotFoundError
from . import _images
from ._commands import CANNOT_RUN, status_of
from ._faults import FaultLatch, is_refusal

_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_pulling = threading.Lock()


class DsecEnvironmentConfig(BaseModel):
    """The first six are as for mini-swe-agent's Docker environment."""

    model_config = ConfigDict(extra="forbid")

    image: str = "base"
    cwd: str = ""  # By default the image's.
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: float = 30
    interpreter: list[str] = ["bash", "-lc"]
    pull: bool = True
    backend: str | None = None
    layers: list[str] = []
    cpus: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    network: list[str] = []
    user: str | None = None
    job: str = "mini-swe-agent"
    retry_for: float | None = None


class DsecEnvironment:
    """One sandbox, `box`, on the server of DSEC_URL and DSEC_API_KEY.

    It stops at `cleanup`, or when the environment is dropped. A fault raises `SandboxFaultError`.
    """

    def __init__(self, **settings: Any) -> None:
        self.config = DsecEnvironmentConfig(**settings)
        self._latch = FaultLatch()
        self._client = Client(retry_for=self.config.retry_for)
        try:
            self.box = self._create()
        except Error as error:
            self._client.close()
            if error.fault != "caller" or error.retryable:
                self._latch.trip(error)
            raise
        self._finalizer = weakref.finalize(self, _stop, self._client, self.box, os.getpid())

    def _create(self) -> Sandbox:
        config = self.config
        forwarded = set(config.forward_env) & (os.environ.keys() - config.env.keys())
        same = {
            "backend",
            "layers",
            "cpus",
            "memory_mb",
            "disk_mb",
            "network",
            "env",
            "user",
            "job",
        }
        return self._client.create(
            self._image(),
            cwd=config.cwd or None,
            secrets={name: os.environ[name] for name in forwarded},
            **config.model_dump(include=same),
        )

    def _image(self) -> str:
        name = _images.local_name(self.config.image)
        if self.config.pull and not self._has(name):
            with _pulling:
                if not self._has(name):
                    self._client.images.pull(self.config.image)
        return name

    def _has(self, name: str) -> bool:
        try:
            self._client.images.inspect(name)
        except NotFoundError:
            return False
        return True

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        """Raises `Submitted` for the command with which the agent finishes."""
        self._latch.check()
        timeout = timeout or self.config.timeout
        command = [*self.config.interpreter, action.get("command", "")]
        try:
            result = self.box.exec(command, timeout or None, cwd=cwd or None, merge_stderr=True)
        except Error as error:
            self._raise_if_fault(error)
            return _observation("", CANNOT_RUN, error.message)
        if result.outcome == "timeout":
            return _observation(result.stdout, -1, f"The command timed out after {timeout:g} s")
        first, _, rest = result.stdout.lstrip().partition("\n")
        if result.truncated:
            # Half a patch must not pass for a submission.
            lost = result.stdout_total - len(result.stdout_bytes)
            note = f"{lost} bytes are left out of the middle of the output"
            return _observation(result.stdout, status_of(result), note)
        if result.exit_code == 0 and first.strip() == _SUBMIT:
            extra = {"exit_status": "Submitted", "submission": rest}
            raise Submitted({"role": "exit", "content": rest, "extra": extra})
        note = "The command ran out of memory" if result.outcome == "oom" else ""
        return _observation(result.stdout, status_of(result), note)

    def _raise_if_fault(self, error: Error) -> None:
        if not is_refusal(error):
            self._latch.trip(error)
        try:
            self.box.info()  # A forgotten sandbox has the same code as a missing folder.
        except Error as fault:
            self._latch.trip(fault)

    def get_template_vars(self, **variables: Any) -> dict[str, Any]:
        # The prompts name the system, which is Linux wherever the agent's loop runs.
        system = {**platform.uname()._asdict(), "system": "Linux", "release": "", "version": ""}
        return {**self.config.model_dump(), **system, **variables}

    def serialize(self) -> dict[str, Any]:
        kind = f"{type(self).__module__}.{type(self).__name__}"
        config = {"environment": self.config.model_dump(mode="json"), "environment_type": kind}
        return {"info": {"config": config, "dsec_sandbox": self.box.id}}

    def cleanup(self) -> None:
        self._finalizer()


def _observation(output: str, status: int, note: str) -> dict[str, Any]:
    return {"output": output, "returncode": status, "exception_info": note}


def _stop(client: Client, box: Sandbox, owner: int) -> None:
    if os.getpid() == owner:
        with client, contextlib.suppress(Error):  # The server stops an idle sandbox by itself.
            box.stop()
