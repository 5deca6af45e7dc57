"""A wait for a layer that may have decided a result is a fault, and no other wait is."""

import fcntl
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.loading import MIB, data_processes, hidden, holder_of, layer_fault, reads_well, warm

SHELL = '[languages.sh]\nfile = "a.sh"\nrun = ["sh", "a.sh"]'
SHIFTED_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec* now) {
  int status = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += STEP;
  return status;
}
"""


def give_up_on(name, seconds=1):
    return f"timeout -s KILL {seconds} cat /data/{name} > /dev/null"


@pytest.mark.parametrize("ending", ["; head -c1 /data/c; exit 1", " && echo 1 || echo 0"])
def test_giving_up_on_a_read_is_a_fault_whatever_follows(loading, ending):
    server, client = loading()
    box, neighbour = warm(client), warm(client)
    holder_of(server.store / "chunks", "a").unlink()
    with layer_fault("still unanswered"):
        box.exec(give_up_on("a") + ending)
    assert neighbour.exec("sleep 0.7; exit 3").exit_code == 3


def test_a_failure_spent_waiting_is_a_fault_unless_it_is_quick(loading):
    _, client = loading(f"read_mb_per_second = 4\n{SHELL}")
    box = warm(client)
    assert box.exec("cat /data/a > /dev/null; exit 3").exit_code == 3
    with layer_fault("failed after .* waited for the store"):
        box.exec(give_up_on("big", 2))
    with layer_fault("failed after .* waited for the store"):
        client.call("tail -c 8000000 /data/big | wc -c; exit 1", "sh", "data")


def test_a_success_stands_while_a_long_queue_moves(loading):
    _, client = loading("read_mb_per_second = 4")
    box, neighbour = warm(client), warm(client)
    neighbour.spawn(
        "for i in $(seq 0 19); do dd if=/data/big of=/dev/null bs=1M skip=$i count=1 & done; wait"
    )
    result = box.exec("sleep 0.2; head -c1 /data/c > /dev/null")
    assert result.exit_code == 0
    assert result.stalled > 0.5


@pytest.mark.alone
def test_a_process_is_not_charged_with_the_waits_before_it(loading):
    _, client = loading("read_mb_per_second = 4")
    box = warm(client)
    assert box.exec("head -c 7000000 /data/big > /dev/null").stalled > 1
    box.exec("dd if=/dev/zero of=/own bs=1M count=8; sync")
    reread = "while :; do dd if=/own of=/dev/null bs=4k iflag=direct; done"
    assert box.spawn(reread, timeout=1).wait().outcome == "timeout"


def test_a_call_that_gives_up_on_a_read_is_a_fault(loading):
    server, client = loading(SHELL)
    warm(client)
    holder_of(server.store / "chunks", "a").unlink()
    with layer_fault("still unanswered"):
        client.call(give_up_on("a") + " && echo 1 || echo 0", "sh", "data")
    assert client.call("sleep 1.2; exit 3", "sh", "data").exit_code == 3


@pytest.mark.core
def test_a_timeout_is_a_fault_while_the_data_process_does_not_run(loading):
    server, client = loading()
    box, neighbour = warm(client), warm(client)
    [pid] = data_processes(server)
    os.kill(pid, signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as pool:
            sleeping = pool.submit(neighbour.exec, "sleep 9", timeout=1)
            with layer_fault("timed out after .* waited for the store"):
                box.exec("cat /data/a", timeout=1)
            assert sleeping.result().outcome == "timeout"
    finally:
        os.kill(pid, signal.SIGCONT)
    assert reads_well(box, "a")


def test_a_timeout_is_a_fault_while_the_cache_does_not_answer(loading):
    server, client = loading()
    client.images.prefetch("data")
    server.restart(signal.SIGTERM)  # So that no chunk is left in memory.
    box = warm(client)
    # Opening a file waits for whoever has a lease on it, who is told by a signal.
    with holder_of(server.data_dir / "cache", "a").open("rb") as entry:
        fcntl.fcntl(entry, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(entry, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        with layer_fault("timed out after .* waited for the store"):
            box.exec(f"dd if=/data/a bs=1 count=1 skip={MIB // 2 + 2000}", timeout=1)
    assert reads_well(box, "a")


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_clock_neither_makes_nor_hides_a_fault(loading, step, tmp_path, monkeypatch):
    server, client = loading("read_deadline = 0.3")
    warm(client)
    shim = tmp_path / "clock.so"
    command = ["cc", "-shared", "-fPIC", f"-DSTEP={step}", "-xc", "-", "-o", shim]
    subprocess.run(command, input=SHIFTED_CLOCK, text=True, check=True)
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(shim))
        server.restart()
    box = warm(client)
    with hidden(server.store), layer_fault("read_deadline"):
        box.exec("cat /data/a || true")
