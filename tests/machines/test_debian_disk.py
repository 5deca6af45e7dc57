"""The disk that ./dev disk makes, with its own boot loader, kernel and systemd."""

import pytest

import dsec
from harness import ROOT, eventually, output, scaled

from .probes import check_nftables

pytestmark = pytest.mark.slow
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module")
def debian(client, slow_images):
    return client.images.import_(ROOT / "build/debian.qcow2", "machines/debian").name


@pytest.fixture
def box(create, debian):
    return create(debian, backend="vm")


def reboot(box):
    first = output(box, BOOT_ID)
    box.exec("systemctl reboot")
    # A command that meets the shutdown ends by a signal, with no output.
    eventually(lambda: box.exec(BOOT_ID).stdout.strip() not in ("", first), 60, "the next boot")


def test_it_is_a_whole_system(box):
    assert output(box, "cat /proc/1/comm") == "systemd"
    eventually(lambda: "default via" in output(box, "ip route"), 30, "DHCP")
    eventually(lambda: "root@" in box.console().text, 30, "the console's login")
    check_nftables(box)

    box.write("/dev/shm/file", "memory")
    box.pause()
    with box.fork(memory=True)[0] as copy:
        assert copy.read("/dev/shm/file") == b"memory"
    box.write("/file", "kept")
    reboot(box)
    assert output(box, "cat /file; test ! -e /dev/shm/file") == "kept"


def test_it_can_be_neither_packed_nor_graded(box):
    output(box, "true")
    with pytest.raises(dsec.UnsupportedError):
        box.pack_diff("machines/packed")
    with pytest.raises(dsec.UnsupportedError):
        box.verify(None, "true")


def test_it_boots_into_a_kernel_that_root_installs(box):
    first = output(box, "uname -r")
    box.upload(ROOT / "build/second-kernel.deb", "/kernel.deb")
    second = output(box, "dpkg-deb --field /kernel.deb Package").removeprefix("linux-image-")
    output(box, "dpkg --install /kernel.deb", timeout=scaled(120))
    reboot(box)
    assert output(box, "uname -r") == second != first


def test_the_rules_of_the_network_hold(private_server, mirror, slow_images):
    with private_server(mirror).client() as client:
        client.images.import_(ROOT / "build/debian.qcow2", "debian")
        box = client.create("debian", backend="vm", network=["service:mirror"])
        fetch = "curl -sf http://mirror.example.org/answer"
        eventually(lambda: box.exec(fetch).stdout == "42", 40, "the service")
        box.set_network([])
        assert box.exec(fetch).exit_code != 0
