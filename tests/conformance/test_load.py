"""One sandbox under many calls, at once and over time."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled, sleeping
from harness.footprint import assert_returns_to, footprint
from harness.sanitizers import skip_if_sanitized


def test_thousands_of_calls_leave_nothing_behind(private_server):
    server = private_server()
    client = server.client()
    box = client.create("busybox", cpus=2)
    shell = box.shell()
    output(box, "cat /bin/busybox >/dev/null")  # Or the first timeout may be the store's fault.

    def time_out():
        with contextlib.suppress(dsec.StalledError):  # Likely, with a limit this short.
            assert box.exec("setsid sleep 99 & sleep 99", timeout=0.01).outcome == "timeout"

    calls = [
        time_out,
        lambda: output(box, "(sleep 0.01 &) & echo orphan"),
        lambda: output(box, ["true"]),
        lambda: box.exec(["missing"]),
        lambda: box.exec("kill -9 $$"),
        lambda: box.exec("cat", stdin="x"),
        lambda: box.spawn("echo", pty=True).wait(),
        lambda: shell.run("echo"),
        lambda: box.write("/file", "x"),
        lambda: box.read("/etc/passwd"),
    ]

    def run(count):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda index: calls[index % len(calls)](), range(count)))

    run(200)
    before, memory = footprint(server), server.memory_mb()
    run(5000)
    assert_returns_to(server, before, slack=10)
    skip_if_sanitized()
    assert server.memory_mb() < memory + 32
    eventually(lambda: "Z" not in output(box, "ps -o stat"))


def wake_300_sleepers(box):
    """A hidden cap anywhere on the way would keep some from starting."""
    try:
        eventually(lambda: sleeping(box, 781) == 300, 30, "300 commands to run at once")
    finally:
        box.exec("kill -TERM -1")


def test_300_sleeps_at_once_from_threads(create, busybox):
    box = create(busybox)
    with ThreadPoolExecutor(300) as pool:
        calls = [pool.submit(box.exec, ["sleep", "781"], scaled(40)) for _ in range(300)]
        wake_300_sleepers(box)
    assert {call.result().outcome for call in calls} == {"signaled"}


def test_300_sleeps_at_once_from_asyncio(server, create, busybox):
    async def sleep_all(box):
        async with server.async_client() as client:
            twin = await client.get(box.id)
            calls = asyncio.gather(*(twin.exec(["sleep", "781"], scaled(40)) for _ in range(300)))
            await asyncio.to_thread(wake_300_sleepers, box)
            return await calls

    assert {result.outcome for result in asyncio.run(sleep_all(create(busybox)))} == {"signaled"}


@pytest.mark.slow
def test_connections_work_after_310_idle_seconds(server, create, busybox):
    made = create(busybox, start="nc -ll -p 7 -e cat", ready="netstat -ltn | grep -q ':7 '")
    with server.client(retry_for=0) as client:
        box = client.get(made.id)
        with box.connect(7) as port:
            assert output(box, "echo before") == "before"
            time.sleep(310)
            port.sendall(b"x")
            assert (port.recv(1), output(box, "echo after")) == (b"x", "after")
