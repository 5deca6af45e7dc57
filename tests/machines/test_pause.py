"""A paused machine is a file."""

import time

from harness import eventually, output, read_until, scaled
from harness.memory import MIB


def test_it_has_no_qemu_and_wakes_whole_after_the_server_is_killed(private_server, backend):
    server = private_server()
    client = server.client()
    box = client.create("busybox", backend=backend, start="nc -ll -p 7 -e cat")
    shell, process = box.shell(), box.spawn("echo before; cat")
    shell.run("cd /tmp; V=kept; echo unsynced >file; echo memory >/dev/shm/file")
    stream = process.stream()
    read_until(stream, "before\n")
    assert len(server.qemu_pids()) == 1

    report = box.pause()
    eventually(lambda: not server.qemu_pids(), what="QEMU to end")
    # The first machine to read the shared snapshot is charged with it, and keeps some as cache.
    stats = box.stats()
    assert (report.not_reclaimed, report.left < 48 * MIB) == ("", True), report
    assert stats.memory - stats.cache < 16 * MIB
    server.kill()
    time.sleep(3)  # Long enough for a clock that stood still to show.
    server.start()
    assert (box.state, server.qemu_pids()) == ("paused", [])

    assert shell.run("echo $V $(cat file /dev/shm/file)").stdout == "kept unsynced memory\n"
    asked = time.time()
    assert int(output(box, "date +%s")) > asked - 2
    process.send("after\n", close=True)
    assert "".join(piece.text for piece in stream) == "after\n"

    with box.connect(7) as port:
        port.settimeout(scaled(10))
        for word in (b"a", b"b"):
            port.sendall(word)
            assert port.recv(1) == word
            box.pause()
            box.resume()


def test_it_wakes_after_the_workload_deleted_its_devices(box):
    output(box, "rm /dev/urandom /dev/random")
    box.pause()
    assert output(box, "echo awake") == "awake"
