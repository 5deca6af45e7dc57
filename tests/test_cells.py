"""What is prepared ahead of a sandbox, and what is tidied up while nobody asks."""

import contextlib
import os
import stat
from pathlib import Path

from harness import eventually


def spawners_proc(server):
    """The name in /proc of the only folder that the spawner holds for good."""
    (pid,) = (server.cgroups()[0] / "spawner/cgroup.procs").read_text().split()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISDIR(link.stat().st_mode) and (link / "sys/net").is_dir():
                yield link


def test_the_spawner_renews_its_proc(private_server):
    """Each namespace leaves entries in it, which would make every start slower than the last."""
    server = private_server("[node]\nspare_cells = 0")
    (first,) = spawners_proc(server)
    held = os.open(first, os.O_RDONLY)  # So that no later mount gets its device number.
    try:
        with server.client() as client:
            for _ in range(65):
                client.create("busybox").stop()
        (later,) = spawners_proc(server)
        assert later.stat().st_dev != os.fstat(held).st_dev
    finally:
        os.close(held)


def test_an_idle_guest_gives_back_its_commands_cgroup(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, client.create("busybox") as box:
        empty = server.cgroup_count()
        for _ in range(2):
            assert box.exec("true").exit_code == 0
            eventually(lambda: server.cgroup_count() == empty)


def test_a_spare_cell_gets_the_limits_that_are_asked_for(private_server):
    server = private_server("[node]\nspare_cells = 8\n[sandbox]\nmemory_mb = 64")
    eventually(lambda: len(os.listdir(server.data_dir / "guests")) == 8)
    with server.client() as client:
        for memory_mb, needed, outcome in (
            (None, 100, "oom"),
            (None, 100, "oom"),
            (256, 100, "exited"),
            (32, 48, "oom"),
        ):
            with client.create("busybox", memory_mb=memory_mb) as box:
                dd = f"dd if=/dev/zero of=/dev/null bs={needed}M count=1"
                assert box.exec(dd).outcome == outcome
                assert f" {(memory_mb or 64) << 10} kB" in box.exec("head -1 /proc/meminfo").stdout
