"""What a server and its sandboxes hold on the host, for tests that look for leaks."""

import contextlib
import os
from pathlib import Path

from .timing import eventually


def footprint(server):
    pids = server.sandbox_pids()
    descriptors = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return {
        "server descriptors": server.descriptors(),
        "server threads": len(os.listdir(f"/proc/{server.pid}/task")),
        "mounts": len(Path(f"/proc/{server.pid}/mountinfo").read_text().splitlines()),
        "processes": len(pids),
        "guest descriptors": descriptors,
        "cgroups": server.cgroup_count(),
    }


def assert_returns_to(server, before, slack):
    def growth():
        now = footprint(server)
        return {name: (was, now[name]) for name, was in before.items() if now[name] > was + slack}

    with contextlib.suppress(AssertionError):
        eventually(lambda: not growth())
    assert growth() == {}
