"""Files and folders, in both directions."""

import filecmp
import os
import random
import tracemalloc
from pathlib import Path

import pytest

import dsec
from harness import output, within
from harness.sanitizers import skip_if_sanitized

MIB = 1 << 20
ODD_NAMES = ["a b", "é😀", "100%25+&=?#", "-rf", "line\nbreak", "$(id)'\"\\", "x" * 255]


def describe(root):
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
    }


@pytest.mark.core
def test_bytes_survive_the_round_trip(box):
    for size in (0, 1, 300_000):
        data = random.Random(size).randbytes(size)
        box.write("/new/parents/file", data)
        assert box.read("/new/parents/file") == data
        assert box.exec(["cat", "/new/parents/file"]).stdout_bytes == data


def test_odd_names(box):
    for name in ODD_NAMES:
        box.write(f"/odd/{name}", name)
        assert output(box, ["cat", f"/odd/{name}"]) == name
    assert sorted(entry.name for entry in box.listdir("/odd")) == sorted(ODD_NAMES)


def test_a_name_that_is_not_utf8_does_not_spoil_a_listing(box, tmp_path):
    output(box, r"mkdir /d; echo 1 >/d/$'\xff'; touch /d/plain")
    assert len(box.listdir("/d")) == 2
    box.download("/d", tmp_path)
    assert sorted(os.listdir(os.fsencode(tmp_path))) == [b"plain", b"\xff"]


def test_modes(box):
    box.write("/plain", "")
    box.write("/script", "#!/bin/sh\necho old and long", mode=0o750)
    box.write("/script", "#!/bin/sh\necho new")
    assert (box.stat("/plain").mode, box.stat("/script").mode) == (0o644, 0o750)
    assert output(box, ["/script"]) == "new"


def test_paths_and_owners_follow_the_sandbox(create):
    box = create(cwd="/tmp", user="nobody")
    box.write("sub/file", "x")
    assert output(box, "stat -c %U /tmp/sub /tmp/sub/file").split() == ["nobody", "nobody"]
    assert box.read("/etc/shadow").startswith(b"root:")


def test_a_named_user_has_only_its_own_rights(box):
    with pytest.raises(dsec.PermissionDeniedError):
        box.read("/etc/shadow", user="nobody")
    with pytest.raises(dsec.PermissionDeniedError):
        box.write("/etc/new", "x", user="nobody")


def test_stat_listdir_mkdir_and_remove(box):
    box.mkdir("/a/b/c")
    box.mkdir("/a/b/c")
    output(box, "printf 12345 >/a/file; ln -s /etc /a/link; mkfifo /a/pipe")
    entries = {entry.name: entry for entry in box.listdir("/a")}
    assert {name: entry.type for name, entry in entries.items()} == {
        "b": "directory",
        "file": "file",
        "link": "symlink",
        "pipe": "other",
    }
    assert (box.stat("/a/file").size, entries["link"].target) == (5, "/etc")
    box.remove("/a")
    box.remove("/a")
    assert output(box, "test ! -e /a && ls /etc/passwd") == "/etc/passwd"


@pytest.mark.parametrize("operation", ["read", "stat", "listdir"])
def test_a_missing_path_is_named(box, operation):
    with pytest.raises(dsec.NotFoundError, match="/no/such"):
        getattr(box, operation)("/no/such")


def test_the_wrong_kind_of_path_is_never_the_platforms_fault(box):
    output(box, "mkfifo /pipe; ln -s loop /loop")
    attempts = [
        lambda: box.read("/etc"),
        lambda: box.read("/pipe"),
        lambda: box.read("/loop"),
        lambda: box.read("/dev/zero", max_bytes=MIB),
        lambda: box.read("/a\0b"),
        lambda: box.read("/" + "x" * 5000),
        lambda: box.write("/etc", "x"),
        lambda: box.write("/pipe", "x"),
        lambda: box.write("/etc/passwd/below", bytes(8 * MIB)),
        lambda: box.mkdir("/etc/passwd"),
        lambda: box.listdir("/etc/passwd"),
    ]
    for index, attempt in enumerate(attempts):
        with pytest.raises(dsec.Error) as caught, within(10):
            attempt()
        assert caught.value.fault != "platform", (index, caught.value)


def test_max_bytes_refuses_rather_than_shortens(box):
    output(box, "truncate -s 5G /huge; printf 12345 >/small")
    assert box.read("/small", max_bytes=5) == b"12345"
    with pytest.raises(dsec.LimitExceededError, match="max_bytes"), within(10):
        box.read("/huge", max_bytes=MIB)


