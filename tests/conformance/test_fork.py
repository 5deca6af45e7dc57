"""fork starts copies of one instant's files, and the freeze that takes them does no harm."""

import concurrent.futures
import contextlib
import fcntl
import os
import secrets
import signal
import time
from pathlib import Path

import pytest

import dsec
from harness import eventually, output, scaled, sleeping
from harness.loading import content, hidden
from harness.trees import tree

# Moves one count through a mapping, a plain write and a rename, in that order.
WRITER = """
import mmap, os
os.chdir("/tmp")
with open("mapped", "wb") as file:
    file.write(bytes(1 << 20))
mapped = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
plain = os.open("plain", os.O_WRONLY | os.O_CREAT)
for count in range(1, 10**9):
    text = b"%10d" % count
    mapped[:10] = text
    mapped[-10:] = text
    os.pwrite(plain, text, 0)
    with open("draft", "wb") as file:
        file.write(text)
    os.rename("draft", "renamed")
"""


@pytest.fixture
def fork():
    """`box.fork`, for copies that end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda box, *how, **options: [
            stack.enter_context(copy) for copy in box.fork(*how, **options)
        ]


def frozen(server):
    """Whether any of the server's sandboxes is frozen."""
    for flag in server.cgroups()[0].glob("*/*/work/cgroup.freeze"):
        with contextlib.suppress(OSError):
            if flag.read_text() == "1\n":
                return True
    return False


def pool_of(server):
    return Path(f"/proc/{server.pid}/root{server.data_dir}/pool")


def disks(server):
    return os.listdir(pool_of(server))


@contextlib.contextmanager
def blocked_pool(server):
    """Holds up every write to the server's own pool, and so a snapshot, as a slow disk would."""
    fifreeze, fithaw = 0xC0045877, 0xC0045878
    folder = os.open(pool_of(server), os.O_RDONLY)
    try:
        assert os.fstat(folder).st_dev != server.data_dir.stat().st_dev
        fcntl.ioctl(folder, fifreeze)
        try:
            yield
        finally:
            fcntl.ioctl(folder, fithaw)
    finally:
        os.close(folder)


def test_copies_are_alike_and_independent(create, busybox, fork):
    box = create(
        busybox, cpus=0.5, memory_mb=96, job="forks", labels={"a": "b"}, env={"A": "1"},
        secrets={"KEY": "hush"}, user="nobody", cwd="/tmp/app", stop_after=500,
    )  # fmt: skip
    output(box, "echo first > f; sleep 4141 &")
    copies = fork(box, 3)
    assert len({box.id, *(copy.id for copy in copies)}) == 4
    for copy in copies:
        for field in ("image", "cpus", "memory_mb", "job", "labels", "stop_after", "secret_names"):
            assert getattr(copy.info(), field) == getattr(box.info(), field)
        assert output(copy, "echo $A $KEY $(id -un) $PWD") == "1 hush nobody /tmp/app"
        assert sleeping(copy, 4141) == 0
        output(copy, f"echo {copy.id} >> f")
    assert output(box, "cat f; rm f") == "first"
    assert sleeping(box, 4141) == 1
    box.stop()
    for copy in copies:
        assert output(copy, "cat f") == f"first\n{copy.id}"
    assert output(fork(copies[0])[0], "cat f") == f"first\n{copies[0].id}"


@pytest.mark.containers_only("tests/machines/test_fork.py has what the others do")
def test_a_container_refuses_to_fork_its_memory(create, busybox):
    with pytest.raises(dsec.UnsupportedError, match="memory"):
        create(busybox).fork(memory=True)


@pytest.mark.sample
def test_a_copy_starts_whatever_was_deleted(create, busybox, fork):
    box = create(busybox, user="nobody", cwd="/tmp/app")
    output(box, "rm -r /tmp/app /etc/passwd; echo mine > /etc/hosts", user="root", cwd="/")
    [copy] = fork(box)
    assert output(copy, "ls /tmp; cat /etc/hosts", user="0", cwd="/") == "mine"


