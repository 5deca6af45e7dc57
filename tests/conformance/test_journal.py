"""Each sandbox's record of operations, and what a repeated op_id gets from it."""

import hashlib
import io
import json
import secrets
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled

MIB = 1 << 20
UNTIL_GO = "until [ -e /go ]; do sleep 0.02; done"


@pytest.fixture
def box(create, busybox):
    return create(busybox)


def entry_of(box, op_id):
    return next((entry for entry in box.journal() if entry.op_id == op_id), None)


@pytest.mark.core
def test_operations_are_in_order_with_their_results(create, busybox):
    box = create(busybox, memory_mb=64, labels={"a": "b"})
    box.write("/file", b"\xff\0", mode=0o600, op_id="w")
    box.exec("cat /file -; echo no >&2; exit 3", 60, stdin="in", env={"E": "e"}, op_id="x")
    box.stat("/file")
    box.read("/file")
    box.stop()
    made, wrote, ran, read, stopped = entries = box.journal()
    assert [(e.seq, e.op, e.status) for e in entries] == [
        (seq, op, "done") for seq, op in enumerate(["create", "write", "exec", "read", "stop"])
    ]
    times = [time for entry in entries for time in (entry.started_at, entry.ended_at)]
    assert times == sorted(times)
    assert (made.request["memory_mb"], made.request["labels"]) == (64, {"a": "b"})
    assert (made.request["image_digest"], made.result) == (box.info().image_digest, {"id": box.id})
    assert (wrote.op_id, wrote.request["mode"], wrote.content.data) == ("w", 0o600, b"\xff\0")
    assert (ran.request["timeout"], ran.request["env"], ran.content.data) == (60, {"E": "e"}, b"in")
    assert (ran.result["exit_code"], ran.result["stderr"]) == (3, "no\n")
    assert (ran.result["stdout"], ran.result["stdout_encoding"]) == ("/wBpbg==", "base64")
    assert read.result == {"size": 2, "sha256": hashlib.sha256(b"\xff\0").hexdigest()}
    assert stopped.request["state"] == "stopped"
    assert (box.journal(after=2), box.journal(after=4)) == ([read, stopped], [])


