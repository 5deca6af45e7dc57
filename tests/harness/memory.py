"""Workloads that hold memory in a busybox sandbox, and the host's settings for memory."""

import hashlib
import random
from pathlib import Path

import pytest

from .timing import eventually, scaled

MIB = 1 << 20
_KSM = Path("/sys/kernel/mm/ksm")


def swap_areas():
    """Their last names: the rest of a path changes when the server's mount namespace goes."""
    lines = Path("/proc/swaps").read_text().splitlines()[1:]
    return {Path(line.split()[0]).name for line in lines}


def host_settings():
    """All that a server may change for swap and merging, and must put back."""
    zram = {
        file.parent.name: file.read_text() for file in Path("/sys/block").glob("zram*/disksize")
    }
    return {
        "swap": swap_areas(),
        # Loading the module leaves an empty device behind.
        "zram": {name: size for name, size in zram.items() if int(size)},
        "ksm": [(_KSM / name).read_text() for name in ("run", "pages_to_scan", "sleep_millisecs")],
    }


needs_no_swap = pytest.mark.skipif(bool(swap_areas()), reason="needs a host without swap")


def private_memory(box):
    stats = box.stats()
    return stats.memory - stats.cache


def filling(mib, seconds):
    """A command that holds `mib` for `seconds`, and then prints how many bytes that was."""
    return f"dd if=/dev/zero bs={mib}M count=1 | {{ sleep {seconds}; wc -c; }}"


class Holder:
    """A background process with `mib` in its own memory, which it leaves alone until asked.

    All holders have the same data. No two of its pages are alike, and they compress to a quarter.
    """

    def __init__(self, box, mib, *, merging=False):
        chance = random.Random(0)
        data = b"".join(chance.randbytes(1024) * 4 for _ in range(mib * 256))
        self.size = len(data)
        self._digest = hashlib.md5(data).hexdigest()
        # dd writes nothing until its block is full, or its input ends.
        self._process = box.spawn(f"dd bs={mib + 1}M count=1 iflag=fullblock | md5sum")
        self._process.send(data)

        def held():
            return private_memory(box) + box.stats().swap >= self.size

        if not merging:  # Pages may merge before they have all been counted.
            eventually(held, what="the data to arrive")

    def assert_intact(self):
        """Ends the process."""
        self._process.close_stdin()
        assert self._process.wait(scaled(30)).stdout.split()[:1] == [self._digest]
