"""Watches the server under test from outside."""

import contextlib
import os
import time
from pathlib import Path

from . import machine


class Server:
    def __init__(self, pid: int, data_dir: Path) -> None:
        self._pid = pid
        self._data_dir = data_dir
        # Opened now, since the peers' mount namespace hides these folders.
        listed = (self._data_dir / "cgroups").read_text().splitlines()[1:]
        self._cgroups = [os.open(path, os.O_RDONLY | os.O_DIRECTORY) for path in listed]

    def processes(self) -> set[int]:
        """The server, its helpers, and every process of every sandbox."""
        pids = machine.with_descendants(self._pid)
        for cgroup in self._cgroups:
            pids |= machine.cgroup_members(Path(f"/proc/self/fd/{cgroup}"))
        return pids

    def cgroup_count(self) -> int:
        return sum(1 for cgroup in self._cgroups for _ in os.walk(f"/proc/self/fd/{cgroup}"))

    def holdings(self) -> dict[str, float]:
        """What all of dsec holds, and must not gather. QEMU's memory is mostly its guest's."""
        pids = self.processes()
        qemus = {pid for pid in pids if machine.is_qemu(pid)}
        return {
            "descriptors": machine.descriptors(pids),
            "threads": machine.threads(pids),
            "processes": len(pids),
            "mounts": machine.mounts(pids),
            "cgroups": self.cgroup_count(),
            "memory, MiB": machine.private_memory(pids - qemus) / 2**20,
        }

    def settle(self, quiet: float) -> float:
        """Waits until nothing of dsec has run for `quiet` seconds, and returns when it last did."""
        last_active = time.perf_counter()
        deadline = last_active + 120
        pids = self.processes()
        used = machine.cpu_time(pids)
        polled = time.perf_counter()
        while time.perf_counter() - max(last_active, polled) < quiet:
            if last_active > deadline:
                raise TimeoutError("the server is still busy after two minutes without requests")
            time.sleep(quiet / 10)
            before, used = used, machine.cpu_time(pids)
            # The timers that wake it use under 1% of a core, and are not work.
            if abs(used - before) > max(100e-6, quiet / 1000):
                last_active = time.perf_counter()
        return last_active

    def own_cpu_time(self) -> float:
        """Of the server's process, without its helpers and its sandboxes."""
        return machine.cpu_time([self._pid])

    def peak_memory(self) -> int:
        """The most that the server has had resident, ever or since `forget_peak`."""
        return machine.sizes_in(Path(f"/proc/{self._pid}/status"))["VmHWM"]

    def forget_peak(self) -> None:
        Path(f"/proc/{self._pid}/clear_refs").write_text("5")

    def disk(self, part: str = "") -> int:
        """The bytes allocated to the data directory, which holds the sandboxes' disks too."""
        top = self._data_dir / part
        files = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        total = 0
        for file in [top] if top.is_file() else files:
            with contextlib.suppress(FileNotFoundError):
                total += file.lstat().st_blocks * 512
        return total
