"""Readings of the whole machine and of single processes. Sizes are bytes, times are seconds."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_TICK = 1 / os.sysconf("SC_CLK_TCK")


def sizes_in(file: Path) -> dict[str, int]:
    """The "Name: N kB" lines of a file in /proc."""
    lines = re.findall(r"^(\S+):\s+(\d+) kB$", file.read_text(), re.MULTILINE)
    return {name: int(size) * 1024 for name, size in lines}


@dataclass(frozen=True)
class Memory:
    """All the memory that is not free."""

    file_cache: int
    other: int  # Processes, tmpfs, and all of the kernel's, reclaimable or not.

    @staticmethod
    def now() -> "Memory":
        info = sizes_in(Path("/proc/meminfo"))
        # MemFree leaves out the free pages on each processor's own lists, which can be many.
        listed = re.findall(r"^\s+count:\s+(\d+)$", Path("/proc/zoneinfo").read_text(), re.M)
        free = info["MemFree"] + sum(map(int, listed)) * os.sysconf("SC_PAGE_SIZE")
        file_cache = info["Active(file)"] + info["Inactive(file)"]
        return Memory(file_cache, info["MemTotal"] - free - file_cache)

    def growth_since(self, earlier: "Memory") -> int:
        # Cache that was evicted to make room is no saving.
        return self.other - earlier.other + max(0, self.file_cache - earlier.file_cache)


def zram_memory() -> int:
    """What all zram devices take to hold their compressed pages, the allocator's waste included."""
    files = Path("/sys/block").glob("zram*/mm_stat")
    return sum(int(file.read_text().split()[2]) for file in files)


def busy_time() -> float:
    """Processor time used by everything on the machine, kernel threads and interrupts included."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) * _TICK


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def cpu_time(pids: Iterable[int]) -> float:
    """Processor time used by those of `pids` that are alive, and by the children they reaped."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            # The id that clock_getcpuclockid(3) gives. Ticks would round each idle guest to zero.
            total += time.clock_gettime(~pid << 3 | 2)
            total += sum(map(int, _stat(pid)[13:15])) * _TICK
    return total


def with_descendants(top: int) -> set[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            children.setdefault(int(_stat(pid)[1]), []).append(pid)
    family = [top]
    for pid in family:
        family.extend(children.get(pid, []))
    return set(family)


def kernel_thread(name: str) -> int:
    return next(pid for pid in with_descendants(2) if _name(pid) == name)


def _name(pid: int) -> str | None:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return None


def is_qemu(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return b"\0-machine\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def cgroup_members(top: Path) -> set[int]:
    """The processes in a cgroup and beneath it."""
    pids: set[int] = set()
    for folder, _, _ in os.walk(top):
        with contextlib.suppress(OSError):
            pids.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
    return pids


def _entries(pids: Iterable[int], folder: str) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += len(os.listdir(f"/proc/{pid}/{folder}"))
    return total


def descriptors(pids: Iterable[int]) -> int:
    return _entries(pids, "fd")


def threads(pids: Iterable[int]) -> int:
    return _entries(pids, "task")


def mounts(pids: Iterable[int]) -> int:
    """The distinct mounts that these processes see."""
    ids: set[bytes] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines()
            ids.update(line.split()[0] for line in lines)
    return len(ids)


def private_memory(pids: Iterable[int]) -> int:
    """Resident memory that no file backs, with each shared page counted once."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            sizes = sizes_in(Path(f"/proc/{pid}/smaps_rollup"))
            total += sizes.get("Pss_Anon", 0) + sizes.get("Pss_Shmem", 0)
    return total
