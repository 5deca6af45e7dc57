"""A sandbox's life through E2B's client."""

import json
import secrets
import time
from datetime import datetime, timedelta, timezone

import pytest

import e2b
from e2b import Sandbox, SandboxQuery, SandboxState
from harness import eventually

from .clients import e2b_key, output, pointed_at, request, sleeping


def now():
    return datetime.now(timezone.utc)


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - now()).total_seconds()


def listed(metadata, order=None, **filters):
    pages = Sandbox.list(SandboxQuery(metadata, **filters), **({"order": order} if order else {}))
    return [info.sandbox_id for info in pages.next_items()]


def is_paused(sandbox):
    return sandbox.get_info().state == SandboxState.PAUSED


def test_create_inspect_and_kill(spawn, mark):
    sandbox = spawn(timeout=120, metadata=mark, envs={"GREETING": "hello"})
    assert sandbox.is_running()
    assert output(sandbox, "echo $GREETING") == "hello"
    info = Sandbox.get_info(sandbox.sandbox_id)
    assert (info.sandbox_id, info.template_id, info.metadata) == (sandbox.sandbox_id, "base", mark)
    assert info.state == SandboxState.RUNNING
    assert info.cpu_count >= 1 and info.memory_mb >= 64
    assert abs(now() - info.started_at) < timedelta(seconds=30)
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(120, abs=10)

    assert sandbox.kill()
    assert not sandbox.kill()
    assert not sandbox.is_running()
    assert listed(mark) == []


def test_a_killed_sandbox_is_not_found():
    with Sandbox.create() as sandbox:
        pass
    for call in (
        sandbox.get_info,
        sandbox.get_metrics,
        sandbox.connect,
        sandbox.beta_pause,
        lambda: sandbox.set_timeout(60),
    ):
        with pytest.raises(e2b.SandboxException, match=r"not found|404"):
            call()
    for call in (sandbox.commands.run, sandbox.files.read, sandbox.files.list):
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            call("/etc")


def test_an_id_that_never_was():
    assert not Sandbox.kill("nosuchsandbox")
    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect("nosuchsandbox")


def test_any_image_is_a_template(spawn, busybox):
    sandbox = spawn(busybox)
    assert sandbox.get_info().template_id == busybox
    assert not sandbox.files.exists("/etc/debian_version")
    with pytest.raises(e2b.SandboxException, match=r"404.*no-such-image"):
        spawn("no-such-image")


def test_slime_names_the_image_in_metadata(spawn, busybox):
    metadata = {"image": busybox, "size": "md"}
    sandbox = spawn(metadata=metadata)
    assert not sandbox.files.exists("/etc/debian_version")
    assert sandbox.get_info().metadata == metadata
    with pytest.raises(e2b.SandboxException, match="no-such-image"):
        spawn(metadata={"image": "no-such-image"})


def test_metadata_picks_the_backend(spawn, client):
    sandbox = spawn(metadata={"dsec.backend": "container"})
    assert client.get(sandbox.sandbox_id).info().backend == "container"
    with pytest.raises(e2b.SandboxException, match="mainframe"):
        spawn(metadata={"dsec.backend": "mainframe"})


@pytest.mark.slow
@pytest.mark.newest
def test_a_microvm_forks_with_its_processes(spawn, client):
    sandbox = spawn(metadata={"dsec.backend": "microvm"}, request_timeout=300)
    assert client.get(sandbox.sandbox_id).info().backend == "microvm"
    sandbox.commands.run("setsid sleep 7001 &>/dev/null &")
    (copy,) = sandbox.fork()
    with copy:
        assert sleeping(copy, 7001) == 1
        watch = copy.files.watch_dir("/root")
        copy.files.write("/root/old", "text")
        assert copy.files.rename("/root/old", "/root/new").size == 4
        eventually(lambda: "new" in [event.name for event in watch.get_new_events()], 30)


@pytest.mark.newest
def test_the_settings(private_server):
    server = private_server('[e2b]\nimage_key = "swe/image"\ndomain = "boxes.example.org"')
    with pointed_at(server), Sandbox.create(metadata={"swe/image": "busybox"}) as sandbox:
        assert sandbox.files.exists("/bin/sh")
        assert sandbox.get_host(80) == f"80-{sandbox.sandbox_id}.boxes.example.org"


def test_the_native_api_sees_the_same_sandbox(spawn, client, mark):
    sandbox = spawn(metadata=mark)
    (box,) = client.list(labels=mark)
    assert box.id == sandbox.sandbox_id
    box.exec("echo native > /tmp/file")
    assert sandbox.files.read("/tmp/file") == "native\n"
    box.stop()
    assert not sandbox.is_running()


