"""After several machines that were alike, the next is started before it is asked for."""

import os
import signal

import pytest

from harness import eventually, output

SMALL = {"backend": "microvm", "memory_mb": 128}


@pytest.fixture
def server(private_server):
    return private_server('[server]\nlog_level = "debug"')


@pytest.fixture
def client(server):
    with server.client() as connected:
        for _ in range(3):
            with connected.create("busybox", **SMALL) as box:
                box.write("/earlier", "")
        yield connected


def await_spare(server, number):
    """Returns the pid of its QEMU."""
    eventually(lambda: server.log().count("spare_machine_ready") == number, 30, "a spare")
    eventually(lambda: len(server.qemu_pids()) == 1, what="the others to go")
    return server.qemu_pids()[0]


def test_only_its_like_takes_it_and_neither_its_death_nor_an_exit_leaves_a_trace(server, client):
    spare = await_spare(server, 1)
    assert client.list() == []
    with client.create("busybox", env={"A": "own"}, **SMALL) as box:
        assert output(box, "test ! -e /earlier && echo $A") == "own"
        assert box.processes() == []
    eventually(lambda: spare not in server.qemu_pids(), what="it to end with its sandbox")

    os.kill(await_spare(server, 2), signal.SIGKILL)
    eventually(lambda: not server.guest_pids())
    with client.create("busybox", **SMALL) as box:
        assert output(box, "echo fine") == "fine"

    spare = await_spare(server, 3)
    with client.create("busybox", max_tasks=77, **SMALL) as box:
        assert output(box, "cat /sys/fs/cgroup/dsec-work/pids.max") == "77"
    assert await_spare(server, 3) == spare
    assert server.stop(signal.SIGTERM) == 0
    assert not os.path.exists(f"/proc/{spare}")


@pytest.mark.slow
def test_it_is_given_back_if_nobody_comes(server, client):
    await_spare(server, 1)
    eventually(lambda: not server.guest_pids(), 60, "the spare to go")
