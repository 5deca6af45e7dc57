"""Runs programs under a framework's own Python, which scripts/frameworks.sh makes."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

import dsec
from harness import BINARY, ROOT, eventually, scaled

PROGRAMS = Path(__file__).parent / "programs"
# What an agent runs to be found by `started`.
WAIT = "touch /tmp/started; sleep 300"

QUIET = {
    "DO_NOT_TRACK": "1",
    "HARBOR_TELEMETRY": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_CONFIGURED": "1",
    "MSWEA_SILENT_STARTUP": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
}


class Framework:
    """Its programs start in `folder`, which is also their home."""

    def __init__(self, name, folder, bytecode):
        self.bin = ROOT / "build/frameworks" / name / "bin"
        if not self.bin.exists():
            pytest.skip("there is no Python 3.12: install micromamba")
        self.folder = folder
        self.refused = folder / "refused-hosts"
        self.processes = []
        self.env = {
            **QUIET,
            "HOME": str(folder),
            "PATH": f"{self.bin}:{folder}/bin:{os.environ['PATH']}",
            "PYTHONPATH": f"{PROGRAMS}:{ROOT}/examples",
            # Outside the checkout, where root's files would be in its owner's way.
            "PYTHONPYCACHEPREFIX": str(bytecode),
            "REFUSED_HOSTS": str(self.refused),
        }
        (folder / "bin").mkdir()
        (folder / "bin/dsec").symlink_to(BINARY)

    def start(self, server, *command, **env):
        env = {**self.env, "DSEC_URL": server.url, "DSEC_API_KEY": server.api_key, **env}
        with (self.folder / "output").open("ab") as output:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.processes.append(process)
        return process

    def output(self):
        return (self.folder / "output").read_text(errors="replace")[-8000:]

    def finish(self, process):
        assert process.wait(scaled(500)) == 0, self.output()

    def run(self, server, *command, **env):
        self.finish(self.start(server, *command, **env))

    def start_program(self, server, name, **given):
        """The program gets `given` as JSON in its argument, and writes report.json."""
        return self.start(server, "python", PROGRAMS / name, json.dumps(given))

    def report(self, process):
        self.finish(process)
        return json.loads((self.folder / "report.json").read_text())

    def started(self, server, count=1):
        """Waits until that many agents are running `WAIT`."""

        def waiting():
            assert self.processes[-1].poll() is None, self.output()
            with contextlib.suppress(dsec.SandboxStoppedError):
                found = (box.exec(["ls", "/tmp/started"]).exit_code for box in client.list())
                return list(found).count(0) >= count

        with server.client() as client:
            eventually(lambda: waiting() or time.sleep(0.3), 300, "the agents to start")

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        assert not self.refused.exists(), f"it tried to reach {self.refused.read_text()}"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
