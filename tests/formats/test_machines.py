"""A machine outlives an upgrade, and a disk image lies in the store for good."""

import lzma
import shutil

import pytest

import dsec
from boot_sector import GREETING, boot
from harness import Server, output

from .make_machines import FOLDER, SHAPE, folder_of_machine


@pytest.fixture(scope="module", params=sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
def sample(request):
    return request.param


@pytest.fixture(scope="module")
def server(sample):
    server = Server("[node]\nspare_cells = 0")
    server.data_dir.mkdir(0o700)
    shutil.copytree(sample / "store", server.data_dir / "store")
    with server:
        yield server


@pytest.fixture(scope="module")
def client(server, busybox_archive):
    with server.client() as connected:
        connected.images.import_(busybox_archive, "busybox")
        yield connected


@pytest.mark.parametrize("image", ["raw", "qcow2"])
def test_its_disk_images_boot(client, image):
    with boot(client, image) as box:
        assert box.console().data.endswith(GREETING)


def test_its_machine_is_forked_and_packed_unless_its_record_is_newer(server, client, sample):
    """The files take the place of a running machine's, whose QEMU keeps those that it has open."""
    with client.create("busybox", disk_mb=16, **SHAPE) as box:
        folder, record = folder_of_machine(server), (sample / "machine").read_bytes()
        (folder / "disk").unlink()
        (folder / "disk").write_bytes(lzma.decompress((sample / "disk.xz").read_bytes()))
        (folder / "machine").write_bytes(record)
        for copy in (*box.fork(1), client.create(box.pack_diff("packed").name)):
            with copy:
                assert output(copy, "test ! -e /bin/wc && cat /link") == "kept"

        (folder / "machine").write_bytes(record[:4] + b"\x09" + record[5:])
        with pytest.raises(dsec.PlatformError, match="started by a newer dsec"):
            box.fork(1)
