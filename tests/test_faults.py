"""What the host does to a command is a platform fault, and what the workload does is not."""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dsec
from harness import eventually, scaled

MIB = 1 << 20
# For so many seconds, a kill by the host may be taken for part of one at the sandbox's own limit.
OWN_KILLS_EXPLAIN = 10


def limit_memory(server, megabytes):
    """Makes the node as a whole run out, as a small host would."""
    for top in server.cgroups():
        for name in ("memory.limit_in_bytes", "memory.max"):
            if (top / name).exists():
                (top / name).write_text(str(megabytes * MIB))


def hold_memory(box, megabytes, first="true"):
    """Waits without a command, whose end would make the guest look at its counters."""
    box.exec("mkfifo /pipe; touch /held")
    hold = f"head -c 1 /pipe >/held & exec dd if=/dev/zero bs={megabytes}M 1<>/pipe"
    process = box.spawn(f"{first}; {hold}")
    eventually(lambda: box.read("/held"), 30, "the memory to be held")
    return process


@pytest.mark.core
def test_the_hosts_oom_kill_is_a_lasting_fault(private_server):
    server = private_server("[node]\nspare_cells = 0")
    victim, neighbour = server.client().create_many(2, "busybox", memory_mb=100)
    hog = "dd if=/dev/zero of=/dev/null bs=200M"
    assert victim.exec(hog).outcome == "oom"
    # Cached files reach the sandbox's own limit too, and are merely dropped.
    cache = "truncate -s 150M /big; cat /big >/dev/null; rm /big"
    process = hold_memory(victim, 80, f"{hog}; {cache}")
    time.sleep(OWN_KILLS_EXPLAIN + 1)
    limit_memory(server, 128)
    hold_memory(neighbour, 60)
    for call in (process.wait, lambda: victim.exec("true"), lambda: victim.shell().run("true")):
        with pytest.raises(dsec.NodeExhaustedError, match="out of memory"):
            call()
    assert victim.read("/etc/passwd").startswith(b"root:")
    assert neighbour.exec(hog).outcome == "oom"


def test_a_sandbox_cannot_be_given_more_than_the_node_may_use(private_server):
    server = private_server("[node]\nmax_tasks = 300")
    client = server.client()
    assert client.create("busybox").info().max_tasks == 300
    server.settings_file.write_text("[node]\nmax_tasks = 300\n[memory]\nlimit_mb = 200")
    server.restart()
    for name, value in (("max_tasks", 301), ("memory_mb", 201)):
        with pytest.raises(dsec.LimitExceededError, match=name):
            client.create("busybox", **{name: value})


def is_short(box):
    try:
        box.exec("true")
    except dsec.NodeExhaustedError:
        return True
    return False


@pytest.mark.core
def test_a_command_is_judged_by_the_shortages_while_it_ran(private_server):
    server = private_server("[node]\npool_mb = 512\nspare_cells = 0")
    client = server.client()
    box, filler = client.create("busybox"), client.create("busybox", disk_mb=512)
    before, unread_before = box.spawn("exit 1"), box.spawn("exit 2")
    assert before.wait().exit_code == 1
    eventually(lambda: not any(process.running for process in box.processes()))
    box.exec("true")
    across = box.spawn("cat")

    # Not to the last byte, where btrfs tries for a long time before it refuses.
    with contextlib.suppress(dsec.NodeExhaustedError):
        assert filler.exec("fallocate -l 460M /fill").exit_code == 0
    # Until it refuses a write, btrfs may count the room only at its next commit.
    subprocess.run(["sync", "-f", f"/proc/{server.pid}/root{server.data_dir}/pool"], check=True)
    with pytest.raises(dsec.NodeExhaustedError, match="disk pool"):
        box.exec("echo reward=0")
    unread_during = box.spawn("exit 1")
    assert (before.wait().exit_code, unread_before.wait().exit_code) == (1, 2)

    filler.stop()
    eventually(lambda: not is_short(box), 15, "the room to come back before btrfs's own commit")
    time.sleep(scaled(0.5))
    server.restart()
    across.close_stdin()
    for call in (across.wait, unread_during.wait, lambda: list(across.stream())):
        with pytest.raises(dsec.NodeExhaustedError, match="disk pool"):
            call()
    assert box.spawn("exit 3").wait().exit_code == 3


