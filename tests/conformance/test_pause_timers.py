"""What pauses a sandbox by itself, and which clocks run while it is paused."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import becomes, output, scaled


def test_pause_after_pauses_an_idle_sandbox_every_time(create, busybox):
    box = create(busybox, pause_after=scaled(0.2), start="while :; do sleep 0.05; done")
    for n in range(3):
        asked = time.time()
        box.write("/unsynced", str(n))
        # Neither the background process nor this polling counts as use.
        info = becomes(box, "paused")
        assert (info.paused_by, info.pause_after) == ("idle", scaled(0.2))
        assert info.paused_at >= asked + scaled(0.19)
        assert output(box, "cat /unsynced") == str(n)


def test_pause_after_never_interrupts_a_foreground_command(create, busybox):
    box = create(busybox, pause_after=scaled(0.1))
    shell, script = box.shell(), f"sleep {scaled(0.5)}"
    waits = [
        lambda: box.exec(script),
        lambda: shell.run(script),
        lambda: box.spawn(script).wait(),
    ]
    # A frozen command would not end until the sandbox is stopped, since nothing resumes it.
    with ThreadPoolExecutor() as pool, box:
        assert [pool.submit(wait).result(scaled(20)).exit_code for wait in waits] == [0, 0, 0]
        assert becomes(box, "paused").paused_by == "idle"


def test_stop_after_counts_through_an_idle_pause_but_not_the_callers(create, busybox):
    timers = {"pause_after": scaled(0.1), "stop_after": scaled(1.5)}
    held = create(busybox, **timers)
    becomes(held, "paused")
    held.pause()
    idle = create(busybox, **timers)
    becomes(idle, "paused")
    assert "idle" in becomes(idle, "stopped").reason
    assert (held.state, held.info().paused_by) == ("paused", "caller")
    resumed = time.time()
    held.resume()
    assert becomes(held, "stopped").ended_at >= resumed + scaled(1.4)


def test_max_lifetime_ends_a_paused_sandbox(create, busybox):
    box = create(busybox, max_lifetime=scaled(1))
    box.pause()
    becomes(box, "stopped")
    with pytest.raises(dsec.SandboxStoppedError, match="lifetime"):
        box.exec("true")


def test_keep_paused_bounds_the_callers_pause_across_a_restart(private_server):
    server = private_server(f"[sandbox]\nkeep_paused = {scaled(1)}")
    with server.client() as client:
        idle = client.create("busybox", pause_after=scaled(0.1))
        becomes(idle, "paused")
        resumed, held = client.create_many(2, "busybox")
        resumed.pause()
        resumed.resume()
        asked = time.time()
        held.pause()
        server.restart()
        info = becomes(held, "stopped")
        assert "keep_paused" in info.reason
        assert info.ended_at >= asked + scaled(0.95)
        assert (idle.info().paused_by, resumed.state) == ("idle", "running")


def test_the_servers_pause_after_is_a_default_that_outlives_a_restart(private_server):
    server = private_server(f"[sandbox]\npause_after = {scaled(0.3)}")
    with server.client() as client:
        never, usual = client.create("busybox", pause_after=0), client.create("busybox")
        server.restart()
        usual.resume()
        assert becomes(usual, "paused").pause_after == scaled(0.3)
        assert (never.state, never.info().pause_after) == ("running", None)
        with pytest.raises(dsec.InvalidArgumentError, match="pause_after"):
            client.create("busybox", pause_after=-1)
