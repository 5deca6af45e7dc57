"""dsec as a sandbox provider of Inspect, which finds it by an entry point: `--sandbox dsec`."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import shlex
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, ClassVar

from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from .. import errors
from .._client import AsyncClient
from .._sandbox import AsyncSandbox
from ..results import Result
from . import _images
from ._commands import CANNOT_RUN, status_of
from ._faults import FaultLatch, is_refusal
from ._inspect_config import DsecConfig, resolve

__all__ = ["DsecConfig", "DsecSandboxEnvironment"]

_Config = BaseModel | str | None
_TASK_LABEL = "inspect.task"
_log = logging.getLogger(__name__)


def _image_name(config: DsecConfig) -> str:
    if config.dockerfile is None:
        return _images.local_name(config.image)
    return _images.built_name("inspect", socket.gethostname(), *_build_paths(config))


def _build_paths(config: DsecConfig) -> tuple[Path, Path]:
    dockerfile = Path(config.dockerfile or "").absolute()
    return Path(config.context or dockerfile.parent).absolute(), dockerfile


@sandboxenv(name="dsec")
class DsecSandboxEnvironment(SandboxEnvironment):
    """One sandbox for each sample, on the server of DSEC_URL and DSEC_API_KEY.

    A fault is a `SandboxFaultError`, which fails the sample. Inspect's own
    `SandboxUnavailableError` would be shown to the model, and the sample scored.
    """

    _live: ClassVar[set[DsecSandboxEnvironment]] = set()

    def __init__(self, client: AsyncClient, box: AsyncSandbox, user: str | None) -> None:
        super().__init__()
        self.box = box
        self._client = client
        self._user = user
        self._latch = FaultLatch()

    @classmethod
    def config_files(cls) -> list[str]:
        compose = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]
        return [*compose, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return ComposeConfig(**config) if "services" in config else DsecConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: _Config) -> None:
        wanted = resolve(config)
        async with AsyncClient(retry_for=wanted.retry_for) as client:
            if wanted.dockerfile is None:
                await _images.find(client, wanted.image, pull=wanted.pull)
                return
            context, dockerfile = _build_paths(wanted)
            await _images.build(
                client,
                context,
                _image_name(wanted),
                pull=wanted.pull,
                dockerfile=dockerfile,
                network=wanted.build_network,
            )

    @classmethod
    async def sample_init(
        cls, task_name: str, config: _Config, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        wanted = resolve(config)
        same = {"backend", "layers", "cpus", "memory_mb", "disk_mb", "network", "env", "cwd", "job"}
        async with contextlib.AsyncExitStack() as on_failure:
            client = await on_failure.enter_async_context(AsyncClient(retry_for=wanted.retry_for))
            image = await client.images.inspect(_image_name(wanted))
            box = await client.create(
                image.name,
                user=wanted.user,
                labels={_TASK_LABEL: task_name},
                start=_images.service_of(image, wanted.command),
                **wanted.model_dump(include=same),
            )
            on_failure.pop_all()
        environment = cls(client, box, wanted.user or image.user or None)
        cls._live.add(environment)
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: _Config,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            ours = environment.as_type(cls)
            await ours._release(stop=True)
            if not interrupted:
                # A tool or solver may have caught the fault. This at least marks the sample.
                ours._latch.check()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: _Config, cleanup: bool) -> None:
        for environment in list(cls._live):
            await environment._release(stop=cleanup)
            if not cleanup:
                print(f"Kept a sandbox: inspect sandbox cleanup dsec {environment.box.id}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            if id is not None:
                await (await client.get(id)).stop()
                return
            for box in await client.list():
                if _TASK_LABEL in (await box.info()).labels:
                    await box.stop()

    async def _release(self, *, stop: bool) -> None:
        try:
            if stop:
                await self.box.stop()
        except errors.Error as error:
            # The score stands, and the server stops an idle sandbox by itself.
            _log.warning("dsec: %s", error)
        await self._client.close()
        self._live.discard(self)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        words = ["dsec", "shell", *(["--user", user] if user else []), self.box.id]
        return SandboxConnection(type="dsec", command=shlex.join(words), container=self.box.id)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            async with self._latch.around(self.box):
                result = await self._exec(
                    cmd, timeout=timeout or None, stdin=input, cwd=cwd, env=env, user=user
                )
        except errors.Error as error:
            if not is_refusal(error):
                raise
            return ExecResult(False, CANNOT_RUN, "", error.message + "\n")
        if result.outcome == "timeout":
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, result.stdout + result.stderr, reason="command")
        if result.truncated:
            kept = max(len(result.stdout_bytes), len(result.stderr_bytes))
            raise OutputLimitExceededError(f"{kept} bytes", result.stdout + result.stderr)
        if result.exit_code == CANNOT_RUN and result.stderr == f"{cmd[0]}: Permission denied\n":
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        return ExecResult(result.exit_code == 0, status_of(result), result.stdout, result.stderr)

    async def _exec(self, cmd: list[str], **options: Any) -> Result:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            return await self.box.exec(cmd, max_output=limit, **options)
        except errors.LimitExceededError as error:
            if not error.message.startswith("max_output"):
                raise
        return await self.box.exec(cmd, **options)  # With the server's limit, which is lower.

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        async with self._on_file(file):
            await self.box.write(file, contents, user=user or self._user)

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> Any:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with self._on_file(file):
            try:
                content = await self.box.read(file, max_bytes=limit, user=user or self._user)
            except errors.LimitExceededError as error:
                words = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
                raise OutputLimitExceededError(words, None) from error
        return content.decode() if text else content

    @contextlib.asynccontextmanager
    async def _on_file(self, file: str) -> AsyncIterator[None]:
        try:
            async with self._latch.around(self.box):
                yield
        except errors.Error as error:
            if not is_refusal(error):
                raise
            raise _file_error(error, file) from error


def _file_error(error: errors.Error, file: str) -> Exception:
    """Inspect shows the model only these kinds, and would fail the sample for another."""
    message = error.message
    if isinstance(error, errors.NotFoundError):
        if message.startswith("the sandbox has no user"):
            return SandboxUserUnsupportedError(message)
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), file)
    if message.lower().endswith("is a directory"):
        return IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), file)
    return PermissionError(errno.EACCES, message, file)
