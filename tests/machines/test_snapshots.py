"""Machines start from a shared snapshot, which none can change and none is stuck with."""

import errno
import hashlib
import os
import re
import time
from pathlib import Path

import pytest

from harness import eventually, output
from harness.memory import MIB, filling, private_memory
from harness.server import MACHINE_CACHE

SMALL = {"backend": "microvm", "memory_mb": 128}
IDENTITY = "head -c 16 /dev/urandom | md5sum; cat /proc/sys/kernel/random/boot_id"


def digest_of(path):
    """It skips the holes, which are gigabytes."""
    size, digest, offset = path.stat().st_size, hashlib.sha256(), 0
    with path.open("rb", buffering=0) as file:
        while offset < size:
            try:
                offset = file.seek(offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            offset = file.seek(offset // MIB * MIB)
            piece = file.read(MIB)
            # Reading may turn a hole into data.
            if piece != bytes(len(piece)):
                digest.update(b"%d %b" % (offset, piece))
            offset += len(piece)
    return size, digest.hexdigest()


class Node:
    """A server that has the shared kernels, and snapshots of its own."""

    def __init__(self, private_server, cache):
        self.cache = cache
        for entry in MACHINE_CACHE.iterdir():
            if entry.name != "templates":
                (cache / entry.name).symlink_to(entry)
        self.settings = f'[vm]\ncache_dir = "{cache}"\n'
        self.server = private_server(self.settings)
        self.client = self.server.client()

    def create(self):
        return self.client.create("busybox", **SMALL)

    def made(self, with_image="no"):
        lines = [line for line in self.server.log().splitlines() if "template_made" in line]
        return sum(bool(re.search(f'"with_image": ?"{with_image}"', line)) for line in lines)

    def digests(self):
        return {path: digest_of(path) for path in self.cache.glob("templates/*/*")}


@pytest.fixture
def node(create, busybox, private_server, tmp_path):
    create(busybox, **SMALL).stop()  # Fills the shared cache.
    return Node(private_server, tmp_path)


def check_fresh(boxes):
    seen = [output(box, IDENTITY).splitlines() for box in boxes]
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [len(boxes)] * 2, seen
    for box in boxes:
        before = time.time()
        assert before - 2 <= int(output(box, "date +%s")) <= time.time() + 1


def test_clones_differ_and_never_change_their_snapshot(node):
    boxes = [node.create() for _ in range(3)]
    eventually(lambda: node.made(with_image="yes"), 30, "a snapshot with the image")
    eventually(lambda: not list(node.cache.glob("templates/*.new")), what="it to be stored")
    before = node.digests()
    assert {path.name for path in before} >= {"ram", "state"}
    boxes += [node.create() for _ in range(2)]
    check_fresh(boxes)
    for box in (boxes[0], boxes[-1]):
        idle = private_memory(box)
        assert output(box, "echo mine >/file; " + filling(100, 0)) == str(100 * MIB)
        eventually(lambda: private_memory(box) < idle + 50 * MIB, what="the pages to go back")  # noqa: B023
        box.pause()
        box.stop()
    assert node.digests() == before
    assert output(node.create(), "test ! -e /file && echo clean") == "clean"
    assert node.made() == 1


def cut_short(name):
    return lambda folder: os.truncate(folder / name, 1000)


def wipe_memory(folder):
    size = (folder / "ram").stat().st_size
    os.truncate(folder / "ram", 0)
    os.truncate(folder / "ram", size)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(cut_short("state"), id="short state"),
        pytest.param(cut_short("ram"), id="short memory", marks=pytest.mark.slow),
        pytest.param(wipe_memory, id="blank memory", marks=pytest.mark.slow),
        pytest.param(lambda folder: (folder / "ram").unlink(), id="absent", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_snapshot_is_rebuilt(node, damage):
    node.create().stop()
    [folder] = node.cache.glob("templates/*/")
    damage(folder)
    assert output(node.create(), "echo fine") == "fine"
    assert node.made() == 2


@pytest.mark.slow
def test_a_snapshot_from_another_kernel_is_not_loaded(create, busybox, node):
    with node.create() as box:
        first = output(box, "uname -r")
    other = output(create(busybox, backend="vm"), "uname -r")
    [image] = MACHINE_CACHE.glob(f"kernels/full/*/boot/vmlinuz-{other}")
    node.server.configure(f'{node.settings}kernels = "{image.parents[1]}"')
    node.server.restart()
    assert output(node.create(), "uname -r") == other != first
    assert node.made() == 2


@pytest.mark.slow
def test_a_snapshot_from_another_processor_is_not_loaded(node, tmp_path):
    with node.create() as box:
        accelerator = box.info().accelerator
    other = tmp_path / "cpuinfo"
    other.write_text(Path("/proc/cpuinfo").read_text().replace("model name\t:", "model name\t: A"))
    script = 'mount --bind "$0" /proc/cpuinfo; exec "$@"'
    node.server.wrapper = ["unshare", "--mount", "sh", "-ec", script, other]
    node.server.configure(f'{node.settings}accelerator = "{accelerator}"')
    node.server.restart()
    assert output(node.create(), "echo fine") == "fine"
    assert node.made() == 2


@pytest.mark.slow
def test_without_snapshots_each_machine_boots(node):
    node.server.configure(node.settings + "snapshots = false")
    node.server.restart()
    check_fresh([node.create() for _ in range(2)])
    assert (node.made(), node.digests()) == (0, {})