def test_connect_gives_a_handle_and_only_lengthens_the_timeout(spawn):
    sandbox = spawn(timeout=600)
    sandbox.files.write("/tmp/file", "first")
    assert Sandbox.connect(sandbox.sandbox_id, timeout=60).files.read("/tmp/file") == "first"
    assert seconds_left(sandbox) == pytest.approx(600, abs=30)
    sandbox.connect(timeout=1200)
    assert seconds_left(sandbox) == pytest.approx(1200, abs=30)


def test_set_timeout_lengthens_and_shortens(sandbox):
    assert seconds_left(sandbox) == pytest.approx(300, abs=30)
    sandbox.set_timeout(86400)
    assert seconds_left(sandbox) == pytest.approx(86400, abs=30)
    Sandbox.set_timeout(sandbox.sandbox_id, 60)
    assert seconds_left(sandbox) == pytest.approx(60, abs=30)


@pytest.mark.newest
def test_what_a_timeout_does(spawn):
    """One test, so that all wait together."""
    pausing = spawn(lifecycle={"on_timeout": "pause"})
    waking = spawn(lifecycle={"on_timeout": "pause", "auto_resume": True})
    spared, busy = spawn(), spawn()
    command = busy.commands.run("sleep 600", background=True)
    spared.set_timeout(1)
    spared.set_timeout(300)
    for sandbox in (pausing, waking, busy):
        sandbox.set_timeout(1)
    ending = spawn(timeout=1)

    with pytest.raises(e2b.SandboxNotRunningException):
        command.wait()
    eventually(lambda: not ending.is_running() and is_paused(pausing) and is_paused(waking))
    assert spared.is_running()

    with pytest.raises(e2b.TimeoutException):
        pausing.commands.run("true")
    assert output(pausing.connect(timeout=100), "echo back") == "back"
    assert seconds_left(pausing) == pytest.approx(100, abs=30)

    assert waking.get_info().lifecycle["auto_resume"]
    assert output(waking, "echo awake") == "awake"
    assert not is_paused(waking)
    assert seconds_left(waking) > 0


@pytest.mark.oldest
def test_beta_create():
    with Sandbox.beta_create(timeout=1, auto_pause=True) as sandbox:
        eventually(lambda: is_paused(sandbox))
        assert output(sandbox.connect(), "echo back") == "back"


def test_a_pause_keeps_files_and_processes(spawn, mark):
    sandbox = spawn(metadata=mark)
    command = sandbox.commands.run("head -n 1", background=True, stdin=True)
    command.disconnect()
    sandbox.files.write("/tmp/file", "kept")
    sandbox.beta_pause()
    assert is_paused(sandbox)
    assert not sandbox.is_running()
    assert listed(mark, state=[SandboxState.PAUSED]) == listed(mark) == [sandbox.sandbox_id]
    assert listed(mark, state=[SandboxState.RUNNING]) == []
    with pytest.raises(e2b.TimeoutException):
        sandbox.files.read("/tmp/file")
    assert is_paused(sandbox)

    resumed = Sandbox.connect(sandbox.sandbox_id)
    assert resumed.files.read("/tmp/file") == "kept"
    command = resumed.commands.connect(command.pid)
    resumed.commands.send_stdin(command.pid, "still here\n")
    assert command.wait().stdout == "still here\n"


@pytest.mark.slow
@pytest.mark.newest
def test_a_paused_sandbox_outlives_its_timeout(sandbox):
    sandbox.set_timeout(3)
    assert sandbox.pause()
    time.sleep(3.5)
    assert is_paused(sandbox)
    assert output(sandbox.connect(), "echo back") == "back"


@pytest.mark.newest
def test_a_paused_sandbox_can_be_killed(sandbox):
    assert Sandbox.pause(sandbox.sandbox_id)
    assert not sandbox.pause()
    assert sandbox.kill()


def test_list_filters_by_metadata(spawn, mark):
    odd = {"a key/é": "50% & a=b+c,\"'/é"}
    one, other = spawn(metadata=mark | odd), spawn(metadata=mark)
    assert set(listed(mark)) == {one.sandbox_id, other.sandbox_id}
    assert listed(mark | odd) == [one.sandbox_id]
    assert listed(mark | {"a key/é": "50%"}) == []
    assert Sandbox.list(SandboxQuery(mark | odd)).next_items()[0].metadata == mark | odd


def test_pages_are_newest_first_and_survive_a_kill(spawn, mark):
    made = [spawn(metadata=mark).sandbox_id for _ in range(5)]
    pages = Sandbox.list(SandboxQuery(mark), limit=2)
    assert [info.sandbox_id for info in pages.next_items()] == [made[4], made[3]]
    Sandbox.kill(made[3])
    pages = Sandbox.list(SandboxQuery(mark), limit=2, next_token=pages.next_token)
    assert [info.sandbox_id for info in pages.next_items()] == [made[2], made[1]]
    assert pages.has_next
    assert [info.sandbox_id for info in pages.next_items()] == [made[0]]
    assert not pages.has_next


