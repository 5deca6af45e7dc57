"""A Harbor environment that is one dsec sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from harbor.environments import definition
from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from harbor.models.trial.config import ResourceMode
from pydantic import Field

from .._client import AsyncClient
from .._sandbox import AsyncSandbox
from ..errors import BuildFailedError, Error
from ..results import Image
from . import _images
from ._commands import CANNOT_RUN, run_until_cancelled, status_of
from ._faults import FaultLatch, SandboxFaultError, is_refusal


class RuntimeRequestError(SandboxFaultError):
    """A fault, under a name that Harbor retries and never scores.

    Harbor goes by the name of the class, and scores a trial whose error it does not know.
    """


class DsecOptions(EnvironmentOptions):
    """What `--ek NAME=VALUE` takes."""

    backend: str | None = Field(None, description="container, microvm or vm")
    layers: list[str] = Field([], description="Images to stack on the task's")
    job: str = Field("harbor", description="The sandboxes' job")
    public_network: list[str] = Field(["*"], description="The rules of builds and public tasks")
    pull: bool = Field(True, description="Whether to pull images that the server lacks")
    retry_for: float | None = Field(None, description="Seconds to wait for an absent server")


# A separate verifier has an environment of its own, and must not grade after the agent's failed.
# Those of one attempt share their `trial_paths` object.
_latches: weakref.WeakValueDictionary[int, FaultLatch] = weakref.WeakValueDictionary()


class DsecEnvironment(BaseEnvironment):
    """The server comes from DSEC_URL and DSEC_API_KEY."""

    options_model = DsecOptions
    options: DsecOptions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._host_mounts:
            raise ValueError("dsec does not support mounts: use an image, or --ek layers=[...]")
        self._client = AsyncClient(retry_for=self.options.retry_for)
        self._latch = _latches.setdefault(id(self.trial_paths), FaultLatch(RuntimeRequestError))
        self._box: AsyncSandbox | None = None
        self.service: list[str] | None = None

    @staticmethod
    def type() -> str:
        return "dsec"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    def _validate_definition(self) -> None:
        if (self.environment_dir / definition.COMPOSE_FILE_NAME).exists():
            raise ValueError(f"dsec does not support Docker Compose: {self.environment_dir}")
        definition.require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    def rules(self, policy: NetworkPolicy) -> list[str]:
        """A policy as dsec's network rules."""
        if policy.network_mode == NetworkMode.PUBLIC:
            return self.options.public_network
        return list(policy.allowed_hosts) if policy.network_mode == NetworkMode.ALLOWLIST else []

    @contextlib.asynccontextmanager
    async def sandbox(self) -> AsyncIterator[AsyncSandbox]:
        """The sandbox, for a block in which a fault voids the trial."""
        if self._box is None:
            raise RuntimeError("the environment is not running")
        async with self._latch.around(self._box):
            yield self._box

    async def start(self, force_build: bool) -> None:
        self._latch.check()
        try:
            self._box = await self._create(await self._image(force_build))
        except BuildFailedError as error:
            raise SandboxBuildFailedError(str(error)) from error
        except Error as error:
            if error.fault == "caller" and not error.retryable:
                raise
            self._latch.trip(error)
        made = await self.ensure_dirs(self._mount_targets(writable_only=True))
        if made and made.return_code != 0:
            raise RuntimeError(f"cannot make Harbor's folders in the sandbox: {made.stderr}")
        await self._upload_environment_dir_after_start()

    async def _image(self, force_build: bool) -> Image:
        reference = self.task_env_config.docker_image
        if reference and definition.should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=reference, force_build=force_build
        ):
            return await _images.find(self._client, reference, pull=self.options.pull)
        # Harbor's id covers neither links nor modes, so it cannot tell all tasks apart.
        name = _images.built_name("harbor", self.environment_id, self.environment_name)
        return await _images.build(
            self._client,
            self.environment_dir,
            name,
            pull=self.options.pull,
            no_cache=force_build,
            network=self.options.public_network,
        )

    async def _create(self, image: Image) -> AsyncSandbox:
        self.service = _images.service_of(image)
        return await self._client.create(
            image.name,
            backend=self.options.backend,
            layers=self.options.layers,
            job=self.options.job,
            labels={"harbor.session": self.session_id},
            cpus=self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT),
            memory_mb=self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT),
            disk_mb=self._effective_storage_mb,
            network=self.rules(self.network_policy),
            env=self._startup_env(),
            cwd=self.task_env_config.workdir,
            start=self.service,
        )

    async def stop(self, delete: bool) -> None:
        box, self._box = self._box, None
        try:
            if box and delete:
                await box.stop()
            elif box:
                await box.pause()
                self.logger.info(f"dsec sandbox {box.id} is kept, paused")
        except Error as error:
            # The verdict stands, and the server stops an idle sandbox by itself.
            self.logger.warning(f"dsec: {error}")
        finally:
            await self._client.close()

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        async with self.sandbox() as box:
            await box.set_network(self.rules(network_policy))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        try:
            async with self.sandbox() as box:
                result = await run_until_cancelled(
                    box,
                    command,
                    timeout=timeout_sec or None,
                    cwd=cwd,
                    env=self._merge_env(env),
                    user=None if user is None else str(user),
                )
        except Error as error:
            if not is_refusal(error):
                raise
            return ExecResult(stdout="", stderr=error.message + "\n", return_code=CANNOT_RUN)
        if report := self._output_callback():
            if result.stdout:
                await report(result.stdout, "stdout")
            if result.stderr:
                await report(result.stderr, "stderr")
        if result.outcome == "timeout":
            # Harbor's agents know the words of its Docker environment.
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=result.stdout, stderr=result.stderr, return_code=status_of(result))

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        async with self.sandbox() as box:
            await box.upload(source_path, target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self.upload_file(source_dir, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await asyncio.to_thread(Path(target_path).parent.mkdir, parents=True, exist_ok=True)
        try:
            async with self.sandbox() as box:
                await box.download(source_path, target_path)
        finally:
            # The agent may have put a folder in a file's place.
            await asyncio.to_thread(_drop_links_out_of, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self.download_file(source_dir, target_dir)


def _drop_links_out_of(top: Path | str) -> None:
    """Harbor opens what it downloads, and would follow an agent's link to a file of the host."""
    root = Path(top).resolve()
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            # Without "..", where a link leads does not depend on what is downloaded later.
            if path.is_symlink() and (
                path.readlink().is_absolute() or ".." in path.readlink().parts
            ):
                path.unlink()