@pytest.mark.core
@pytest.mark.sample
def test_a_folder_survives_the_round_trip(box, tmp_path):
    source = tmp_path / "source"
    deep = source / ("long" * 30) / ("path" * 30)
    deep.mkdir(parents=True)
    (source / "empty").mkdir(mode=0o750)
    (deep / "binary").write_bytes(random.Random(1).randbytes(70_001))
    for name in ODD_NAMES:
        (source / name).write_text(name)
    (source / "a b").chmod(0o755)
    (source / "link").symlink_to(deep.relative_to(source))
    (source / "dangling").symlink_to("/nowhere")
    os.link(source / "a b", source / "hard")
    box.upload(source, "/app/in")
    assert output(box, "cat /app/in/hard; wc -c </app/in/link/binary") == "a b70001"
    for _ in range(2):
        box.download("/app/in", tmp_path / "out")
        assert describe(tmp_path / "out") == describe(source)


def test_an_upload_merges_and_belongs_to_the_sandboxs_user(create, tmp_path):
    box = create(user="nobody")
    box.write("/app/kept", "kept")
    box.write("/app/replaced", "old")
    (tmp_path / "replaced").write_text("new")
    box.upload(tmp_path, "/app")
    assert output(box, "cd /app; cat kept replaced; stat -c %U replaced") == "keptnewnobody"


def test_single_files_and_links_to_them(box, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\necho ran")
    (tmp_path / "tool").chmod(0o755)
    box.upload(tmp_path / "tool", "/opt/bin/")
    assert output(box, "ln -s bin/tool /opt/file; ln -s bin /opt/folder; /opt/file") == "ran"
    box.download("/opt/file", tmp_path / "new/copy")
    box.download("/opt/folder", tmp_path / "new")
    assert describe(tmp_path / "new") == dict.fromkeys(["copy", "tool"], describe(tmp_path)["tool"])


def test_a_failed_download_leaves_the_old_file(box, tmp_path):
    (tmp_path / "old").write_text("precious")
    with pytest.raises(dsec.PermissionDeniedError):
        box.download("/etc/shadow", tmp_path / "old", user="nobody")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    with pytest.raises(dsec.LocalFileError, match="absent"):
        box.upload(tmp_path / "absent", "/x")


def test_a_second_download_does_not_follow_a_link_from_the_first(box, tmp_path):
    (tmp_path / "outside").mkdir()
    output(box, f"mkdir /d; ln -s {tmp_path}/outside /d/sub; ln -s {tmp_path}/outside/f /d/file")
    box.download("/d", tmp_path / "out")
    output(box, "rm /d/*; mkdir /d/sub; echo 1 >/d/sub/f; echo 2 >/d/file")
    box.download("/d", tmp_path / "out")
    assert list((tmp_path / "outside").iterdir()) == []
    assert (tmp_path / "out/sub/f").read_text() == "1\n"


@pytest.mark.sample
def test_a_file_that_is_cut_short_behind_its_reader_is_a_conflict(box, api):
    """The bytes on their way are the file's own pages, in which the cut can leave zeros."""
    box.exec("yes | head -c 24M >/big")
    api.send("GET", f"/v1/sandboxes/{box.id}/files?path=/big&framed=true")
    answer = api.connection.getresponse()
    assert b"y\ny\n" in answer.read(100)
    box.exec("truncate -s 1 /big")
    assert b"/big shrank while it was being read" in answer.read()[-1000:]


def test_large_transfers_take_flat_memory(private_server, tmp_path):
    server = private_server()

    def server_peak_mb():
        status = Path(f"/proc/{server.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    (tmp_path / "in").mkdir()
    with (tmp_path / "in/big").open("wb") as file:
        for index in range(150):
            file.write(bytes([index]) * MIB)
    with server.client() as client, client.create("busybox") as box:
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets its peak.
        before = server_peak_mb()
        tracemalloc.start()
        try:
            box.upload(tmp_path / "in", "/data")
            box.download("/data/big", tmp_path / "file")
            box.upload(tmp_path / "file", "/data/big")
            box.download("/data", tmp_path / "out")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        skip_if_sanitized()
        assert server_peak_mb() < before + 64
    assert peak < 16 * MIB
    assert filecmp.cmp(tmp_path / "in/big", tmp_path / "out/big", shallow=False)


def test_a_download_that_fails_midway_says_why(box, tmp_path):
    box.exec("mkdir /out; head -c 2M /dev/zero >/out/a; echo secret >/out/b; chmod 600 /out/b")
    with pytest.raises(dsec.PermissionDeniedError, match="open b"):
        box.download("/out", tmp_path, user="nobody")
    assert list(tmp_path.iterdir()) == []


def test_a_download_is_no_larger_than_the_sandbox_could_store(create, busybox, tmp_path):
    box = create(busybox, disk_mb=8, memory_mb=16)
    box.exec("truncate -s 100M /huge; mkdir /out; truncate -s 10M /out/a /out/b /out/c /out/d")
    for path in ("/huge", "/out"):
        with pytest.raises(dsec.LimitExceededError, match="download"):
            box.download(path, tmp_path)
    assert box.read("/out/a") == bytes(10 << 20)
