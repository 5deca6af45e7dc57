"""Files through E2B's client."""

import gzip
import hashlib
import io
import random
from datetime import datetime, timezone

import pytest

import e2b
from e2b import FilesystemEventType as Event
from e2b import FileType
from harness import eventually
from harness.origins import assert_confined, fetch

from .clients import output, request

ODD_NAMES = ["a b", 'say "hi"', "é漢字", "a;b=c", "100%", "a+b&c?d#e", "$(id)'", "-rf", "a\\b"]


def test_write_and_read(sandbox):
    written = sandbox.files.write("/new/folder/file.txt", "héllo\r\n")
    assert (written.name, written.path) == ("file.txt", "/new/folder/file.txt")
    assert sandbox.files.read(written.path) == "héllo\r\n"
    for data in (bytes(range(256)), b"\r\n--\r\n", b""):
        sandbox.files.write(written.path, data)
        assert sandbox.files.read(written.path, "bytes") == data
    sandbox.files.write(written.path, io.StringIO("from a file"))
    assert b"".join(sandbox.files.read(written.path, "stream")) == b"from a file"


def test_what_cannot_be_read_or_written(sandbox):
    with pytest.raises(e2b.NotFoundException, match="/missing"):
        sandbox.files.read("/missing")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.read("/etc")
    for path in ("/etc", "/etc/passwd/beneath"):
        with pytest.raises(e2b.InvalidArgumentException):
            sandbox.files.write(path, "text")


def test_overwriting_keeps_the_mode_and_follows_a_link(sandbox):
    sandbox.commands.run("echo old > /tmp/tool; chmod 750 /tmp/tool; ln -s tool /tmp/link")
    sandbox.files.write("/tmp/link", "echo new")
    assert output(sandbox, "/tmp/tool; stat -c %a /tmp/tool") == "new\n750"
    assert sandbox.files.read("/tmp/link") == "echo new"


def test_a_file_of_proc_is_read_whole(sandbox):
    assert sandbox.files.read("/proc/version") == output(sandbox, "cat /proc/version") + "\n"


@pytest.mark.parametrize("together", [True, False])
def test_odd_names(sandbox, together):
    entries = [{"path": f"/odd/{name}", "data": name} for name in ODD_NAMES]
    if together:
        written = sandbox.files.write_files(entries)
    else:
        written = [sandbox.files.write(**entry) for entry in entries]
    assert [info.name for info in written] == ODD_NAMES
    assert sorted(entry.name for entry in sandbox.files.list("/odd")) == sorted(ODD_NAMES)
    assert [sandbox.files.read(entry["path"]) for entry in entries] == ODD_NAMES


def test_a_large_file(sandbox):
    data = random.randbytes(24 << 20)
    digest = hashlib.sha256(data).hexdigest()
    sandbox.files.write_files([{"path": "/big", "data": data}, {"path": "/after", "data": "end"}])
    assert output(sandbox, "sha256sum /big; cat /after") == f"{digest}  /big\nend"
    assert hashlib.sha256(b"".join(sandbox.files.read("/big", "stream"))).hexdigest() == digest


