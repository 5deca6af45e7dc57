"""Running a journal again in a new sandbox."""

import dataclasses
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output

pytest_plugins = ["harness.clients"]

UNTIL_GO = "until [ -e /go ]; do sleep 0.02; done"
UUID = "/proc/sys/kernel/random/uuid"


@pytest.fixture
def box(create, busybox):
    return create(busybox)


@pytest.fixture(scope="module")
def exported(client, busybox, tmp_path_factory):
    """The lines of a short journal: create, write, exec, stop."""
    path = tmp_path_factory.mktemp("journal") / "journal.jsonl"
    with client.create(busybox) as box:
        box.write("/file", "text")
        box.exec("cat /file")
    box.export_journal(path)
    return path.read_text().splitlines()


def read_absent(box, path):
    with pytest.raises(dsec.NotFoundError):
        box.read(path)


def where(report):
    return report.difference.seq, report.difference.op, report.difference.field


@pytest.mark.core
def test_an_export_replays_into_a_new_sandbox(client, exported, tmp_path):
    (tmp_path / "journal").write_text("\n".join(exported))
    report = client.replay(tmp_path / "journal")
    assert (report.same, report.replayed, report.unchecked) == (True, 3, {})
    replayed = client.get(report.sandbox_id)
    assert (replayed.state, replayed.journal()[2].result["stdout"]) == ("stopped", "text")


def test_every_kind_of_operation_is_replayed(either, client, create, busybox, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/file").write_bytes(b"\xff")
    job = secrets.token_hex(8)
    box = create(busybox, env={"E": "e"}, cwd="/tmp", memory_mb=96, job=job, labels={"a": "b"})
    box.write("run", "#!/bin/sh\necho $E; cat", mode=0o755)
    box.exec(["./run"], stdin=b"\xfe", user="nobody")
    box.exec("wc -c", stdin=bytes(1 << 19))
    box.exec("seq 1000; seq 9 >&2", max_output=100)
    with box.shell() as shell:
        shell.run("V=kept")
        shell.run("echo $V >/kept; exit 4")
    terminal = box.spawn("read a; stty size >/size", pty=True)
    terminal.resize(30, 100)
    terminal.send("\n")
    terminal.wait()
    sleeper = box.spawn(["sleep", "99"])
    sleeper.signal("TERM")
    sleeper.wait()
    box.upload(tmp_path / "in", "/up")
    box.mkdir("/made/below")
    box.remove("/made/below")
    box.read("/up/file")
    read_absent(box, "/absent")
    box.download("/up", tmp_path / "out")
    box.set_network([])
    box.pause()
    box.verify({"t": "wc -c </kept >/logs/verifier/reward.txt"}, "sh /tests/t")

    report = either.replay(box.journal(), keep=True, max_gap=0)
    with client.get(report.sandbox_id) as copy:
        state = output(copy, "cat /kept /size; ls /made /up")
    assert (report.difference, report.cut_short) == (None, None)
    assert state.split() == ["kept", "30", "100", "/made:", "/up:", "file"]
    assert [box.journal()[seq].op for seq in report.unchecked] == ["download"]
    assert (copy.info().memory_mb, copy.info().job, copy.info().labels) == (96, "", {})


def test_it_ends_at_the_first_difference(client, box):
    box.exec("echo same")
    first = box.exec(["cat", UUID])
    box.exec(f"touch /after; cat {UUID}")
    report = client.replay(box, keep=True)
    with client.get(report.sandbox_id) as copy:
        assert copy.exec("test -e /after").exit_code == 1
    assert (report.same, report.replayed, where(report)) == (False, 3, (2, "exec", "stdout"))
    assert report.difference.expected == first.stdout_bytes != report.difference.got
    assert client.replay(box, ignore=["stdout"]).same


@pytest.mark.parametrize(
    ("act", "difference"),
    [
        (lambda box: box.exec("test -e /new"), ("exec", "exit_code", 1, 0)),
        (lambda box: box.shell().run("cat /old >&2"), ("shell_run", "stderr", b"1", b"22")),
        (lambda box: box.spawn("cat /old").wait(), ("wait", "stdout", b"1", b"22")),
        (lambda box: list(box.spawn("cat /old").stream()), ("wait", "stdout_total", 1, 2)),
        (lambda box: box.read("/old"), ("read", "size", 1, 2)),
        (lambda box: box.read("/gone"), ("read", "error", None, "not_found")),
        (lambda box: read_absent(box, "/new"), ("read", "error", "not_found", None)),
        (
            lambda box: box.verify(None, "cp /old /logs/verifier/reward.txt"),
            ("verify", "reward", 1, 22),
        ),
    ],
)
def test_each_kind_of_difference_is_named(client, box, act, difference):
    box.exec("printf 1 >/old; touch /gone")
    act(box)
    entries = box.journal()
    entries[1].request["command"] = "printf 22 >/old; touch /new"
    assert dataclasses.astuple(client.replay(entries).difference)[1:] == difference


def test_operations_that_overlapped_overlap_again(either, box):
    shell = box.shell()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(run, f"{UNTIL_GO}; cat /go") for run in (box.exec, shell.run)]
        eventually(lambda: len(box.journal()) == 4)
        box.write("/go", "now")
        assert [call.result().stdout for call in calls] == ["now"] * 2
    report = either.replay(box, max_gap=0)
    assert (report.same, report.replayed) == (True, 5)