def test_every_kind_of_operation_has_an_entry(client, box, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/file").write_text("uploaded")
    with box.shell(cwd="/tmp", op_id="shell") as shell:
        shell.run("pwd")
    process = box.spawn("sleep 99", pty=True, op_id="process")
    process.send("typed")
    process.resize(30, 100)
    process.signal("KILL")
    process.wait()
    process.wait()
    box.upload(tmp_path / "in", "/up")
    box.mkdir("/made")
    box.remove("/made")
    box.download("/up", tmp_path / "out")
    box.set_network([])
    box.verify({"t": "echo 1 >/logs/verifier/reward.txt"}, "sh /tests/t")
    image = box.pack_diff("journal/" + secrets.token_hex(4))
    (copy,) = box.fork()
    copy.stop()
    box.pause()
    box.resume()
    entries = box.journal()
    assert " ".join(entry.op for entry in entries) == (
        "create shell_open shell_run shell_close spawn input resize signal wait upload mkdir "
        "remove download set_network verify pack fork pause resume"
    )
    assert {entry.status for entry in entries} == {"done"}
    by_op = {entry.op: entry for entry in entries}
    assert by_op["shell_open"].result == {"id": "shell"}
    assert by_op["shell_run"].request["shell"] == "shell"
    assert by_op["shell_run"].result["stdout"] == "/tmp\n"
    assert by_op["spawn"].request["pty"] == {"rows": 24, "cols": 80}
    assert by_op["input"].content.data == b"typed"
    assert by_op["resize"].request == {"process": "process", "rows": 30, "cols": 100}
    assert by_op["signal"].request["signal"] == by_op["wait"].result["signal"] == 9
    for op, name in (("upload", "file"), ("verify", "t")):
        with tarfile.open(fileobj=io.BytesIO(by_op[op].content.data)) as tar:
            assert tar.getnames() == [name]
    assert by_op["verify"].result["reward"] == 1
    assert by_op["pack"].result == {"name": image.name, "digest": image.digest}
    assert by_op["fork"].result == {"sandboxes": [copy.id]}
    assert by_op["pause"].request == {"by": "caller"}
    assert copy.journal()[0].request["forked_from"] == box.id


def test_a_refusal_is_recorded_and_may_be_tried_again(box):
    box.write("/blocked", "")
    with pytest.raises(dsec.CallerError) as caught:
        box.write("/blocked/file", "x", op_id="w")
    refused = box.journal()[-1]
    assert (refused.status, refused.result) == ("failed", None)
    assert refused.error["code"] == caught.value.code
    box.remove("/blocked")
    box.write("/blocked/file", "x", op_id="w")
    assert box.read("/blocked/file") == b"x"


def test_a_repeat_changes_nothing_and_adds_no_entry(box, tmp_path):
    (tmp_path / "file").write_text("first")
    shell = box.shell()
    script = "echo ran >>/count; head -c 8 /dev/urandom"
    test = {"t": "echo $$ $RANDOM; echo 1 >/logs/verifier/reward.txt"}

    def work():
        box.write("/written", "first", op_id="write")
        box.upload(tmp_path, "/up", op_id="upload")
        box.mkdir("/made", op_id="mkdir")
        box.remove("/removed", op_id="remove")
        return (
            box.exec(script, op_id="exec"),
            shell.run(script, op_id="run"),
            box.spawn(script, op_id="spawn").wait(),
            box.verify(test, "sh /tests/t", op_id="verify"),
        )

    first = work()
    output(box, "echo later | tee /written /up/file /removed; rmdir /made")
    before = box.journal()
    assert (work(), box.journal()) == (first, before)
    assert output(box, "cat /written /up/file /removed /count; test ! -e /made").split() == (
        ["later"] * 3 + ["ran"] * 3
    )


def test_a_repeat_joins_a_running_command(box):
    script = f"echo ran >>/count; {UNTIL_GO}; echo $RANDOM"
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(box.exec, script, op_id="x") for _ in range(3)]
        running = eventually(lambda: entry_of(box, "x"))
        box.write("/go", "")
        assert len({call.result().stdout for call in calls}) == 1
    assert (running.status, running.ended_at, running.result) == ("pending", None, None)
    assert [(e.op, e.status) for e in box.journal(after=0)] == [("exec", "done"), ("write", "done")]
    assert box.read("/count") == b"ran\n"


@pytest.mark.sample
def test_another_request_under_the_same_id_is_a_conflict(box):
    box.exec("cat", stdin="a", op_id="x")
    box.write("/file", "a", op_id="w")
    for other in (
        lambda: box.exec("touch /other", op_id="x"),
        lambda: box.exec("cat", stdin="b", op_id="x"),
        lambda: box.mkdir("/other", op_id="x"),
        lambda: box.write("/other", "a", op_id="w"),
        lambda: box.write("/file", "b", op_id="w"),
        lambda: box.remove("/file", op_id="w"),
        lambda: box.exec("touch /other", op_id="w"),
    ):
        with pytest.raises(dsec.ConflictError):
            other()
    assert output(box, "cat /file; test ! -e /other") == "a"


