"""`python -m dsec.adapters.mini_swebench` is `mini-extra swebench` on dsec, with the same options.

That runner gives an instance's image only to its own environments, and saves an empty patch after
any error, which SWE-bench then counts as a failure.
"""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from minisweagent.run.benchmarks import swebench

from ._faults import SandboxFaultError
from .mini_swe_agent import DsecEnvironment

_start_environment = swebench.get_sb_environment
_run_instance = swebench.process_instance
_current = threading.local()


class _Progress:
    """Notes how one instance ended, on the way to the runner's display."""

    def __init__(self, display: Any) -> None:
        self._display = display
        self.status: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._display, name)

    def on_instance_end(self, instance_id: str, exit_status: str | None) -> None:
        self.status = exit_status
        self._display.on_instance_end(instance_id, exit_status)


def _environment(config: dict[str, Any], instance: dict[str, Any]) -> Any:
    ours = {
        **config.get("environment", {}),
        "environment_class": f"{DsecEnvironment.__module__}.{DsecEnvironment.__name__}",
        "image": swebench.get_swebench_docker_image_name(instance),
    }
    _current.environment = _start_environment({**config, "environment": ours}, instance)
    return _current.environment


def _instance(instance: dict[str, Any], output: Path, config: dict[str, Any], display: Any) -> None:
    progress = _Progress(display)
    _current.environment = None
    try:
        _run_instance(instance, output, config, progress)
    finally:
        if _current.environment is None or progress.status == SandboxFaultError.__name__:
            # The next run then takes it up again.
            swebench.remove_from_preds_file(output / "preds.json", instance["instance_id"])
        if _current.environment is not None:
            _current.environment.cleanup()


if __name__ == "__main__":
    swebench.get_sb_environment = _environment
    swebench.process_instance = _instance
    swebench.app()
