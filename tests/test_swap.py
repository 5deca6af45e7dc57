"""Swap that the server sets up, and the memory that it then takes back."""

import pytest

import dsec
from harness import eventually, output, scaled
from harness.memory import MIB, Holder, host_settings, private_memory, swap_areas

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("host_before")]


def swapping(kind, more=""):
    return f'[memory]\nswap = "{kind}"\nswap_mb = 256\n{more}'


@pytest.mark.parametrize("kind", [pytest.param("zram", marks=pytest.mark.core), "file"])
def test_a_pause_swaps_out_and_loses_nothing_across_a_restart(private_server, host_before, kind):
    server = private_server(swapping(kind))
    client = server.client()
    (area,) = swap_areas() - host_before["swap"]
    assert area.startswith("zram" if kind == "zram" else "swap")
    box = client.create("busybox", memory_mb=128)
    shell = box.shell()
    shell.run("word=kept; head -c 4m /dev/urandom >/dev/shm/file; sum=$(md5sum /dev/shm/file)")
    holder = Holder(box, 24)

    report = box.pause()

    assert report.not_reclaimed == ""
    assert min(report.reclaimed, report.swapped) > 0.9 * holder.size
    assert report.left < holder.size / 3
    assert private_memory(box) < holder.size / 3
    node = client.stats().node
    assert node.swap_total - node.swap_free > 0.9 * holder.size
    if kind == "zram" and not host_before["swap"]:
        assert holder.size / 8 < node.swap_stored < report.swapped

    server.restart()

    assert swap_areas() - host_before["swap"] == {area}
    assert box.info().state == "paused"
    assert box.stats().swap > 0.9 * holder.size
    check = shell.run('echo $word; [ "$sum" = "$(md5sum /dev/shm/file)" ]')
    assert (check.stdout, check.exit_code) == ("kept\n", 0)
    assert box.pause().swapped > 0.9 * holder.size
    holder.assert_intact()


def test_a_paused_job_is_swapped_out_afterwards(private_server):
    client = private_server(swapping("zram")).client()
    holders = [Holder(box, 8) for box in client.create_many(3, "busybox", job="j", memory_mb=64)]
    other = client.create("busybox", memory_mb=64)
    Holder(other, 8)
    job = client.job("j")

    assert job.pause().not_reclaimed == ""

    eventually(lambda: job.stats().swap > 22 * MIB, what="the job's memory to be swapped out")
    assert other.stats().swap == 0
    for holder in holders:
        holder.assert_intact()


@pytest.mark.core
def test_swap_does_not_raise_a_sandboxs_limit(private_server):
    box = private_server(swapping("zram")).client().create("busybox", memory_mb=32)
    fill = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]
    assert box.exec(fill).outcome == "oom"
    box.pause()
    assert box.exec(fill).outcome == "oom"
    assert output(box, "echo alive") == "alive"


@pytest.mark.parametrize("kind", ["zram", "file"])
def test_swap_stays_only_while_a_sandbox_may_need_it(private_server, host_before, kind):
    server = private_server(swapping(kind))
    box = server.client().create("busybox")
    holder = Holder(box, 8)
    box.pause()
    server.stop()
    assert swap_areas() > host_before["swap"]

    server.start()
    holder.assert_intact()
    box.stop()
    server.stop()
    assert host_settings() == host_before
    assert not (server.data_dir / "swap").exists()


@pytest.mark.parametrize("kind", ["zram", "file"])
def test_reset_removes_the_swap_of_a_killed_server(private_server, host_before, kind):
    server = private_server(swapping(kind))
    box = server.client().create("busybox")
    Holder(box, 8)
    assert box.pause().swapped > 0
    server.kill()
    server.reset()
    assert host_settings() == host_before
    assert not (server.data_dir / "swap").exists()


def test_by_default_the_host_is_left_alone(private_server, host_before):
    private_server().client().create("busybox").pause()
    assert host_settings() == host_before


@pytest.mark.core
def test_cold_pages_go_gradually_and_hot_ones_stay(private_server):
    settings = swapping("zram", f"cold_after = {scaled(0.3)}\ncold_share = 0.15")
    box = private_server(settings).client().create("busybox", memory_mb=128)
    # It rewrites its one block for ever.
    hot = box.spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=4M"])
    (status,) = (f"/proc/{process.pid}/status" for process in box.processes())
    cold = Holder(box, 32)
    seen = set()

    def half_gone():
        stats = box.stats()
        assert stats.paused == 0
        seen.add(stats.swap // (2 * MIB))
        return stats.swap > cold.size / 2

    eventually(half_gone, 30, "half of the cold pages to go")

    assert len(seen) >= 3, "they went all at once"
    assert int(output(box, f"grep VmSwap {status}").split()[1]) < 2048
    cold.assert_intact()
    hot.signal("TERM")
    assert hot.wait().signal == 15


def test_a_timeout_spent_on_swapping_back_in_is_a_platform_fault(private_server):
    server = private_server(swapping("zram", "[node]\nmax_stall_share = 0.2"))
    box = server.client(retry_for=0).create("busybox")
    output(box, "dd if=/dev/urandom of=/dev/shm/data bs=1M count=48 2>/dev/null")
    assert box.pause().swapped > 40 * MIB
    with pytest.raises(dsec.StalledError):
        box.exec("while :; do cat /dev/shm/data >/dev/null; done", timeout=0.3)