def test_it_survives_a_kill_of_the_server(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, ThreadPoolExecutor() as pool:
        box, ended = client.create_many(2, "busybox")
        last = ended.exec("echo $RANDOM", op_id="x")
        ended.stop()
        box.write("/file", "first", op_id="w")
        output(box, "echo later >/file")
        call = pool.submit(box.exec, f"echo ran >>/count; {UNTIL_GO}; echo done", op_id="x")
        eventually(lambda: entry_of(box, "x"))
        before = box.journal()[:3], ended.journal()
        server.restart()
        assert (box.journal()[:3], ended.journal()) == before
        assert ended.exec("echo $RANDOM", op_id="x") == last
        box.write("/file", "first", op_id="w")
        box.write("/go", "")
        assert call.result().stdout == "done\n"
        assert [(e.seq, e.op, e.status) for e in box.journal(after=2)] == [
            (3, "exec", "done"),
            (4, "write", "done"),
        ]
        assert output(box, "cat /file /count") == "later\nran"


class Stalling(io.BytesIO):
    """Gives its first part, and the rest once it is released."""

    def __init__(self, data):
        super().__init__(data)
        self.released = threading.Event()

    def read1(self, size):
        if self.tell():
            self.released.wait(scaled(30))
        return super().read1(size)


def test_what_a_crash_cut_short_is_unknown_and_never_run_again(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, ThreadPoolExecutor() as pool:
        box, source = client.create("busybox"), Stalling(bytes(MIB))
        call = pool.submit(box.write, "/file", source, op_id="w")
        eventually(lambda: entry_of(box, "w"))
        server.restart()
        source.released.set()
        assert isinstance(call.exception(), dsec.OutcomeUnknownError)
        with pytest.raises(dsec.OutcomeUnknownError) as caught:
            box.write("/file", bytes(MIB), op_id="w")
        assert (caught.value.fault, caught.value.retryable) == ("platform", False)
        assert entry_of(box, "w").status == "unknown"
        assert box.exec("test -e /file").exit_code == 1

        call = pool.submit(box.exec, "touch /began; sleep 99", op_id="x")
        eventually(lambda: box.exec("test -e /began").exit_code == 0)
        server.kill_guests()
        assert isinstance(call.exception(), dsec.SandboxLostError)
        with pytest.raises(dsec.SandboxLostError):
            box.exec("touch /began; sleep 99", op_id="x")
        eventually(lambda: box.journal()[-1].op == "stop")
        assert (entry_of(box, "x").status, box.journal()[-1].request["state"]) == (
            "unknown",
            "lost",
        )


def test_results_outlive_the_sandbox(box):
    first = box.exec("echo $RANDOM", op_id="x")
    box.write("/file", "a", op_id="w")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(box.exec, "sleep 99", op_id="cut")
        eventually(lambda: entry_of(box, "cut"))
        box.stop()
        assert isinstance(call.exception(), dsec.SandboxStoppedError)
    assert box.exec("echo $RANDOM", op_id="x") == first
    box.write("/file", "a", op_id="w")
    with pytest.raises(dsec.ConflictError):
        box.exec("true", op_id="x")
    for op_id in ("cut", "new"):
        with pytest.raises(dsec.SandboxStoppedError):
            box.exec("sleep 99", op_id=op_id)
    assert [(e.op, e.status) for e in box.journal(after=2)] == [
        ("exec", "unknown"),
        ("stop", "done"),
    ]


def test_it_is_removed_after_keep_ended(private_server):
    server = private_server(f"[node]\nspare_cells = 0\nkeep_ended = {scaled(1)}")
    with server.client() as client:
        box = client.create("busybox")
        files = server.data_dir / "journals"
        box.exec("true")
        assert any(files.iterdir())
        box.stop()
        eventually(lambda: not any(files.iterdir()))
        with pytest.raises(dsec.NotFoundError):
            box.journal()


def test_secrets_reach_neither_the_file_nor_an_export(private_server, tmp_path):
    server = private_server("[node]\nspare_cells = 0")
    secret, public = secrets.token_hex(16), secrets.token_hex(16)
    (tmp_path / "up").mkdir()
    (tmp_path / "up/file").write_text(secret)
    with server.client() as client:
        box = client.create("busybox", secrets={"TOKEN": secret})
        script = f"echo {public} {secret}; echo $TOKEN >&2; cat"
        first = box.exec(script, env={"MORE": secret}, stdin=f"in {secret}", op_id="x")
        assert box.exec(script, env={"MORE": secret}, stdin=f"in {secret}", op_id="x") == first
        box.shell(env={"MORE": secret}).run("echo $TOKEN")
        process = box.spawn("cat")
        process.send(secret, close=True)
        process.wait()
        box.write(f"/{secret}", secret)
        box.read(f"/{secret}")
        box.write("/split", b"." * ((1 << 18) - 9) + secret.encode())  # Across two pieces.
        box.upload(tmp_path / "up", "/up")
        with pytest.raises(dsec.NotFoundError):
            box.read(f"/absent/{secret}")
        box.verify({"t": f"echo {secret}"}, f"sh /tests/t {secret}")
        box.stop()
        with pytest.raises(dsec.ResultExpiredError):
            box.exec(script, env={"MORE": secret}, stdin=f"in {secret}", op_id="x")
        box.export_journal(tmp_path / "export")
        ran = entry_of(box, "x")
        contents = [entry.content.data for entry in box.journal() if entry.content]
    stored = b"".join(path.read_bytes() for path in (server.data_dir / "journals").iterdir())
    for text in (stored, (tmp_path / "export").read_bytes()):
        assert public.encode() in text
        assert secret.encode() not in text
    assert secret.encode() not in b"".join(contents)
    assert ran.request["env"] == {"MORE": "\0TOKEN\0"}
    assert ran.result["stderr"] == "*" * 32 + "\n"
    assert ran.content == dsec.JournalContent(
        35, b"in " + b"*" * 32, [dsec.SecretSpan("TOKEN", 3, 32)]
    )


def test_a_secret_in_the_creates_env_is_concealed(create, busybox):
    secret = secrets.token_hex(16)
    with create(busybox, secrets={"TOKEN": secret}, env={"COPY": secret}) as box:
        assert box.journal()[0].request["env"] == {"COPY": "\0TOKEN\0"}
    assert secret not in repr(box.journal())


def test_limits(private_server):
    server = private_server("[node]\nspare_cells = 0\njournal_file_mb = 1\njournal_mb = 4")
    with server.client() as client:
        box = client.create("busybox")
        box.write("/kept", b"k" * MIB)
        box.write("/large", b"l" * (MIB + 1), op_id="large")
        box.read("/large")
        kept, large, read = box.journal(after=0)
        assert kept.content.data == b"k" * MIB
        assert (large.content.size, large.content.data) == (MIB + 1, None)
        assert read.result == {"size": MIB + 1, "sha256": None}
        with pytest.raises(dsec.ConflictError):
            box.write("/large", b"m" * (MIB + 1), op_id="large")
        with pytest.raises(dsec.InvalidArgumentError, match=r"entry 2 .*node\.journal_file_mb"):
            client.replay(box)

        for index in range(4):
            assert box.exec("cat /kept", op_id=str(index)).stdout_bytes == b"k" * MIB
        assert box.exec("cat /kept", op_id="0").stdout_total == MIB
        with pytest.raises(dsec.ResultExpiredError):
            box.exec("cat /kept", op_id="3")
        assert entry_of(box, "3").result["stdout_total"] == MIB
        with pytest.raises(dsec.LimitExceededError, match="journal_mb"):
            for size in [100_000] * 20 + [3000] * 200:
                box.exec(["true", "x" * size])
        assert {"too_large_to_keep": True} in [entry.request for entry in box.journal()]
        box.stop()
        assert box.journal()[-1].op == "stop"


def test_the_oldest_ended_journals_make_room(private_server):
    server = private_server("[node]\nspare_cells = 0\nended_journals_mb = 2")
    with server.client() as client:
        live, *ended = client.create_many(4, "busybox")
        for box in (live, *ended):
            box.write("/file", b"x" * 900_000)
        for box in ended:
            box.stop()
        eventually(lambda: len(list((server.data_dir / "journals").iterdir())) == 3)
        with pytest.raises((dsec.NotFoundError, dsec.ResultExpiredError)):
            ended[0].journal()
        assert [box.journal()[1].content.size for box in (live, *ended[1:])] == [900_000] * 3


def test_an_export_is_the_journal_as_json_lines(box, tmp_path):
    box.exec(r"printf 'é\342\200\250\n'")
    box.write("/file", b"\xff")
    box.export_journal(tmp_path / "new/journal.jsonl")
    lines = (tmp_path / "new/journal.jsonl").read_text().splitlines()
    assert [json.loads(line)["op"] for line in lines] == ["create", "exec", "write"]
    assert dsec.read_journal(tmp_path / "new/journal.jsonl") == box.journal()
