"""Sandboxes outlive the server, and what it loses is never blamed on the workload."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, read_until, scaled, within


@pytest.fixture
def server(private_server):
    return private_server("[node]\nspare_cells = 0")


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


def exists(box, *paths):
    return box.exec(["ls", *paths]).exit_code == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_sandboxes_shells_and_processes_survive(server, client, how):
    box = client.create("busybox", job="j", labels={"a": "b"}, env={"E": "e"}, memory_mb=64)
    stopped = client.create("busybox")
    stopped.stop()
    box.write("/file", "kept")
    shell = box.shell()
    shell.run("cd /tmp; V=kept")
    process, terminal = box.spawn("echo before; cat"), box.spawn("read a; echo got $a", pty=True)
    before = box.info()
    for _ in range(2):
        server.restart(how)
    assert [found.info() for found in client.list()] == [before]
    assert client.get(stopped.id).state == "stopped"
    assert output(box, "cat /file; echo $E") == "kepte"
    assert shell.run("echo $PWD $V").stdout == "/tmp kept\n"
    assert {p.id for p in box.processes() if p.running} == {process.id, terminal.id}
    process.send("after\n", close=True)
    assert process.wait().stdout == "before\nafter\n"
    terminal.send("it\n")
    assert "got it" in terminal.wait().stdout
    assert box.exec("dd if=/dev/zero of=/dev/null bs=200M count=1").outcome == "oom"
    assert output(client.create("busybox"), "echo new") == "new"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_calls_under_way_finish_and_run_once(server, client, how):
    box = client.create("busybox")
    script = "echo ran >>/{0}; echo a; until [ -e /go ]; do sleep 0.02; done; echo b; (exit 3)"
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(box.exec, script.format("exec")),
            pool.submit(box.exec, "cat >/in;" + script.format("fed"), stdin=bytes(1 << 20)),
            pool.submit(box.shell().run, script.format("shell")),
            pool.submit(box.spawn(script.format("spawn")).wait),
        ]
        eventually(lambda: exists(box, "/exec", "/fed", "/shell", "/spawn"))
        server.restart(how)
        box.write("/go", "")
        assert [(c.result().stdout, c.result().exit_code) for c in calls] == [("a\nb\n", 3)] * 4
    assert output(box, "cat /exec /fed /shell /spawn").split() == ["ran"] * 4
    assert box.stat("/in").size == 1 << 20


@pytest.mark.sample
def test_op_ids_are_remembered(server, client):
    box = client.create("busybox", op_id="box")
    script = "echo ran >>/count; head -c 16 /dev/urandom"
    first = box.exec(script, op_id="a"), box.shell(op_id="s").run(script, op_id="b")
    server.restart()
    assert client.create("busybox", op_id="box").id == box.id
    again = box.exec(script, op_id="a"), box.shell(op_id="s").run(script, op_id="b")
    assert [result.stdout_bytes for result in again] == [result.stdout_bytes for result in first]
    assert box.read("/count") == b"ran\nran\n"


def test_a_stream_continues_with_nothing_lost_or_repeated(server, client):
    box = client.create("busybox")
    process = box.spawn("for i in $(seq 100); do echo $i; sleep 0.01; done")
    stream = process.stream()
    text = read_until(stream, "10\n")
    server.restart()
    text += "".join(piece.text for piece in stream)
    assert text.split() == [str(n) for n in range(1, 101)]


@pytest.mark.alone
def test_commands_and_clocks_run_on_while_the_server_is_down(server, client):
    box = client.create("busybox")
    short_lived = client.create("busybox", max_lifetime=scaled(1))
    finishes = box.spawn(f"sleep {scaled(0.2)}; seq 200000", timeout=scaled(1))
    overruns = box.spawn(f"sleep {scaled(1)}; touch /late", timeout=scaled(0.5))
    server.kill()
    time.sleep(scaled(1.3))
    server.start()
    assert (finishes.wait().exit_code, finishes.wait().stdout_total) == (0, 1288895)
    assert overruns.wait().outcome == "timeout"
    assert not exists(box, "/late")
    eventually(lambda: short_lived.state == "stopped")


def test_patience_is_counted_from_each_failure(server):
    with server.client(retry_for=scaled(1.2)) as client, ThreadPoolExecutor() as pool:
        box = client.create("busybox")
        call = pool.submit(box.exec, "until [ -e /go ]; do sleep 0.02; done; echo done")
        for _ in range(2):
            time.sleep(scaled(2))
            server.restart()
        box.write("/go", "")
        assert call.result().stdout == "done\n"


def test_a_server_that_stays_down_is_a_retryable_platform_fault(server):
    with server.client(retry_for=0.3) as client:
        box = client.create("busybox")
        server.kill()
        with pytest.raises(dsec.UnavailableError, match=server.url) as caught, within(5):
            box.exec("true")
    assert (caught.value.fault, caught.value.retryable) == ("platform", True)


@pytest.mark.parametrize("made_before_the_kill", [1, 20])
def test_a_burst_that_is_cut_off_leaves_no_half_made_sandbox(server, client, made_before_the_kill):
    with ThreadPoolExecutor() as pool:
        burst = pool.submit(client.create_many, 60, "busybox", job="burst", ready="sleep 0.1")
        eventually(lambda: len(server.guest_pids()) >= made_before_the_kill)
        server.restart()
        boxes = burst.result()
    assert sorted(box.id for box in client.list()) == sorted({box.id for box in boxes})
    assert [output(box, "echo fine") for box in boxes] == ["fine"] * 60
    eventually(lambda: len(server.guest_pids()) == 60)
    client.job("burst").stop()
    eventually(lambda: not server.guest_pids())


def test_a_server_that_is_told_to_exit_abandons_no_launch(server, client):
    client.create("busybox")
    for _ in range(3):
        with server.client(retry_for=0) as impatient, ThreadPoolExecutor(40) as pool:
            cells = len(server.guest_pids())
            for _ in range(40):
                pool.submit(impatient.create, "busybox")
            eventually(lambda: len(server.guest_pids()) > cells)  # noqa: B023
            assert server.stop() == 0
        left = [path for path in server.cgroups()[0].glob("*/*-*") if path.is_dir()]
        assert len(left) == len(server.guest_pids())
        server.start()


@pytest.mark.containers_only("it starts no sandbox")
def test_a_server_can_be_told_to_exit_as_soon_as_it_is_up(private_server, monkeypatch):
    # The harness's own pauses are longer than the moment in question.
    monkeypatch.setattr("harness.timing.time.sleep", lambda _: os.sched_yield())
    server = private_server("[node]\nspare_cells = 0", busybox=False)
    assert server.stop() == 0


def test_a_create_that_nobody_repeats_is_cleaned_up(server, client):
    idle = server.cgroup_count()
    with server.client(retry_for=0) as impatient, ThreadPoolExecutor() as pool:
        call = pool.submit(impatient.create_many, 10, "busybox", ready="sleep 999")
        eventually(lambda: len(server.guest_pids()) == 10)
        assert server.cgroup_count() > idle
        server.kill()
        assert isinstance(call.exception(), dsec.UnavailableError)
    server.start()
    assert client.list() == []
    eventually(lambda: not server.guest_pids(), what="the half-made sandboxes' processes to end")
    eventually(lambda: server.cgroup_count() <= idle, what="their cgroups to be removed")


def test_a_lost_sandbox_is_a_platform_fault(server, client):
    box = client.create("busybox")
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(box.exec, "touch /a; sleep 99"),
            pool.submit(box.shell().run, "touch /b; sleep 99"),
            pool.submit(list, box.spawn("sleep 99").stream()),
        ]
        eventually(lambda: exists(box, "/a", "/b"))
        server.kill_guests()
        errors = [call.exception(scaled(10)) for call in calls]
    assert [type(error) for error in errors] == [dsec.SandboxLostError] * 3
    assert {error.fault for error in errors} == {"platform"}
    assert box.state == "lost"
    with pytest.raises(dsec.SandboxLostError):
        box.read("/a")
    box.stop()


def test_a_sandbox_that_dies_while_the_server_is_down_is_lost(server, client):
    box = client.create("busybox")
    server.kill()
    server.kill_guests()
    server.start()
    with pytest.raises(dsec.SandboxLostError):
        box.exec("true")
    assert box.state == "lost"


def test_reset_ends_sandboxes_and_keeps_images(server, client):
    client.create("busybox").spawn("sleep 999")
    cgroups = server.cgroups()
    server.kill()
    assert server.sandbox_pids()
    server.reset()
    assert [folder for folder in cgroups if folder.exists()] == []
    server.start()
    assert client.list() == []
    assert output(client.create("busybox"), "echo fine") == "fine"
