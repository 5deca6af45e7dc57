"""The async client, whose streams and watches take other routes than the sync one's."""

import asyncio
import functools
import hashlib
import inspect
import random

import pytest

import e2b
from e2b import AsyncSandbox, FilesystemEventType, PtySize, SandboxQuery, SandboxState
from harness import scaled


@pytest.fixture(scope="module")
def loop():
    """One for all tests: the oldest client keeps its connections in a global."""
    with asyncio.Runner() as runner:
        yield runner


def with_sandbox(test):
    """Runs an async test, whose one argument is a new sandbox."""

    async def run():
        async with await AsyncSandbox.create() as sandbox:
            await asyncio.wait_for(test(sandbox), scaled(60))

    @functools.wraps(test)
    def wrapper(loop):
        loop.run(run())

    wrapper.__signature__ = inspect.signature(wrapper, follow_wrapped=False)
    return wrapper


async def read_until(queue, mark):
    shown = b""
    while mark not in shown:
        shown += await queue.get()


@with_sandbox
async def test_a_life(sandbox):
    await sandbox.set_timeout(100)
    assert len(await sandbox.get_metrics()) == 1
    await sandbox.beta_pause()
    assert (await sandbox.get_info()).state == SandboxState.PAUSED
    paused = await AsyncSandbox.list(SandboxQuery(state=[SandboxState.PAUSED])).next_items()
    assert sandbox.sandbox_id in [info.sandbox_id for info in paused]
    again = await AsyncSandbox.connect(sandbox.sandbox_id)
    assert await again.is_running()
    assert await again.kill()
    assert not await sandbox.is_running()


@pytest.mark.newest
@with_sandbox
async def test_copies(sandbox):
    await sandbox.git.init("/repo")
    await sandbox.update_network({"allow_internet_access": False})
    (copy,) = await sandbox.fork()
    async with copy:
        assert (await copy.git.status("/repo")).is_clean
        assert await copy.pause()
    snapshot = await sandbox.create_snapshot()
    assert await sandbox.list_snapshots().next_items() == [snapshot]
    assert await AsyncSandbox.delete_snapshot(snapshot.snapshot_id)


@with_sandbox
async def test_commands(sandbox):
    results = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(10)))
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(10)]

    first = await sandbox.commands.run("read a; echo $a; exit 3", background=True, stdin=True)
    await first.disconnect()
    assert [info.pid for info in await sandbox.commands.list()] == [first.pid]
    pieces = []
    again = await sandbox.commands.connect(first.pid, on_stdout=pieces.append)
    await sandbox.commands.send_stdin(first.pid, "hello\n")
    with pytest.raises(e2b.CommandExitException):
        await again.wait()
    assert (again.exit_code, again.stdout, "".join(pieces)) == (3, "hello\n", "hello\n")

    assert await (await sandbox.commands.run("sleep 600", background=True)).kill()
    with pytest.raises(e2b.TimeoutException):
        await sandbox.commands.run("sleep 600", timeout=0.3)


@pytest.mark.newest
@with_sandbox
async def test_streamed_input(sandbox):
    echoed = asyncio.Queue()
    command = await sandbox.commands.run(
        "cat", background=True, stdin=True, on_stdout=echoed.put_nowait
    )
    stream = sandbox.commands.stream_input(command.pid)
    for word in ("one", "two"):
        await stream.send(word)
        assert await echoed.get() == word
    await stream.close()
    await command.send_stdin(b"three")
    await command.close_stdin()
    assert (await command.wait()).stdout == "onetwothree"


@with_sandbox
async def test_a_terminal(sandbox):
    shown = asyncio.Queue()
    terminal = await sandbox.pty.create(PtySize(24, 80), shown.put_nowait)
    await sandbox.pty.resize(terminal.pid, PtySize(30, 100))
    await sandbox.pty.send_stdin(terminal.pid, b"stty size\n")
    await read_until(shown, b"30 100")
    assert await sandbox.pty.kill(terminal.pid)
    with pytest.raises(e2b.CommandExitException):
        await terminal.wait()


@pytest.mark.newest
@with_sandbox
async def test_a_terminal_can_be_joined_again(sandbox):
    first = await sandbox.pty.create(PtySize(24, 80), lambda _: None)
    await first.disconnect()
    shown = asyncio.Queue()
    again = await sandbox.pty.connect(first.pid, shown.put_nowait)
    stream = sandbox.pty.stream_input(first.pid)
    await stream.send(b"echo is $((6 * 7))\n")
    await read_until(shown, b"is 42")
    await stream.send(b"exit\n")
    await stream.close()
    assert (await again.wait()).exit_code == 0


@with_sandbox
async def test_files(sandbox):
    files = sandbox.files
    assert await files.make_dir("/top")
    await files.write("/top/a", "one")
    await files.write_files([{"path": f"/top/{name}", "data": b"\0\xff"} for name in "bc"])
    await files.rename("/top/a", "/top/d")
    await files.remove("/top/b")
    assert sorted(entry.name for entry in await files.list("/top")) == ["c", "d"]
    assert await files.read("/top/d") == "one"
    assert [piece async for piece in await files.read("/top/c", "stream")] == [b"\0\xff"]
    assert (await files.get_info("/top/c")).size == 2
    assert not await files.exists("/top/a")


@pytest.mark.newest
@with_sandbox
async def test_a_streamed_upload(sandbox):
    data = random.randbytes(1 << 20)

    async def pieces():
        for _ in range(3):
            yield data

    for gzip in (False, True):
        await sandbox.files.write(f"/{gzip}", pieces(), gzip=gzip)
        result = await sandbox.commands.run(f"sha256sum /{gzip}")
        assert result.stdout.split()[0] == hashlib.sha256(data * 3).hexdigest()


@with_sandbox
async def test_a_streamed_watch(sandbox):
    await sandbox.files.make_dir("/w/deep")
    events = asyncio.Queue()
    watch = await sandbox.files.watch_dir("/w", events.put_nowait, recursive=True)
    await sandbox.commands.run("echo > /w/deep/file")
    for kind in (FilesystemEventType.CREATE, FilesystemEventType.WRITE):
        event = await events.get()
        assert (event.type, event.name) == (kind, "deep/file")
    await watch.stop()
    with pytest.raises(e2b.NotFoundException):
        await sandbox.files.watch_dir("/missing", events.put_nowait)


@with_sandbox
async def test_a_watch_ends_with_its_sandbox(sandbox):
    ends = asyncio.Queue()
    await sandbox.files.watch_dir("/tmp", lambda _: None, ends.put_nowait)
    await sandbox.kill()
    assert isinstance(await ends.get(), e2b.TimeoutException)
