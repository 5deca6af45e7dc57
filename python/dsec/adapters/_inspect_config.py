"""What Inspect's `sandbox=("dsec", CONFIG)` takes, and how Docker's files map to that."""

from __future__ import annotations

import math
import os
import re
import shlex
from pathlib import Path
from typing import Any

from inspect_ai.util import ComposeConfig, is_compose_yaml, is_dockerfile, parse_compose_yaml
from pydantic import BaseModel, ConfigDict

_SERVICE_KEYS = {
    *("build", "command", "cpus", "environment", "image", "init", "mem_limit", "network_mode"),
    *("stop_grace_period", "user", "working_dir"),
}


class DsecConfig(BaseModel):
    """A limit that is left out takes the server's default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: str = "base"
    dockerfile: str | None = None  # Built in place of `image`.
    context: str | None = None  # By default the Dockerfile's folder.
    build_network: tuple[str, ...] = ("*",)
    pull: bool = True
    backend: str | None = None
    layers: tuple[str, ...] = ()
    cpus: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    network: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    user: str | None = None
    command: tuple[str, ...] = ()  # Runs in the background, after the image's entrypoint.
    job: str = "inspect"
    retry_for: float | None = None

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"env"}))


def resolve(config: BaseModel | str | None) -> DsecConfig:
    if config is None:
        return DsecConfig()
    if isinstance(config, DsecConfig):
        return config
    if isinstance(config, ComposeConfig):
        return _from_compose(config, Path.cwd())
    if not isinstance(config, str):
        raise ValueError(f"dsec takes a DsecConfig, not a {type(config).__name__}")
    if is_compose_yaml(config) or config.endswith((".yaml", ".yml")):
        return _from_compose(parse_compose_yaml(config), Path(config).parent)
    return DsecConfig(dockerfile=config) if is_dockerfile(config) else DsecConfig(image=config)


def _unsupported(what: str) -> ValueError:
    return ValueError(f"dsec does not support {what} in a compose file")


def _refuse_others(fields: dict[str, Any], known: set[str]) -> None:
    for key in fields:
        if key not in known and not key.startswith("x-"):
            raise _unsupported(repr(key))


def _from_compose(compose: ComposeConfig, folder: Path) -> DsecConfig:
    whole = compose.model_dump(exclude_none=True, by_alias=True)
    _refuse_others(whole, {"services"})
    if len(whole["services"]) != 1:
        raise _unsupported(f"{len(whole['services'])} services")
    [service] = whole["services"].values()
    _refuse_others(service, _SERVICE_KEYS)
    if "$" in repr(service):
        raise _unsupported("variables ($)")
    mode = service.get("network_mode", "bridge")
    if mode not in ("none", "bridge"):
        raise _unsupported(f"network_mode {mode!r}")
    command = service.get("command", ())
    return DsecConfig(
        **_source(service, folder),
        cpus=service.get("cpus"),
        memory_mb=_megabytes(service["mem_limit"]) if "mem_limit" in service else None,
        network=() if mode == "none" else ("*",),
        env=_environment(service.get("environment", {})),
        cwd=service.get("working_dir"),
        user=service.get("user"),
        command=tuple(shlex.split(command) if isinstance(command, str) else command),
    )


def _source(service: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "build" not in service:
        if "image" not in service:
            raise _unsupported("a service with neither image nor build")
        return {"image": service["image"], "pull": not service.get("x-local")}
    build = service["build"]
    build = {"context": build} if isinstance(build, str) else build
    _refuse_others(build, {"context", "dockerfile"})
    context = folder / build.get("context", ".")
    dockerfile = context / build.get("dockerfile", "Dockerfile")
    return {"context": str(context), "dockerfile": str(dockerfile)}


def _megabytes(size: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)i?b?", str(size).lower())
    if not found:
        raise _unsupported(f"mem_limit {size!r}")
    return math.ceil(float(found[1]) * {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}[found[2]])


def _environment(given: list[str] | dict[str, str | None]) -> dict[str, str]:
    """A name without a value takes this process's, as in Compose."""
    if isinstance(given, list):
        parts = (entry.partition("=") for entry in given)
        given = {name: value if equals else None for name, equals, value in parts}
    values = {name: os.getenv(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value is not None}
