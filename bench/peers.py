"""Runs crun and runc on dsec's base image, with dsec's namespaces and default limits."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import machine, peer_cgroups
from .nodes import BASE_TAR

_NAMESPACES = ("user", "mount", "pid", "network", "ipc", "uts", "cgroup")
_IDS = [{"containerID": 0, "hostID": 1 << 28, "size": 65536}]
_LIMITS = {
    "cpu": {"quota": 100_000, "period": 100_000},
    "memory": {"limit": 1 << 30},
    "pids": {"limit": 1024},
}


class Bundle:
    """An OCI bundle, and the containers that were started from it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._started: list[tuple[str, str]] = []
        folder.chmod(0o711)
        self.root = folder / "rootfs"
        self.root.mkdir()
        subprocess.run(["tar", "-xf", BASE_TAR, "-C", self.root], check=True)
        subprocess.run(["crun", "spec"], cwd=folder, check=True)
        self._spec = json.loads((folder / "config.json").read_text())
        self._spec["root"]["path"] = str(self.root)
        self._spec["process"]["terminal"] = False
        # Raising a limit needs a capability that a container's root often lacks.
        del self._spec["process"]["rlimits"]
        self._spec["linux"].update(
            namespaces=[{"type": name} for name in _NAMESPACES],
            uidMappings=_IDS,
            gidMappings=_IDS,
            resources=_LIMITS,
        )
        # dsec does not mount this either.
        self._spec["mounts"] = [m for m in self._spec["mounts"] if m["type"] != "cgroup"]

    def command(self, runtime: str, *arguments: str) -> list[str]:
        return [runtime, "--root", str(self._folder / runtime), *arguments]

    def configure(self, runtime: str, name: str, program: list[str]) -> list[str]:
        """Returns the command that runs `program` in a container, and then removes that."""
        self._spec["process"]["args"] = program
        self._spec["linux"]["cgroupsPath"] = f"/{name}"
        bundle = self._folder / "bundles" / name
        bundle.mkdir(parents=True, exist_ok=True)
        (bundle / "config.json").write_text(json.dumps(self._spec))
        if (runtime, name) not in self._started:
            self._started.append((runtime, name))
        return self.command(runtime, "run", "--bundle", str(bundle), name)

    def start_idle(self, runtime: str, name: str) -> None:
        *run, _ = self.configure(runtime, name, ["/bin/sleep", "3600"])
        # Not a pipe: the container would hold it open.
        log = self._folder / "log"
        with log.open("w") as out:
            started = subprocess.run([*run, "--detach", name], stdout=out, stderr=out)
        if started.returncode != 0:
            raise RuntimeError(f"{runtime} could not start a container: {log.read_text()}")

    def processes(self) -> set[int]:
        return machine.cgroup_members(peer_cgroups.TOP)

    def remove_containers(self) -> None:
        for runtime, name in self._started:
            subprocess.run(self.command(runtime, "delete", "--force", name), capture_output=True)


def call(command: list[str]) -> None:
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


@contextlib.contextmanager
def peer_bundle() -> Iterator[Bundle]:
    with tempfile.TemporaryDirectory(prefix="dsec-bench-") as folder, peer_cgroups.confined():
        bundle = Bundle(Path(folder))
        try:
            yield bundle
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            bundle.remove_containers()
