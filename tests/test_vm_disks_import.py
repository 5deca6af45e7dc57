"""Importing bootable disks."""

import os
import subprocess

import pytest

import dsec
from boot_sector import boot, echo_disk
from cli_driver import cli_fixture  # noqa: F401
from harness.sanitizers import skip_if_sanitized
from harness.stores import Folder


def qemu_img(*arguments):
    subprocess.run(["qemu-img", *map(str, arguments)], check=True, capture_output=True)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return echo_disk(tmp_path_factory.mktemp("disks") / "echo.raw")


def test_a_qcow2_disk_is_one_layer_that_boots_and_only_as_a_vm(client, cli, raw, tmp_path):
    disk = tmp_path / "echo.qcow2"
    qemu_img("convert", "-c", "-O", "qcow2", raw, disk)
    image = cli.json("image", "import", disk, "disks/echo")
    assert len(image["layers"]) == 1
    assert client.images.import_(disk, "disks/again").digest == image["digest"]
    with boot(client, "disks/echo") as box:
        assert box.info().backend == "vm"
    for backend in ("container", "microvm"):
        with pytest.raises(dsec.CallerError, match='"vm"'):
            client.create("disks/echo", backend=backend)


def test_zeros_cost_nothing_in_the_store_or_in_memory(private_server, raw, tmp_path):
    store = Folder(tmp_path / "store")
    server = private_server(store.settings, busybox=False)
    disk = tmp_path / "large.raw"
    with disk.open("wb") as file:
        file.write(raw.read_bytes()[:512])
        file.seek(300_000_001)
        file.write(os.urandom(100_000))
        file.truncate((512 << 20) + 512)
    before = server.memory_mb()
    with server.client() as client:
        peaks = []
        image = client.images.import_(
            disk, "large", progress=lambda _: peaks.append(server.memory_mb())
        )
    assert 100_000 < image.layers[0].size <= 256 << 10
    assert sum(store.sizes().values()) < 256 << 10
    skip_if_sanitized()
    assert max(peaks) < before + 32


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-b {raw} -F raw", "names a backing file"),
        ("-o data_file={folder}/data", "names an external data file"),
        (
            "--object secret,id=key,data=x -o encrypt.format=aes,encrypt.key-secret=key",
            "is encrypted",
        ),
    ],
)
def test_a_disk_that_needs_anything_else_is_refused(client, raw, tmp_path, options, words):
    disk = tmp_path / "needy.qcow2"
    qemu_img("create", "-f", "qcow2", *options.format(raw=raw, folder=tmp_path).split(), disk, "1M")
    with pytest.raises(dsec.InvalidImageError, match=words):
        client.images.import_(disk, "disks/needy")
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect("disks/needy")


@pytest.mark.parametrize("options", [{"at": "/opt"}, {"env": {"A": "1"}}])
def test_a_disk_takes_no_place_and_no_variables(client, raw, options):
    with pytest.raises(dsec.InvalidArgumentError, match="neither at nor env"):
        client.images.import_(raw, "disks/placed", **options)