def test_secrets_are_put_back_and_stay_out_of_the_report(client, create, busybox, tmp_path):
    secret = secrets.token_hex(8)
    (tmp_path / "file").write_text(secret)
    box = create(busybox, secrets={"TOKEN": secret})
    box.write("/written", f"a {secret} b")
    box.upload(tmp_path, "/up")
    everywhere = f'echo {secret} $TOKEN $COPY; cat - /written /up/file; test "$COPY" = "$TOKEN"'
    box.exec(f"({everywhere}) | md5sum; echo $TOKEN", env={"COPY": secret}, stdin=secret)
    box.read("/written")
    assert client.replay(box, secrets={"TOKEN": secret}).same

    other = secrets.token_hex(8)
    report = client.replay(box, secrets={"TOKEN": other})
    assert where(report) == (3, "exec", "stdout")
    assert report.difference.got.endswith(b"*" * 16 + b"\n")
    with pytest.raises(dsec.InvalidArgumentError, match="secrets: TOKEN"):
        client.replay(box)
    with pytest.raises(dsec.InvalidArgumentError, match="16 bytes for TOKEN"):
        client.replay(box, secrets={"TOKEN": "short"})


def test_a_changed_image_or_layer_is_a_difference(client, create, busybox, box):
    name = "replay/" + secrets.token_hex(4)
    before = box.pack_diff(name)
    on_image, on_layer = create(name), create(busybox, layers=[name])
    box.write("/changed", "")
    after = box.pack_diff(name)
    assert client.replay(on_image).difference == dsec.Difference(
        0, "create", "image_digest", before.digest, after.digest
    )
    assert client.replay(on_image, image=name).same
    assert client.replay(on_layer).difference == dsec.Difference(
        0, "create", "layer_digests", [before.digest], [after.digest]
    )
    assert client.replay(on_layer, layers=[name]).same


def test_a_fork_needs_an_image_of_its_origin(client, box):
    box.write("/inherited", "text")
    image = box.pack_diff("replay/" + secrets.token_hex(4))
    with box.fork()[0] as copy:
        output(copy, "cat /inherited")
    with pytest.raises(dsec.UnsupportedError, match=box.id):
        client.replay(copy)
    assert client.replay(copy, image=image.name).same

    client.images.remove(image.name)
    assert list(client.replay(box).unchecked) == [2, 3]
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect(image.name)


def test_an_unknown_outcome_cuts_it_short(client, box):
    box.exec("true")
    with ThreadPoolExecutor() as pool:
        pool.submit(box.exec, "sleep 99")
        eventually(lambda: len(box.journal()) == 3)
        box.stop()
    report = client.replay(box)
    assert (report.same, report.difference, report.replayed) == (False, None, 2)
    assert report.cut_short == "at entry 2 (exec): its outcome is unknown"


def test_a_platform_fault_raises(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, ThreadPoolExecutor() as pool:
        with client.create("busybox") as box:
            box.exec("true")
        entries = box.journal()
        entries[1].request["command"] = "sleep 99"
        replay = pool.submit(client.replay, entries)
        eventually(lambda: any(len(copy.journal()) == 2 for copy in client.list()))
        server.kill_guests()
        assert isinstance(replay.exception(), dsec.SandboxLostError)


def changed(seq, /, **fields):
    return lambda lines: [
        json.dumps({**json.loads(line), **fields}) if at == seq else line
        for at, line in enumerate(lines)
    ]


@pytest.mark.parametrize(
    ("spoil", "code", "message"),
    [
        (lambda lines: [], "invalid_argument", "empty"),
        (lambda lines: [*lines[:2], lines[2][:-9]], "invalid_argument", "journal:3: expected one"),
        (lambda lines: ["[]"], "invalid_argument", "journal:1: an entry must be a JSON object"),
        (lambda lines: ['{"task": 1}'], "invalid_argument", '"format" of an entry is missing'),
        (lambda lines: lines[1:], "invalid_argument", "entry 1 where entry 0 belongs"),
        (lambda lines: lines[:1] + lines[2:], "invalid_argument", "entry 2 where entry 1"),
        (lambda lines: lines * 2, "invalid_argument", "entry 0 where entry 4"),
        (changed(1, format=2), "unsupported", "journal:2: the journal has format 2"),
        (changed(2, op="teleport"), "unsupported", "cannot replay 'teleport'"),
        (changed(2, seq="2"), "invalid_argument", 'journal:3: "seq"'),
        (changed(2, status="fine"), "invalid_argument", "cannot be 'fine'"),
        (changed(2, request={"command": 1}), "invalid_argument", r'entry 2 \(exec\): "command"'),
        (changed(2, request={"too_large_to_keep": True}), "invalid_argument", "too large to keep"),
        (changed(2, result=None), "invalid_argument", "its result must be"),
        (
            changed(1, content={"size": 4, "data": "te", "secrets": []}),
            "invalid_argument",
            "has 2 bytes, and had 4",
        ),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(
    client, exported, tmp_path, spoil, code, message
):
    (tmp_path / "journal").write_text("\n".join(spoil(exported)))
    before = {box.id for box in client.list(include_ended=True)}
    with pytest.raises(dsec.CallerError, match=message) as caught:
        client.replay(tmp_path / "journal")
    assert caught.value.code == code
    assert {box.id for box in client.list(include_ended=True)} <= before


def test_a_file_that_windows_saved_is_read(client, exported, tmp_path):
    (tmp_path / "journal").write_bytes("\r\n\r\n".join(exported).encode("utf-8-sig"))
    assert client.replay(tmp_path / "journal").same


def test_bad_arguments_are_refused(client, box, tmp_path):
    for journal, options in (
        (None, {}),
        ([{}], {}),
        (box, {"ignore": ["x"]}),
        (box, {"max_gap": -1}),
    ):
        with pytest.raises(dsec.InvalidArgumentError):
            client.replay(journal, **options)
    with pytest.raises(dsec.LocalFileError):
        client.replay(tmp_path / "absent")
