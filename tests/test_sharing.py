"""Memory that sandboxes share: their layers' page cache, and merged pages."""

from pathlib import Path

import pytest

from harness import eventually, output
from harness.memory import MIB, Holder, host_settings

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("host_before")]

MERGING = "[memory]\nmerge = true\nmerge_pages_per_second = 100000"


def mergeable(box):
    """Whether the kernel may merge the pages of a new command."""
    return " mg" in output(box, "grep VmFlags /proc/self/smaps")


def test_a_layer_is_cached_once_for_all_its_readers(client, create, busybox):
    maker = create(busybox)
    digest = output(maker, "head -c 16m /dev/urandom >/data; md5sum /data")
    maker.pack_diff("shared-cache")
    growth = []
    for box in [create("shared-cache") for _ in range(3)]:
        before = box.stats().cache
        assert output(box, "md5sum /data") == digest
        growth.append(box.stats().cache - before)
    assert growth[0] > 12 * MIB
    assert max(growth[1:]) < 4 * MIB


def test_identical_pages_merge_and_keep_their_content(private_server):
    client = private_server(MERGING).client()
    boxes = client.create_many(3, "busybox", memory_mb=64)
    holders = [Holder(box, 8, merging=True) for box in boxes]

    # One copy stays.
    eventually(lambda: client.stats().node.merged > 15 * MIB, 30, "the pages to merge")

    def uncached():
        stats = client.stats()
        return stats.memory - stats.cache

    eventually(lambda: uncached() < 20 * MIB, 30, "the merged pages to be freed")
    for holder in holders:
        holder.assert_intact()


def test_only_sandboxes_created_under_the_setting_merge(private_server, host_before):
    server = private_server()
    client = server.client()
    earlier = client.create("busybox")
    assert not mergeable(earlier)
    assert host_settings() == host_before

    server.settings_file.write_text(MERGING)
    server.restart()
    during = client.create("busybox")
    assert (mergeable(earlier), mergeable(during)) == (False, True)

    server.settings_file.write_text("")
    server.restart()
    assert not mergeable(client.create("busybox"))


@pytest.mark.parametrize("end", ["exit", "reset"])
def test_merging_is_undone(private_server, host_before, end):
    server = private_server(MERGING)
    box = server.client().create("busybox")
    assert Path("/sys/kernel/mm/ksm/run").read_text() == "1\n"
    # The new server must put back what the first one found.
    server.restart()
    if end == "exit":
        box.stop()
        server.stop()
    else:
        server.kill()
        server.reset()
    assert host_settings() == host_before
