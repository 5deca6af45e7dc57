"""Grading a sandbox, and looking for what would give its answers away."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from . import _attachments, _wire
from ._api import Api
from ._attachments import Answers, Tests
from ._op_ids import new_op_id
from ._wire import CommandLine, Path
from .results import Finding, VerifyResult


class Grading:
    _api: Api
    _url: str

    async def verify(
        self,
        tests: Tests | None = None,
        command: CommandLine = "bash /tests/test.sh",
        *,
        mode: Literal["paths", "files", "black_box"] | None = None,
        take: Sequence[Path] | None = None,
        must_pass: Sequence[str] | None = None,
        protect: Sequence[Path] | None = None,
        layers: Sequence[str] | None = None,
        hooks: Sequence[str] | None = None,
        timeout: float | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        network: Sequence[str] | None = None,
        start: CommandLine | bool | None = None,
        ready: CommandLine | None = None,
        ready_timeout: float | None = None,
        ports: Sequence[int] | None = None,
        op_id: str | None = None,
    ) -> VerifyResult:
        """Grades the sandbox's files in a fresh sandbox, and leaves this one as it was.

        `tests` becomes /tests: a local folder, one file, or contents by name. `command` writes
        reward.txt or reward.json in /logs/verifier, or with `must_pass` junit.xml. `mode` defaults
        to "paths" with `take`, else "files". A platform fault raises, and is never a verdict. A
        second call with the same `op_id` returns the first one's verdict.
        """
        fields = {
            "op_id": new_op_id() if op_id is None else op_id,
            "command": command,
            "mode": mode,
            "take": take,
            "must_pass": must_pass,
            "protect": protect,
            "layers": layers,
            "hooks": hooks,
            "timeout": timeout,
            "cwd": cwd,
            "env": env,
            "user": user,
            "network": network,
            "start": None if start is False else start,
            "ready": ready,
            "ready_timeout": ready_timeout,
            "ports": ports,
        }
        body = _attachments.with_tests(fields, tests)
        verdict = (await self._api.follow("POST", self._url + "/verify", body))["verdict"]
        parts = {
            "rewards": {name: float(value) for name, value in verdict["rewards"].items()},
            "result": verdict["result"] and _wire.result(verdict["result"]),
            "findings": [_wire.record(Finding, one) for one in verdict["findings"]],
        }
        return _wire.record(VerifyResult, {**verdict, **parts})

    async def leaks(self, answers: Answers | None = None) -> list[Finding]:
        """Reports what in the sandbox's files would give an answer away, and changes nothing.

        `answers` are local files and folders, or contents by name, whose copies are looked for too.
        They never enter the sandbox.
        """
        body = _attachments.with_answers({}, answers)
        last = await self._api.follow("POST", self._url + "/leaks", body)
        return [_wire.record(Finding, one) for one in last["findings"]]
