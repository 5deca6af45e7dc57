"""Whose fault it is when a machine stops."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled


def test_a_panic_is_the_workloads_and_comes_with_the_console(box):
    for command in ("echo c >/proc/sysrq-trigger", "true"):
        with pytest.raises(dsec.SandboxBrokenError, match="sysrq triggered crash") as caught:
            box.exec(command, timeout=scaled(20))
        assert (caught.value.fault, caught.value.retryable) == ("workload", False)
    assert "Kernel panic" in box.console().text


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("microvm", "reboot -f"),
        pytest.param("microvm", "poweroff -f", marks=pytest.mark.slow),
        pytest.param("vm", "poweroff -f", marks=pytest.mark.slow),
    ],
)
def test_turning_it_off_is_the_workloads(create, busybox, kind, command):
    box = create(busybox, backend=kind)
    with pytest.raises(dsec.SandboxBrokenError):
        box.exec(command, timeout=scaled(20))


def test_a_command_that_broke_the_machine_keeps_its_op_id(box):
    with pytest.raises(dsec.SandboxBrokenError, match="sysrq"):
        box.exec("echo c >/proc/sysrq-trigger", op_id="once")
    # Had it been withdrawn as one that never ran, the id would be free.
    with pytest.raises(dsec.ConflictError):
        box.exec("true", op_id="once")


def test_a_killed_qemu_is_the_platforms(private_server, backend):
    server = private_server()
    box = server.client().create("busybox", backend=backend)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(box.exec, "touch /up; sleep 99")
        eventually(lambda: "up" in output(box, "ls /").split())
        [qemu] = server.qemu_pids()
        os.kill(qemu, signal.SIGKILL)
        error = call.exception(scaled(10))
    assert (type(error), error.fault) == (dsec.SandboxLostError, "platform")
    assert box.state == "lost"