def test_a_sandbox_that_uses_up_its_own_terminals_is_at_fault(box):
    script = "import os, time\ntry:\n while 1: os.openpty()\nexcept OSError: print(flush=True)\n"
    next(box.spawn(["python3", "-c", script + "time.sleep(999)"]).stream())
    with pytest.raises(dsec.Error, match="terminals") as caught:
        box.spawn("true", pty=True)
    assert caught.value.fault == "workload"


def test_a_host_without_terminals_is_a_platform_fault(private_server, tmp_path):
    server = private_server()
    box = server.client().create("busybox")
    # Really using them up would hit the whole machine, so only this server sees the count.
    count = tmp_path / "nr"
    count.write_text("0\n")
    bind = ["mount", "--bind", count, "/proc/sys/kernel/pty/nr"]
    subprocess.run(["nsenter", "--mount", "--target", str(server.pid), *bind], check=True)
    assert not is_short(box)
    count.write_text("9999999\n")
    with pytest.raises(dsec.NodeExhaustedError, match="terminals"):
        box.exec("true")


@pytest.mark.alone
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_waiting_for_an_absent_server_is_a_stall(private_server, how):
    server = private_server("[node]\nmax_stall_share = 0.4")
    box = server.client().create("busybox")
    (guest,) = server.guest_pids()
    limit = scaled(3)
    pause = "until [ -e /dev/shm/go ]; do sleep 0.1; done"
    with ThreadPoolExecutor() as pool:
        fed = pool.submit(box.exec, f"{pause}; wc -c", limit, stdin=bytes(24 * MIB))
        eventually(box.processes)
        loud = box.spawn(f"{pause}; head -c 30m /dev/zero", limit, lossless=True)
        sleeper = box.spawn("sleep 999", limit)
        server.kill() if how == signal.SIGKILL else os.kill(server.pid, how)
        # They begin to read and write only now.
        Path(f"/proc/{guest}/root/dev/shm/go").touch()
        time.sleep(limit)
        server.start() if how == signal.SIGKILL else os.kill(server.pid, signal.SIGCONT)
        assert isinstance(fed.exception(), dsec.StalledError)
    with pytest.raises(dsec.StalledError):
        loud.wait()
    assert sleeper.wait().outcome == "timeout"


@pytest.mark.alone
def test_so_is_waiting_for_input_of_which_only_the_request_has_come(private_server):
    server = private_server("[node]\nmax_stall_share = 0.4")
    box = server.client().create("busybox")
    limit = scaled(2)
    process = box.spawn("wc -c", limit)
    reader, writer = os.pipe()
    with ThreadPoolExecutor() as pool, open(reader, "rb") as source, open(writer, "wb"):
        pool.submit(process.send, source)
        eventually(lambda: "input" in [entry.op for entry in box.journal()])
        os.kill(server.pid, signal.SIGSTOP)
        time.sleep(limit)
        os.kill(server.pid, signal.SIGCONT)
        with pytest.raises(dsec.StalledError):
            process.wait()


@pytest.mark.alone
def test_waiting_for_a_slow_caller_is_not_a_stall(private_server):
    box = private_server().client().create("busybox")
    fed = box.spawn("cat", scaled(0.5))
    fed.send("only this")
    loud = box.spawn("head -c 30m /dev/zero", scaled(0.5), lossless=True)
    eventually(lambda: not any(process.running for process in box.processes()))
    assert (fed.wait().outcome, loud.wait().outcome) == ("timeout", "timeout")
