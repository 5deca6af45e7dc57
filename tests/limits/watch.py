"""Caps and measures a server's memory from outside."""

import contextlib
import os
import resource
import time
from pathlib import Path

MIB = 1 << 20
# A sanitizer's own memory would count, and all else here is still worth running under one.
_SANITIZED = bool(os.environ.get("DSEC_TEST_REPORTS"))


def _size(server, name):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.split(f"{name}:")[1].split()[0]) << 10


def cap_memory(server, mib):
    """From now on its allocations fail once it has grown by that much. Threads' stacks count."""
    if _SANITIZED:
        return
    most = _size(server, "VmData") + mib * MIB
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (most, resource.RLIM_INFINITY))


@contextlib.contextmanager
def peak_within(server, mib):
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Starts the peak anew.
    before = _size(server, "VmHWM")
    yield
    growth = (_size(server, "VmHWM") - before) / MIB
    assert _SANITIZED or growth < mib, f"the peak of memory grew by {growth:.0f} MiB"


def is_at_rest(part):
    """Whether its loop's thread neither runs nor waits to run for most of a moment."""

    def busy():
        ran, waited, _ = Path(f"/proc/{part.pid}/schedstat").read_text().split()
        return (int(ran) + int(waited)) / 1e9

    before = busy()
    time.sleep(0.3)
    return busy() - before < 0.1
