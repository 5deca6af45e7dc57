"""Layers are fetched on first touch, once, into a bounded cache, by a process that lives on."""

import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, within
from harness.loading import (
    MIB,
    content,
    data_processes,
    files_in,
    flip_a_bit,
    hidden,
    holder_of,
    layer_mounts,
    loop_devices,
    metadata_of,
    reads_well,
)


def unmounted(client):
    return eventually(lambda: client.images.stats().layers_mounted == 0, what="the unmount")


def test_a_cold_start_fetches_what_it_reads(loading):
    _, client = loading()
    assert client.images.stats().bytes_loaded == 0
    box = client.create("data")
    assert reads_well(box, "a")
    box.exec("for at in 3 8 13 18; do dd if=/data/big bs=4k skip=$((at * 256)) count=1; done")
    assert MIB < client.images.stats().bytes_loaded < 8 * MIB


def test_many_sandboxes_fetch_each_chunk_once(loading):
    server, client = loading("read_mb_per_second = 50")
    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(lambda _: reads_well(client.create("data"), "big"), range(12)))
    stats = client.images.stats()
    assert (stats.chunks_refetched, stats.layers_mounted) == (0, 1)
    stored = sum(path.stat().st_size for path in files_in(server.store))
    assert 20 * MIB < stats.bytes_fetched < stored


def test_a_sequential_reader_is_fetched_ahead_of(loading):
    _, client = loading()
    box = client.create("data")
    box.exec("head -c 4096 /data/big | md5sum")
    before = client.images.stats().bytes_loaded
    box.exec("head -c 8388608 /data/big | md5sum")
    eventually(lambda: client.images.stats().bytes_loaded > before + 10 * MIB)
    assert client.images.stats().bytes_loaded < before + 18 * MIB


def test_the_cache_keeps_to_its_limit_and_drops_the_oldest(loading):
    server, client = loading("cache_mb = 16")
    box = client.create("data")
    assert reads_well(box, "a")
    oldest = holder_of(server.data_dir / "cache", "a")
    assert reads_well(box, "big")
    kept = sum(path.stat().st_size for path in files_in(server.data_dir / "cache"))
    assert 14 * MIB < kept <= client.images.stats().cache_bytes <= 16 * MIB
    assert not oldest.exists()
    with pytest.raises(dsec.Error, match=r"store\.cache_mb is 16") as refusal:
        client.images.prefetch("data")
    assert refusal.value.code == "limit_exceeded"


def test_the_cache_outlasts_its_process_and_a_damaged_entry_is_fetched_again(loading):
    server, client = loading()
    with client.create("data") as box:
        assert reads_well(box, "a")
    assert server.stop() == 0
    assert data_processes(server) == []
    flip_a_bit(holder_of(server.data_dir / "cache", "a"))
    server.start()
    assert reads_well(client.create("data"), "a")
    stats = client.images.stats()
    assert stats.cache_damaged == 1
    assert 1 <= stats.chunks_fetched < stats.cache_hits


def test_reads_work_without_a_cache(loading):
    server, client = loading()
    shutil.rmtree(server.data_dir / "cache", ignore_errors=True)
    (server.data_dir / "cache").write_text("in the way")
    assert reads_well(client.create("data"), "a")
    assert client.images.stats().cache_bytes == 0
    with pytest.raises(dsec.Error, match="cannot be written"):
        client.images.prefetch("data")


def test_a_prefetched_image_needs_no_store(loading):
    server, client = loading("read_deadline = 1")
    client.images.prefetch("data")
    with hidden(server.store):
        box = client.create("data")
        assert reads_well(box, "big")
    eventually(lambda: files_in(server.store / "pins"), what="the pin that had to wait")