@pytest.mark.newest
@pytest.mark.parametrize("options", [{"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_uploads_without_multipart(sandbox, options):
    data = random.randbytes(1 << 20) + bytes(3 << 20)
    for source in (data, io.BytesIO(data), iter([data[:7], data[7:]])):
        assert sandbox.files.write("/a b/é", source, **options).path == "/a b/é"
        is_same = sandbox.files.read("/a b/é", "bytes", gzip=True) == data
        assert is_same
        sandbox.files.remove("/a b")
    sandbox.files.write("/empty", b"", **options)
    assert sandbox.files.get_info("/empty").size == 0


@pytest.mark.newest
def test_a_download_that_is_abandoned_harms_nothing(sandbox):
    sandbox.commands.run("head -c 30M /dev/zero > /big")
    with sandbox.files.read("/big", "stream") as stream:
        assert next(stream)
    assert sandbox.files.read("/etc/hostname") == "sandbox\n"


def test_files_are_written_with_roots_rights_and_given_to_the_user(sandbox, alice):
    sandbox.files.write("/logs/verifier/reward", "1", user=alice)
    assert sandbox.files.make_dir("/tests/data", user=alice)
    paths = "/logs /logs/verifier /logs/verifier/reward /tests /tests/data"
    assert set(output(sandbox, f"stat -c %U:%G {paths}").split()) == {"alice:alice"}
    assert output(sandbox, "stat -c %U /") == "root"
    assert sandbox.files.read("/etc/shadow", user=alice).startswith("root:")
    for call in (sandbox.files.read, sandbox.files.list):
        with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
            call("relative", user="nobody-here")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        sandbox.files.write("/tmp/file", "text", user="nobody-here")


def test_relative_paths_are_in_the_users_home(sandbox, alice):
    assert sandbox.files.write("file", "root's").path == "/root/file"
    assert sandbox.files.write("./a/file", "hers", user=alice).path == "/home/alice/a/file"
    assert sandbox.files.read("~/a/file", user=alice) == "hers"
    assert sandbox.files.rename("a", "b", user=alice).path == "/home/alice/b"
    assert [entry.path for entry in sandbox.files.list("b", user=alice)] == ["/home/alice/b/file"]
    assert not sandbox.files.exists("b")


def test_an_entrys_details(sandbox, alice):
    sandbox.commands.run("cd /tmp; echo hi > f; chmod 640 f; chown alice:sudo f; touch -d @86400 f")
    info = sandbox.files.get_info("/tmp/f")
    assert (info.name, info.path, info.type, info.size) == ("f", "/tmp/f", FileType.FILE, 3)
    assert (info.mode, info.permissions) == (0o640, "-rw-r-----")
    assert (info.owner, info.group) == (alice, "sudo")
    assert info.modified_time.replace(tzinfo=timezone.utc) == datetime.fromtimestamp(
        86400, timezone.utc
    )
    assert sandbox.files.list("/tmp") == [info]
    assert sandbox.files.get_info("/etc").type == FileType.DIR
    assert sandbox.files.get_info("/etc").permissions == "drwxr-xr-x"
    with pytest.raises(e2b.NotFoundException):
        sandbox.files.get_info("/missing")


def test_links(sandbox):
    sandbox.commands.run("mkdir /l; ln -s /etc/apt /l/folder; ln -s /etc/passwd /l/file")
    targets = {entry.name: entry.symlink_target for entry in sandbox.files.list("/l", depth=3)}
    assert targets == {"folder": "/etc/apt", "file": "/etc/passwd"}
    assert "/l/folder/apt.conf.d" in [entry.path for entry in sandbox.files.list("/l/folder")]
    sandbox.files.remove("/l/folder")
    assert sandbox.files.exists("/etc/apt/apt.conf.d")


@pytest.mark.newest
def test_a_link_tells_its_targets_type(sandbox):
    sandbox.commands.run("mkdir /l; cd /l; ln -s /etc dir; ln -s /etc/passwd file; ln -s /no none")
    entries = sandbox.files.list("/l")
    assert {entry.type for entry in entries} == {FileType.SYMLINK}
    types = {entry.name: entry.symlink_target_type for entry in entries}
    assert types == {"dir": FileType.DIR, "file": FileType.FILE, "none": None}
    assert sandbox.files.exists("/l/none")


def test_folders(sandbox):
    assert sandbox.files.make_dir("/top/a/b")
    assert not sandbox.files.make_dir("/top/a")
    sandbox.files.write("/top/file", "")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.make_dir("/top/file")

    def paths(**options):
        return sorted(entry.path for entry in sandbox.files.list("/top", **options))

    assert paths() == ["/top/a", "/top/file"]
    assert paths(depth=2) == paths(depth=9) == ["/top/a", "/top/a/b", "/top/file"]
    assert sandbox.files.list("/top/a/b") == []
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.list("/top/file")
    sandbox.files.remove("/top")
    sandbox.files.remove("/top")
    with pytest.raises(e2b.NotFoundException):
        paths()


def test_rename(sandbox):
    sandbox.files.write_files([{"path": f"/{name}", "data": name} for name in ("one", "two")])
    moved = sandbox.files.rename("/one", "/new/folder/one")
    assert (moved.name, moved.path, moved.size) == ("one", "/new/folder/one", 3)
    sandbox.files.rename(moved.path, "/two")
    assert sandbox.files.read("/two") == "one"
    assert sandbox.files.rename("/etc/apt", "/apt").type == FileType.DIR
    assert sandbox.files.exists("/apt/apt.conf.d") and not sandbox.files.exists("/etc/apt")
    with pytest.raises(e2b.NotFoundException):
        sandbox.files.rename("/one", "/three")


def events_until(watch, last):
    seen = []

    def has_it():
        seen.extend((event.type, event.name) for event in watch.get_new_events())
        return last in seen

    eventually(has_it, what=seen)
    return seen


def test_watching(sandbox):
    sandbox.files.make_dir("/w/deep")
    watch = sandbox.files.watch_dir("/w")
    assert watch.get_new_events() == []
    sandbox.commands.run("cd /w; touch deep/unseen; echo >a; chmod 600 a; mv a b; rm b")
    assert list(dict.fromkeys(events_until(watch, (Event.REMOVE, "b")))) == [
        (Event.CREATE, "a"),
        (Event.WRITE, "a"),
        (Event.CHMOD, "a"),
        (Event.RENAME, "a"),
        (Event.CREATE, "b"),
        (Event.REMOVE, "b"),
    ]
    assert watch.get_new_events() == []
    watch.stop()
    with pytest.raises(e2b.NotFoundException):
        watch.stop()


def test_a_watch_sees_an_upload_as_a_write(sandbox):
    watch = sandbox.files.watch_dir("/tmp")
    sandbox.files.write("/tmp/file", "text")
    assert {name for _, name in events_until(watch, (Event.WRITE, "file"))} == {"file"}


def test_watching_a_tree(sandbox):
    sandbox.files.make_dir("/w/old")
    watch = sandbox.files.watch_dir("/w", recursive=True)
    sandbox.commands.run("echo > /w/old/file; mkdir /w/new")
    assert (Event.WRITE, "old/file") in events_until(watch, (Event.CREATE, "new"))
    sandbox.commands.run("echo > /w/new/file")
    events_until(watch, (Event.CREATE, "new/file"))


def test_what_cannot_be_watched(sandbox):
    with pytest.raises(e2b.NotFoundException):
        sandbox.files.watch_dir("/missing")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.watch_dir("/etc/passwd")


def upload(server, url, text):
    part = 'Content-Disposition: form-data; name="file"; filename="ignored"'
    body = f"--edge\r\n{part}\r\n\r\n{text}\r\n--edge--\r\n"
    return request(
        server, "POST", url, {"Content-Type": "multipart/form-data; boundary=edge"}, body
    )


def test_signed_urls_need_no_header(server, sandbox, spawn, alice):
    other = spawn()
    for expiry in (None, 600):
        for box, user in ((sandbox, alice), (other, None)):
            text = f"{box.sandbox_id} {expiry}"
            assert upload(server, box.upload_url("/tmp/a é", user, expiry), text)[0] == 200
            assert box.files.get_info("/tmp/a é").owner == (user or "root")
            url = box.download_url("/tmp/a é", user, expiry)
            assert request(server, "GET", url) == (200, text.encode())
    assert request(server, "GET", sandbox.download_url("/missing"))[0] == 404


def test_a_signed_url_is_no_page_or_script_of_the_servers(server, sandbox):
    sandbox.files.write("/tmp/worker.js", "skipWaiting()")
    reply = fetch(server, sandbox.download_url("/tmp/worker.js").removeprefix(server.url))
    assert (reply.body, reply.headers["Content-Disposition"]) == (b"skipWaiting()", "attachment")
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert_confined(reply)


def test_a_signed_url_allows_only_what_was_signed(server, sandbox):
    url = sandbox.download_url("/etc/passwd", use_signature_expiration=600)
    for wrong in (
        url.replace("passwd", "shadow"),
        url + "0",
        url + "&username=root",
        url.partition("&signature=")[0],
        sandbox.upload_url("/etc/passwd"),
        sandbox.download_url("/etc/passwd", use_signature_expiration=-10),
    ):
        assert request(server, "GET", wrong)[0] == 401, wrong
    assert upload(server, url, "text")[0] == 401
    assert request(server, "GET", url)[0] == 200
    sandbox.kill()
    assert request(server, "GET", url)[0] in (401, 502)


@pytest.mark.newest
@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Type": "multipart/form-data"}, b"no boundary"),
        (
            {"Content-Type": "multipart/form-data; boundary=b"},
            b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\ncut sh',
        ),
        ({"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}, b"not gzip"),
        (
            {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"},
            gzip.compress(bytes(100000))[:-20],
        ),
    ],
    ids=["no boundary", "cut multipart", "not gzip", "cut gzip"],
)
def test_a_malformed_upload_is_refused(server, sandbox, headers, body):
    assert request(server, "POST", sandbox.upload_url("/tmp/file"), headers, body)[0] == 400