@pytest.mark.newest
def test_list_by_order_template_and_start(spawn, mark, busybox):
    first = spawn(metadata=mark).sandbox_id
    time.sleep(0.01)
    between = now()
    second = spawn(busybox, metadata=mark).sandbox_id
    assert listed(mark, "asc") == [first, second]
    assert listed(mark, "desc") == [second, first]
    assert listed(mark, template=busybox) == [second]
    assert listed(mark, started_after=between) == [second]
    pages = Sandbox.list(SandboxQuery(mark), limit=1, order="asc")
    assert [pages.next_items()[0].sandbox_id for _ in range(2)] == [first, second]


def test_metrics(sandbox):
    sandbox.commands.run("head -c 20M /dev/urandom > /var/big; sync /var/big")
    (sample,) = sandbox.get_metrics()
    assert sample.cpu_count == sandbox.get_info().cpu_count
    assert sample.mem_total == sandbox.get_info().memory_mb << 20
    assert 0 < sample.mem_used <= sample.mem_total
    assert 0 <= sample.cpu_used_pct <= 100
    assert abs(now() - sample.timestamp) < timedelta(seconds=30)
    eventually(lambda: 20 << 20 <= sandbox.get_metrics()[0].disk_used <= sample.disk_total, 40)


@pytest.mark.newest
def test_metrics_keep_to_their_interval(sandbox):
    hour = timedelta(hours=1)
    assert len(sandbox.get_metrics(now() - hour, now() + hour)) == 1
    assert sandbox.get_metrics(now() - 2 * hour, now() - hour) == []


@pytest.mark.newest
def test_resources(spawn):
    sandbox = spawn(cpu_count=1, memory_mb=256)
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 256)
    assert output(sandbox, "cat /sys/fs/cgroup/memory.max") == str(256 << 20)


@pytest.mark.newest
def test_an_idempotency_key_makes_one_sandbox(spawn, mark):
    key = secrets.token_hex(16)
    first, again = (spawn(metadata=mark, idempotency_key=key) for _ in range(2))
    assert listed(mark) == [first.sandbox_id] == [again.sandbox_id]
    assert output(first, "echo 1") == output(again, "echo 1") == "1"
    with pytest.raises(e2b.SandboxException, match="409"):
        spawn(metadata=mark | {"other": "request"}, idempotency_key=key)


@pytest.mark.newest
def test_forks_have_the_files_and_lives_of_their_own(spawn, mark):
    sandbox = spawn(metadata=mark, envs={"GREETING": "hello"})
    sandbox.files.write("/root/file", "before")
    one, other = sandbox.fork(count=2, timeout=1000)
    with one, other:
        one.files.write("/root/file", "changed")
        assert other.files.read("/root/file") == sandbox.files.read("/root/file") == "before"
        assert seconds_left(one) == pytest.approx(1000, abs=30)
        assert output(one, "echo $GREETING $E2B_SANDBOX_ID") == f"hello {one.sandbox_id}"
        assert len(listed(mark)) == 3
        sandbox.kill()
        assert other.is_running()
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.fork(sandbox.sandbox_id)


@pytest.mark.newest
def test_a_snapshot_is_a_template(sandbox, spawn):
    name = f"snapshot-{secrets.token_hex(4)}"
    sandbox.files.write("/root/file", "first")
    unnamed = sandbox.create_snapshot()
    sandbox.files.write("/root/file", "second")
    named = sandbox.create_snapshot(name, mode="filesystem")
    assert any(name in each for each in named.names)
    assert sandbox.is_running()

    pages = sandbox.list_snapshots(limit=1)
    found = pages.next_items() + pages.next_items()
    assert {each.snapshot_id for each in found} == {unnamed.snapshot_id, named.snapshot_id}
    assert not pages.has_next
    assert Sandbox.list_snapshots(name=name).next_items() == [named]

    sandbox.kill()
    for template, text in ((unnamed.snapshot_id, "first"), (name, "second")):
        with spawn(template) as copy:
            assert copy.files.read("/root/file") == text
    for snapshot in (unnamed, named):
        assert Sandbox.delete_snapshot(snapshot.snapshot_id)
        assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(e2b.SandboxException, match="404"):
        spawn(name)


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        {},
        {"templateID": 1},
        {"templateID": "base", "timeout": -1},
        {"templateID": "base", "timeout": "soon"},
        {"templateID": "base", "metadata": {"a": 1}},
        {"templateID": "base", "envVars": {"A=B": "c"}},
    ],
    ids=str,
)
@pytest.mark.newest
def test_a_malformed_create(server, body):
    headers = {"X-API-Key": e2b_key(server.api_key), "Content-Type": "application/json"}
    status, reply = request(server, "POST", "/v2/sandboxes", headers, body)
    assert (status, json.loads(reply)["code"]) == (400, 400)