@pytest.mark.core
def test_the_files_are_those_of_one_instant(box, create, fork):
    box.spawn(["python3", "-c", WRITER])
    eventually(lambda: box.exec("test -e /tmp/renamed").exit_code == 0)
    name = f"busy/{secrets.token_hex(4)}"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        forks = [pool.submit(fork, box, 2) for _ in range(3)]
        image = pool.submit(box.pack_diff, name)
        groups = [future.result() for future in forks] + [[create(image.result().name)]]
    show = "cd /tmp; head -c 10 mapped; tail -c 10 mapped; cat plain renamed"
    for group in groups:
        [seen] = {output(copy, show) for copy in group}
        counts = list(map(int, seen.split()))
        assert len(counts) == 4
        assert counts == sorted(counts, reverse=True)
        assert counts[0] - counts[-1] <= 1
    last = output(box, "cat /tmp/renamed")
    eventually(lambda: output(box, "cat /tmp/renamed") != last, what="the writer to go on")


@pytest.mark.core
def test_each_copy_has_its_own_disk_limit(create, busybox, fork, backend):
    no_room = "quota exceeded" if backend == "container" else "No space left"
    box = create(busybox, disk_mb=32)
    write = "dd if=/dev/zero bs=1M count={} of={} conv=fsync"
    output(box, write.format(20, "/shared"))
    first, second = fork(box, 2)
    assert no_room in first.exec(write.format(20, "/more")).stderr
    for other in (box, second):
        output(other, write.format(6, "/more"))
    [full] = fork(first)
    assert no_room in full.exec(write.format(6, "/again")).stderr
    output(full, "rm /shared /more")
    eventually(lambda: full.exec(write.format(20, "/again")).exit_code == 0, 40)


def test_a_fork_costs_neither_side_any_of_its_limit(create, fork):
    box = create(disk_mb=32)
    output(box, "dd if=/dev/urandom of=/db bs=1M count=22 conv=fsync")
    [copy] = fork(box)
    overwrite = """set -e; for at in $(seq 0 21); do
        dd if=/dev/zero of=/db bs=900K count=1 seek=${at}M oflag=seek_bytes conv=notrunc,fsync
    done"""
    for either in (box, copy):
        output(either, overwrite)


@pytest.mark.core
@pytest.mark.containers_only("ext4 shares no blocks")
def test_files_that_share_blocks_still_do_in_a_copy(create, fork):
    box = create(disk_mb=32)
    output(
        box,
        """set -e; mkdir /w; cd /w; head -c 12345678 /dev/urandom > 0
        for n in 1 2 3 4 5; do cp --reflink=always 0 $n; done
        echo changed | dd of=2 bs=1 seek=5000000 conv=notrunc; echo more >> 3
        truncate -s 100000 4; fallocate -p -o 1M -l 1M 5""",
    )
    [copy] = fork(box)
    assert tree(copy, "/w") == tree(box, "/w")
    output(copy, "dd if=/dev/zero of=/more bs=1M count=10 conv=fsync")


@pytest.mark.containers_only("a machine's disk is copied whole")
def test_an_unfinished_upload_is_not_copied(create, busybox, fork):
    box = create(busybox)
    reader, writer = os.pipe()
    with open(reader, "rb") as source, concurrent.futures.ThreadPoolExecutor() as pool:
        with open(writer, "wb", buffering=0) as sink:
            upload = pool.submit(box.write, "/tmp/upload", source)
            sink.write(bytes(1 << 20))
            eventually(lambda: output(box, "ls -A /tmp"), what="the upload to begin")
            [copy] = fork(box)
        upload.result()
    assert output(copy, "ls -A /tmp") == ""