@pytest.mark.core
def test_sandboxes_read_on_while_the_server_is_down(loading):
    server, client = loading()
    box = client.create("data")
    reader = box.spawn("sleep 1; md5sum /data/a /data/b > /dev/null && cp /data/b /tmp/copy")
    [before] = data_processes(server)
    server.kill()
    cache = server.data_dir / "cache"
    tail = content("b")[-32:]
    eventually(lambda: any(tail in path.read_bytes() for path in files_in(cache)))
    server.start()
    assert reader.wait().exit_code == 0
    assert box.read("/tmp/copy") == content("b")
    assert reads_well(box, "c")
    assert data_processes(server) == [before]

    # The same mount, so a new sandbox finds all that in the page cache.
    with hidden(cache), hidden(server.store / "chunks"):
        assert reads_well(client.create("data"), "c")
    assert layer_mounts(before) == 1


def test_a_restarted_server_may_name_another_store(loading, busybox_archive):
    server, client = loading()
    box = client.create("data")
    server.stop()
    moved = server.store.rename(server.folder / "moved")
    server.settings_file.write_text(f'[store]\nlocation = "{moved}"')
    server.start()
    assert reads_well(box, "a")

    server.settings_file.write_text(f'[store]\nlocation = "{server.folder}/empty"')
    server.restart()
    assert reads_well(box, "b")
    client.images.import_(busybox_archive, "busybox")
    assert client.create("busybox").exec("echo new").stdout == "new\n"


def test_a_busy_data_process_empties_a_long_log(loading):
    server, client = loading()
    client.images.prefetch("data")
    log = server.data_dir / "data-process/log"
    os.truncate(log, 17 * MIB)
    client.images.prefetch("data")
    assert log.stat().st_size < MIB


def test_an_unused_layer_is_unmounted_and_unpinned(loading):
    server, client = loading("unmount_after = 0.2")
    [process] = data_processes(server)
    with client.create("data") as box:
        server.restart()
        box.exec("sleep 0.5")
        assert (layer_mounts(server.pid), layer_mounts(process)) == (1, 1)
        assert len(files_in(server.store / "pins")) == 1
        assert reads_well(box, "a")
    unmounted(client)
    assert (layer_mounts(server.pid), layer_mounts(process)) == (0, 0)
    eventually(lambda: not files_in(server.store / "pins"), what="the pin to go")
    assert reads_well(client.create("data"), "b")


def test_a_stuck_layer_holds_up_no_other_create(loading, busybox_archive):
    server, client = loading()
    client.create("data")
    [layer] = client.images.import_(busybox_archive, "other").layers
    index = server.store / "layers" / layer.digest.removeprefix("sha256:")
    with ThreadPoolExecutor(40) as pool:
        with hidden(metadata_of(index)):
            stuck = [pool.submit(client.create, "other") for _ in range(40)]
            eventually(lambda: client.images.stats().fetch_retries > 1)
            with within(3):
                assert client.create("data").exec("true").exit_code == 0
            assert not any(create.done() for create in stuck)
        assert stuck[0].result().exec("echo late").stdout == "late\n"


def test_layers_load_through_loop_devices(loading, monkeypatch):
    """No kernel mounts EROFS from a file on tmpfs, so this is how Linux 6.1 does it."""
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    server, client = loading("unmount_after = 0")
    with client.create("data") as box:
        assert reads_well(box, "a")
        assert len(loop_devices(server)) == 3, "the disk pool, the metadata and the data"
        with hidden(holder_of(server.store / "chunks", "c")):
            stuck = box.spawn("cat /data/c | wc -c")
            eventually(lambda: client.images.stats().fetch_retries > 0)
            assert reads_well(box, "b")
        assert stuck.wait().stdout == f"{MIB}\n"
    eventually(lambda: len(loop_devices(server)) == 1, what="the layer's devices to go")


def test_reset_leaves_nothing_even_while_a_read_waits(loading):
    server, client = loading()
    box = client.create("data")
    box.exec("cat /bin/busybox > /dev/null")
    [process] = data_processes(server)
    assert os.getsid(process) == process
    with hidden(server.store):
        box.spawn("cat /data/a")
        eventually(lambda: client.images.stats().fetch_retries > 0)
        server.stop(signal.SIGKILL)
        with within(15):
            server.reset()
    assert data_processes(server) == []
    eventually(lambda: not loop_devices(server), what="the loop devices to go")
