"""A bad image is refused by name, and leaves nothing behind."""

import gzip
import json
import os
import struct
import subprocess
import tarfile

import pytest

import dsec
from harness import Server
from harness.builds import tar_of
from harness.oci import Layout, digest_of, layer, layout_of, skopeo_copy

FINE = layer({"fine": "text"})


@pytest.fixture(scope="module")
def strict():
    with Server("[image]\nmax_size_mb = 2\nmax_entries = 50\nmax_layers = 3\n") as running:
        yield running


@pytest.fixture
def refused(strict, tmp_path):
    def check(source, words, error=dsec.InvalidImageError, name="bad"):
        if isinstance(source, bytes):
            (tmp_path / "archive").write_bytes(source)
            source = tmp_path / "archive"
        with strict.client() as client:
            with pytest.raises(error, match=words):
                client.images.import_(source, name)
            assert client.images.list() == []
        assert [*strict.data_dir.glob("store/chunks/*/*"), *strict.data_dir.glob("imports/*")] == []

    return check


def test_truncated(refused, tmp_path):
    tar = layer({"a": "1", "b": "2"})
    refused(tar[:700], "truncated")
    refused(tar[:1024], "truncated")
    refused(gzip.compress(tar)[:-3], "truncated")
    saved = tmp_path / "saved"
    skopeo_copy(layout_of(tmp_path / "oci", [tar]), f"docker-archive:{saved}")
    refused(saved.read_bytes()[:-1024], "truncated")


def test_empty_or_not_an_archive(refused, tmp_path):
    refused(b"", "empty")
    refused(layer({}), "empty")
    refused(layout_of(tmp_path / "oci", []), "empty")
    refused(b"<html>Not Found</html>", "not a tar")


def test_path_that_leaves_the_root(refused, tmp_path):
    tar = layer({"a/../../escaped": ""})
    refused(tar, r"a/\.\./\.\./escaped.*leaves the root")
    refused(layout_of(tmp_path / "oci", [FINE, tar]), "layer 2 of 2.*leaves the root")
    for target in ("..", str(tmp_path)):
        link = {"type": tarfile.SYMTYPE, "linkname": target}
        refused(tar_of({"link": link, "link/escaped": b""}), "link/escaped.*leaves the root")
    hard = {"type": tarfile.LNKTYPE, "linkname": "../archive"}
    refused(tar_of({"hard": hard}), "hard link to.*leaves the root")
    assert not (tmp_path / "escaped").exists()


def test_hostile_name_stays_text(refused):
    refused(layer({"../\x1b[2J\udcff": ""}), r"\\x1b\[2J\\xff")


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_wrong_digest_or_missing_blob(refused, tmp_path, part):
    layout = Layout(tmp_path / "oci")
    image = layout.image([FINE, layer({"second": ""})])
    manifest = json.loads(layout.path_of(image).read_text())
    parts = {"manifest": image, "config": manifest["config"], "layer": manifest["layers"][1]}
    blob = layout.path_of(parts[part])
    blob.write_bytes(blob.read_bytes() + b" ")
    refused(layout.finish(image), f"wrong digest.*{blob.name}")
    blob.unlink()
    refused(layout.folder, f"lacks.*{blob.name}")


def test_wrong_diff_ids(refused, tmp_path):
    wrong = {"diff_ids": [digest_of(b"other")]}
    refused(layout_of(tmp_path / "a", [FINE], rootfs=wrong), "diff_id.*wrong digest")
    refused(layout_of(tmp_path / "b", [FINE, FINE], rootfs=wrong), "2 layers.*1 diff_ids")


def test_changed_docker_archive(refused, tmp_path):
    saved = tmp_path / "saved"
    skopeo_copy(layout_of(tmp_path / "oci", [FINE], {"User": "me"}), f"docker-archive:{saved}")
    refused(saved.read_bytes().replace(b"text", b"TEXT"), "wrong digest")
    refused(saved.read_bytes().replace(b'"me"', b'"ME"'), "wrong digest")


def test_malformed_documents(refused, tmp_path):
    refused(layout_of(tmp_path / "a", [FINE], {"Env": "A=1"}), '"Env" is not a list')
    refused(layout_of(tmp_path / "b", [FINE], {"Env": ["A=\0"]}), "NUL")
    refused(Layout(tmp_path / "c").finish({"digest": "sha256:../../x"}), "not a SHA-256 digest")
    refused(layer({"oci-layout": "{}", "index.json": "{"}), "index.json.*not valid JSON")


def test_several_images(refused, tmp_path):
    layout = Layout(tmp_path / "oci")
    refused(layout.finish(layout.image([FINE]), layout.image([FINE, FINE])), "several images")


def test_another_platform(refused, tmp_path):
    refused(layout_of(tmp_path / "a", [FINE], architecture="s390x"), "architecture.*linux/s390x")
    refused(layout_of(tmp_path / "b", [FINE], os="windows"), "operating system.*windows")
    riscv_program = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HH", 2, 243) + bytes(44)
    refused(layer({"bin/sh": riscv_program}), "/bin/sh.*architecture.*riscv64")


def test_past_the_limits(refused, tmp_path):
    limit = dsec.LimitExceededError
    refused(gzip.compress(layer({"zeros": bytes(3 << 20)})), "max_size_mb", limit)
    refused(gzip.compress(FINE + bytes(16 << 20)), "max_size_mb", limit)
    refused(os.urandom(16 << 20), "max_size_mb", limit)
    refused(layer({str(n): "" for n in range(51)}), "max_entries", limit)
    refused(layout_of(tmp_path / "oci", [FINE] * 4), "max_layers", limit)


@pytest.mark.parametrize("name", ["a b", "../a", "a:", "a" * 256])
def test_bad_name(refused, name):
    refused(FINE, "not an image name", dsec.InvalidArgumentError, name)


def test_a_full_disk_is_the_platforms_fault(private_server, tmp_path):
    server = private_server(busybox=False)
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "small", server.data_dir / "imports"]
    subprocess.run(["nsenter", "--mount", "--target", str(server.pid), *mount], check=True)
    tar = layer({"big": b"x" * (4 << 20)})
    # The first fills the disk as it arrives, and the second as it is converted.
    for archive in (tar, gzip.compress(tar)):
        (tmp_path / "archive").write_bytes(archive)
        with server.client() as client, pytest.raises(dsec.PlatformError, match="disk is full"):
            client.images.import_(tmp_path / "archive", "big")
    assert os.listdir(f"/proc/{server.pid}/root{server.data_dir}/imports") == []