def test_the_service_starts_again_and_a_failure_leaves_no_copy(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        box = client.create(
            "busybox", secrets={"KEY": "hush-hush"},
            start="test ! -e /broken && echo hush-hush >> /starts && exec httpd -f -p 80 -h /",
            ready="wget -qO- 127.0.0.1/starts",
        )  # fmt: skip
        server.restart()
        assert not any(b"hush-hush" in f.read_bytes() for f in server.data_dir.glob("node.db*"))
        with box.fork()[0] as copy:
            assert output(copy, "wget -qO- 127.0.0.1/starts") == "hush-hush\nhush-hush"
            assert output(copy, "echo $KEY") == "hush-hush"
        output(box, "touch /broken")
        with pytest.raises(dsec.NotReadyError):
            box.fork(3)
        assert [found.id for found in client.list()] == [box.id]
        eventually(lambda: len(disks(server)) == 1, what="the copies' disks to go")


def test_admission_and_repeats(private_server):
    server = private_server("[node]\nmax_sandboxes = 4\ncreate_queue_timeout = 0.3")
    with server.client() as client, server.client(retry_for=0) as impatient:
        box = client.create("busybox")
        for count in (0, -1, 1001):
            with pytest.raises(dsec.InvalidArgumentError, match="count"):
                box.fork(count)
        with pytest.raises(dsec.LimitExceededError, match="max_sandboxes"):
            box.fork(4)
        ids = [copy.id for copy in box.fork(2, op_id="once")]
        with pytest.raises(dsec.OverloadedError, match="max_sandboxes"):
            impatient.get(box.id).fork(2)
        assert len(box.fork(1)) == 1

        server.restart()
        box.stop()
        assert [copy.id for copy in box.fork(2, op_id="once")] == ids
        with pytest.raises(dsec.ConflictError):
            box.fork(3, op_id="once")
        with pytest.raises(dsec.SandboxStoppedError):
            box.fork()
        assert len(client.list()) == 3


def test_a_stop_during_forks_leaves_nothing(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        box = client.create("busybox")
        output(box, "echo mine > /f")

        def fork_until_stopped():
            with contextlib.suppress(dsec.SandboxStoppedError):
                while True:
                    with box.fork()[0] as copy:
                        assert output(copy, "cat /f") == "mine"

        forks = [pool.submit(fork_until_stopped) for _ in range(4)]
        eventually(lambda: server.log().count('"forked"') >= 4)
        box.stop()
        for future in forks:
            future.result()
        eventually(lambda: not disks(server), what="all disks to go")


@pytest.mark.containers_only("it watches a container's freezer")
def test_a_server_killed_in_a_fork_leaves_nothing_frozen_or_half_made(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        box = client.create("busybox")
        with blocked_pool(server):
            forking = pool.submit(box.fork, 3)
            eventually(lambda: frozen(server), what="the freeze")
            os.kill(server.pid, signal.SIGKILL)
        server.kill()
        eventually(lambda: not frozen(server), what="the thaw")
        server.start()
        assert [output(copy, "echo up") for copy in forking.result()] == ["up"] * 3
        assert len(client.list()) == 4
        eventually(lambda: len(disks(server)) == 4, what="the snapshots to go")


@pytest.mark.containers_only("it watches a container's freezer")
def test_frozen_time_does_not_count_against_a_timeout(private_server):
    server = private_server("[node]\nspare_cells = 0\nmax_stall_share = 1")
    with server.client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        box = client.create("busybox")
        limit, pause = scaled(1.5), scaled(1)

        def timed(run, mark):
            started = time.monotonic()
            result = run(f"touch /dev/shm/{mark}; sleep 999", limit)
            return result, time.monotonic() - started

        runs = [pool.submit(timed, box.exec, "a"), pool.submit(timed, box.shell().run, "b")]
        eventually(lambda: len(box.listdir("/dev/shm")) == 2)
        with blocked_pool(server):
            forking = pool.submit(box.fork)
            eventually(lambda: frozen(server), what="the freeze")
            if any(run.done() for run in runs):
                pytest.skip("this machine is too busy: the time ran out before the freeze")
            time.sleep(pause)
        for result, took in (run.result() for run in runs):
            assert result.outcome == "timeout"
            assert limit <= result.duration <= took - pause
        assert len(forking.result()) == 1


@pytest.mark.containers_only("it watches a container's freezer")
def test_a_process_that_waits_for_a_layer_does_not_hang_a_fork(loading):
    server, client = loading("read_deadline = 600\n[server]\nqueue_timeout = 1")
    box = client.create("data")
    output(box, "cat /bin/busybox /etc/passwd /etc/group > /dev/null")
    with hidden(server.store):
        box.spawn("cat /data/a > /a; echo done > /done")
        eventually(lambda: client.images.stats().fetch_retries > 0, what="the read to wait")
        with pytest.raises(dsec.StalledError, match="could not be frozen"):
            box.fork()
        eventually(lambda: not frozen(server), what="the thaw")
    eventually(lambda: box.exec("test -s /done").exit_code == 0, 30)
    assert box.fork()[0].read("/a") == content("a")
