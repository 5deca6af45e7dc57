"""Layers reach a machine as mapped memory or as block devices, and load on demand either way."""

import pytest

from harness import output
from harness.loading import MIB, hidden, layer_fault, reads_well
from harness.oci import layer

DAX_OR_BLOCK = ["", pytest.param("[vm]\ndax_mb = 0", marks=pytest.mark.slow)]


def mapped_devices(box):
    return sum(name.startswith("pmem") for name in output(box, "ls /sys/block").split())


def guest_cache(box):
    return int(output(box, "grep ^Cached: /proc/meminfo").split()[1]) * 1024


@pytest.mark.parametrize("settings", DAX_OR_BLOCK, ids=["dax", "block"])
def test_only_what_is_read_is_fetched_and_only_blocks_are_cached_twice(loading, settings):
    _, client = loading(settings)
    box = client.create("data", backend="microvm")
    assert reads_well(box, "a")
    assert MIB < client.images.stats().bytes_loaded < 12 * MIB
    before = guest_cache(box)
    assert reads_well(box, "big")
    assert client.images.stats().bytes_loaded > 21 * MIB
    growth = guest_cache(box) - before
    assert mapped_devices(box) == (0 if settings else 1)
    assert growth > 18 * MIB if settings else growth < 2 * MIB


@pytest.mark.parametrize("settings", DAX_OR_BLOCK, ids=["dax", "block"])
def test_a_layer_that_cannot_be_read_is_the_platforms_fault(loading, settings):
    server, client = loading(f"read_deadline = 0.5\n{settings}")
    box = client.create("data", backend="microvm")
    output(box, "cat /bin/busybox /etc/passwd /etc/group >/dev/null")
    with hidden(server.store), layer_fault():
        box.exec("md5sum /data/big")


@pytest.mark.parametrize("depth", [10, pytest.param(127, marks=pytest.mark.slow)])
def test_a_deep_stack_goes_on_in_block_devices(client, create, busybox, backend, tmp_path, depth):
    names = []
    for n in range(depth):
        files = {f"each/{n}": "", "top": str(n)}
        (tmp_path / "tar").write_bytes(layer({**files, "each/.wh.0": ""} if n == 9 else files))
        names.append(client.images.import_(tmp_path / "tar", f"machines/deep:{n}").name)
    box = create(busybox, backend=backend, layers=names)
    assert output(box, "ls /each | wc -l; cat /top").split() == [str(depth - 1)] * 2
    assert mapped_devices(box) == 8


@pytest.mark.slow
def test_a_layer_beyond_the_budget_is_a_block_device(loading, tmp_path):
    _, client = loading("[vm]\ndax_mb = 16")
    (tmp_path / "tar").write_bytes(layer({"small": "mapped"}))
    client.images.import_(tmp_path / "tar", "small")
    box = client.create("data", backend="microvm", layers=["small"])
    assert (reads_well(box, "big"), box.read("/small"), mapped_devices(box)) == (True, b"mapped", 1)
