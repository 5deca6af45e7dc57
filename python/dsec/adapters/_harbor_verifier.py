"""A Harbor verifier that grades with `verify`, in a fresh sandbox."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import shlex
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

import tomllib
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition
from harbor.models.verifier.result import VerifierResult
from harbor.utils.env import resolve_env_vars
from harbor.utils.file_staging import selected_directory
from harbor.verifier.verifier import Verifier

from ..results import VerifyResult
from ._harbor_environment import DsecEnvironment

_KEYS = {
    *("command", "cwd", "hooks", "layers", "mode", "must_pass", "ports", "protect"),
    *("ready", "ready_timeout", "start", "take", "visible"),
}
# Harbor keeps the time, with multipliers that it does not pass on. Its stop ends the grader.
_NO_LIMIT = 24 * 3600


class DsecVerifier(Verifier):
    """The task's [verifier.dsec] chooses the strength, as for `dsec eval`."""

    async def verify(self) -> VerifierResult:
        environment = self.environment
        if not isinstance(environment, DsecEnvironment):
            raise ValueError("DsecVerifier needs --env dsec.adapters.harbor:DsecEnvironment")
        chosen = self._chosen()
        step = next((s for s in self.task.config.steps or [] if s.name == self.step_name), None)
        separate = resolve_verifier_environment_definition(self.task.config, self.task.paths, step)
        if separate is not None:
            if chosen:
                raise ValueError("[verifier.dsec] cannot go with a separate verifier environment")
            # Harbor has made a fresh sandbox already, and put the artifacts in it.
            self._skip_tests_upload = separate.bundled_tests
            return await super().verify()

        with tempfile.TemporaryDirectory(prefix="dsec-tests-") as tests:
            script = await asyncio.to_thread(self._gather_tests, Path(tests))
            options = {"command": shlex.quote(script), **self._defaults(environment), **chosen}
            async with environment.sandbox() as box:
                verdict = await box.verify(tests, **options)
        await asyncio.to_thread(self._save, verdict)
        if verdict.status != "graded":
            # An agent can cause this, and Harbor would leave an error out of the mean.
            self.logger.warning(f"dsec: the verdict is {verdict.status}: {verdict.detail}")
            return VerifierResult(rewards={"reward": 0.0})
        return VerifierResult(rewards=dict(verdict.rewards))

    def _chosen(self) -> dict[str, Any]:
        """Harbor's own reading of task.toml drops the table."""
        path = self.task.paths.config_path
        table = tomllib.loads(path.read_text("utf-8-sig")).get("verifier", {}).get("dsec", {})
        if not isinstance(table, dict):
            raise ValueError(f"{path}: verifier.dsec must be a table")
        if unknown := sorted(table.keys() - _KEYS):
            raise ValueError(f"{path}: [verifier.dsec] has no key {unknown[0]!r}")
        return {key: value for key, value in table.items() if key != "visible"}

    def _defaults(self, environment: DsecEnvironment) -> dict[str, Any]:
        env = {**self.task.config.verifier.env, **(self.verifier_env or {}), **self.override_env}
        user = environment.default_user
        return {
            "timeout": _NO_LIMIT,
            "env": resolve_env_vars(env),
            "user": None if user is None else str(user),
            "network": environment.rules(environment.network_policy),
            "start": environment.service,
        }

    def _gather_tests(self, folder: Path) -> str:
        """Merges the task's tests and the step's, and returns the script's path in the grader."""
        sources, top, script = self._resolve_tests()
        self.task.file_filter.require_included(script)
        for source in sources:
            with selected_directory(self.task.file_filter.select(source)) as selected:
                shutil.copytree(selected, folder, symlinks=True, dirs_exist_ok=True)
        name = script.relative_to(top)
        folder.chmod(0o755)
        if not (folder / name).is_symlink():
            (folder / name).chmod(0o755)
        return str(PurePosixPath("/tests", name))

    def _save(self, verdict: VerifyResult) -> None:
        ran = verdict.result
        self.trial_paths.test_stdout_path.write_bytes(
            ran.stdout_bytes + ran.stderr_bytes if ran else b""
        )
        record = {
            "status": verdict.status,
            "rewards": verdict.rewards,
            "detail": verdict.detail,
            "findings": [dataclasses.asdict(finding) for finding in verdict.findings],
        }
        (self.trial_paths.verifier_dir / "verdict.json").write_text(json.dumps(record, indent=2))
