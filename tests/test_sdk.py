"""The Python client itself: its two forms, errors, retries, threads and processes."""

import asyncio
import inspect
import io
import multiprocessing
import os
import pickle
import random
import re
import secrets
import signal
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import dsec
from dsec._file_span import FileSpan
from harness import ROOT, Relay, eventually, output, within

pytest_plugins = ["harness.clients"]


@pytest.fixture
def relay(server):
    with Relay(server.url) as running:
        yield running


@pytest.fixture
def relayed_box(connect, server, relay, create, busybox):
    return connect(relay.url, server.api_key).get(create(busybox).id)


@pytest.mark.parametrize(
    "name",
    [
        "Client",
        "Sandbox",
        "Process",
        "Shell",
        "Job",
        "Worker",
        "Images",
        "Functions",
        "Projects",
        "Keys",
        "Nodes",
    ],
)
def test_both_forms_have_the_same_methods(name):
    def surface(kind):
        return {
            name: inspect.signature(member).parameters
            for name, member in inspect.getmembers(kind, callable)
            if not name.startswith("_")
        }

    assert surface(getattr(dsec, name)) == surface(getattr(dsec, "Async" + name)) != {}


def test_the_blocking_client_does_not_load_aiohttp():
    script = "import dsec, sys; dsec.Client(); print({'aiohttp', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_every_code_of_the_server_has_a_class_that_pickles():
    table = (ROOT / "src/base/error.cc").read_text()
    rows = re.findall(r'"(\w+)", Fault::k(\w+), (true|false)', table)
    assert len(rows) > 20
    for code, fault, retryable in rows:
        error = getattr(dsec, code.title().replace("_", "") + "Error")("why")
        error.request_id = "r1"
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.code, copy.request_id) == (type(error), code, "r1")
        assert (copy.fault, copy.retryable) == (fault.lower(), retryable == "true")
        assert str(copy) == str(error)


def test_a_tour(connect, server, busybox_archive, tmp_path):
    client, job, steps = connect(server.url, server.api_key), secrets.token_hex(8), []
    image = client.images.import_(busybox_archive, f"tour/{job}", progress=steps.append)
    assert steps
    assert image == client.images.inspect(f"tour/{job}:latest")
    assert image in client.images.list()
    box, _ = client.create_many(2, image.name, job=job)
    assert box.exec("wc -c", stdin=io.BytesIO(bytes(1 << 20))).stdout.strip() == "1048576"
    box.write("/a/b", b"\xff")
    box.download("/a", tmp_path / "a")
    box.upload(tmp_path / "a", "/c")
    assert box.read("/c/b") == b"\xff"
    with pytest.raises(dsec.CallerError), within(10):
        box.write("/c/b/below", bytes(32 << 20))
    assert box.shell(cwd="/c").run("ls").stdout == "b\n"
    process = box.spawn("cat")
    process.send("é", close=True)
    assert [piece.text for piece in process.stream()] == ["é"]
    client.job(job).stop()
    assert (box.info().state, box.state, client.list(job)) == ("stopped", "stopped", [])
    client.images.remove(image.name)
    with pytest.raises(dsec.NotFoundError) as caught:
        client.images.remove(image.name)
    assert caught.value.request_id in str(caught.value)


def test_a_folder_imports_with_its_owners_links_and_xattrs(client, create, base, tmp_path):
    (tmp_path / "file").write_text("text")
    os.chown(tmp_path / "file", 12, 34)
    (tmp_path / "file").chmod(0o4750)
    os.setxattr(tmp_path / "file", "user.note", b"\xff\0")
    os.link(tmp_path / "file", tmp_path / "hard")
    client.images.import_(tmp_path, "sdk-folder")
    box = create(base, layers=["sdk-folder"])
    assert output(box, "stat -c '%u %g %a %h' /hard") == "12 34 4750 2"
    xattr = "import os; print(os.getxattr('/file', 'user.note').hex())"
    assert output(box, ["python3", "-c", xattr]) == "ff00"


def test_the_environment_names_the_server(connect, server, monkeypatch):
    monkeypatch.setenv("DSEC_URL", server.url + "/")
    monkeypatch.setenv("DSEC_API_KEY", server.api_key + "\n")
    client = connect()
    assert client.list("no such job") == []
    for key in ("", "dsec_00"):
        with pytest.raises(dsec.UnauthenticatedError), within(3):
            connect(api_key=key).list()


def test_an_unnamed_job_does_not_mean_every_sandbox(client):
    for mistake in (lambda: client.job(""), lambda: client.job(None), lambda: client.list("")):
        with pytest.raises(dsec.InvalidArgumentError):
            mistake()


@pytest.mark.parametrize(
    ("url", "key"), [("ftp://a", ""), ("http://", ""), ("a:port", ""), ("a", "k\r\nX: y")]
)
def test_a_bad_url_or_key_is_refused_at_once(url, key):
    with pytest.raises(dsec.InvalidArgumentError):
        dsec.Client(url, key)


def test_one_connection_serves_many_calls(relay, relayed_box):
    for _ in range(10):
        relayed_box.exec("true")
        relayed_box.write("/small", "x")
        relayed_box.write("/streamed", io.BytesIO(b"x"))
        relayed_box.read("/etc/passwd")
        list(relayed_box.spawn("echo").stream())
    assert relay.connections == 1


def test_lost_answers_never_repeat_work(connect, server, relay, busybox):
    client, job = connect(relay.url, server.api_key), secrets.token_hex(8)

    def unreliably(call, *args, **options):
        relay.cuts = [0, 30, 0]
        value = call(*args, **options)
        assert relay.cuts == []
        return value

    box = unreliably(client.create, busybox, job=job)
    assert len(client.list(job)) == 1
    unreliably(box.exec, "echo exec >>/log")
    unreliably(unreliably(box.shell).run, "echo shell >>/log")
    process = unreliably(box.spawn, "cat >>/log")
    unreliably(process.send, "input\n")
    unreliably(process.close_stdin)
    unreliably(process.wait)
    unreliably(box.write, "/file", io.BytesIO(b"whole"))
    assert unreliably(box.read, "/log") + box.read("/file") == b"exec\nshell\ninput\nwhole"
    unreliably(box.stop)


def test_broken_downloads_and_streams_come_out_whole(relay, relayed_box, tmp_path):
    expected = relayed_box.exec("mkdir /d; seq 200000 | tee /d/file").stdout_bytes
    process = relayed_box.spawn("cat /d/file")

    def downloaded(path, local):
        relayed_box.download(path, local)
        return (tmp_path / "file").read_bytes()

    for fetch in (
        lambda: relayed_box.read("/d/file"),
        lambda: downloaded("/d/file", tmp_path / "file"),
        lambda: downloaded("/d", tmp_path),
        lambda: b"".join(piece.data for piece in process.stream()),
    ):
        relay.cuts = [300_000, 200_001]
        assert (fetch() == expected, relay.cuts) == (True, [])


def test_a_pipe_is_never_sent_again_from_the_middle(relay, relayed_box):
    relay.cuts = [0]
    with subprocess.Popen(["seq", "1000"], stdout=subprocess.PIPE) as source:
        with pytest.raises(dsec.UnavailableError, match="cannot be read again"):
            relayed_box.write("/file", source.stdout)
    assert relayed_box.read("/file").endswith(b"1000\n")


@pytest.mark.parametrize("size", [2 << 20, (3 << 20) + 5])
def test_a_large_file_arrives_whole(either, busybox, tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "large").write_bytes(content)
    box = either.create(busybox)
    box.upload(tmp_path / "large", "/large")
    assert box.read("/large") == content
    box.stop()


def test_a_file_that_shrinks_as_it_is_sent_replaces_nothing(either, create, busybox, tmp_path):
    box = create(busybox, cpus=0.1)
    box.write("/in/large", "old")
    with (tmp_path / "large").open("wb") as file, ThreadPoolExecutor() as pool:
        file.truncate(4 << 30)
        sending = pool.submit(either.get(box.id).upload, file.name, "/in/large")
        eventually(lambda: len(box.listdir("/in")) == 2, what="the draft")
        file.truncate(0)
        with pytest.raises(dsec.LocalFileError, match="shrank"):
            sending.result()
    assert box.read("/in/large") == b"old"


def test_a_file_that_cannot_be_read_is_not_taken_for_a_broken_connection(tmp_path):
    near, far = socket.socketpair()
    with near, far, (tmp_path / "file").open("wb") as unreadable:
        unreadable.truncate(10)
        with pytest.raises(dsec.LocalFileError, match="on this machine"):
            FileSpan(unreadable, 10).send_to(near)
        far.close()
        with (tmp_path / "file").open("rb") as readable:
            assert not FileSpan(readable, 10).send_to(near)


def test_a_whole_reward_is_still_a_float(create, busybox):
    verdict = create(busybox).verify(None, "echo 1 >/logs/verifier/reward.txt")
    assert repr(verdict.reward) == "1.0"
    verdict = create(busybox).verify(None, """echo '{"a": 2}' >/logs/verifier/reward.json""")
    assert repr(verdict.rewards) == "{'a': 2.0}"


def echo_many(box, word):
    return all(box.exec(["echo", f"{word}{n}"]).stdout == f"{word}{n}\n" for n in range(40))


def test_threads_share_a_client(create, busybox):
    box = create(busybox)
    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(echo_many, [box] * 16, range(16)))


def test_handles_and_errors_cross_processes(client, create, busybox):
    box = create(busybox)
    shell, process = box.shell(cwd="/tmp"), box.spawn("echo hi")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(dsec.Sandbox.exec, box, "echo hi").result().stdout == "hi\n"
        assert pool.submit(shell.run, "pwd").result().stdout == "/tmp\n"
        assert pool.submit(process.wait).result().stdout == "hi\n"
        assert pool.submit(client.get, box.id).result().state == "running"
        assert isinstance(pool.submit(box.read, "/absent").exception(), dsec.NotFoundError)


FORKS = """
import asyncio, os, sys, dsec

def echo_many(run):
    for n in range(50):
        word = f"{os.getpid()}-{n}"
        assert run(["echo", word]).stdout == word + "\\n"

client, other = dsec.Client(retry_for=0), dsec.AsyncClient(retry_for=0)
loop = asyncio.new_event_loop()
with client, client.create("busybox") as box:
    twin = loop.run_until_complete(other.get(box.id))
    for _ in range(3):
        if os.fork() == 0:
            echo_many(box.exec)
            assert asyncio.run(twin.exec("echo hi")).stdout == "hi\\n"
            sys.exit()
    echo_many(box.exec)
    assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
    echo_many(box.exec)
    echo_many(lambda command: loop.run_until_complete(twin.exec(command)))
loop.run_until_complete(other.close())
"""


def test_forked_children_leave_the_parents_connections_and_sandbox_alone(server, busybox):
    command = [sys.executable, "-c", FORKS]
    done = subprocess.run(command, env=server.env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_async_handle_pickles_and_moves_between_loops(server, create, busybox):
    box = asyncio.run(server.async_client().get(create(busybox).id))
    for handle in (box, pickle.loads(pickle.dumps(box))):
        assert asyncio.run(handle.exec("echo hi")).stdout == "hi\n"


def test_the_blocking_client_works_inside_an_event_loop(create, busybox):
    async def notebook_cell():
        return [piece.text for piece in create(busybox).spawn("echo hi").stream()]

    assert asyncio.run(notebook_cell()) == ["hi\n"]


def test_seeding_random_does_not_make_calls_collide(create, busybox):
    box = create(busybox)
    for _ in range(2):
        random.seed(1)
        box.exec("echo >>/count")
    assert box.read("/count") == b"\n\n"


@pytest.mark.parametrize(
    "call", ["dsec.Client().create_many({})", "asyncio.run(dsec.AsyncClient().create_many({}))"]
)
def test_ctrl_c_during_create_many_leaves_nothing(server, client, busybox, call):
    job = secrets.token_hex(8)
    script = "import asyncio, dsec, signal\n"
    script += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += call.format(f"1000, 'busybox', job='{job}', ready='sleep 0.2'")
    with subprocess.Popen([sys.executable, "-c", script], env=server.env) as trainer:
        eventually(lambda: client.list(job), 30)
        trainer.send_signal(signal.SIGINT)
    assert trainer.returncode == -signal.SIGINT
    assert client.list(job) == []
    assert 0 < len(client.list(job, include_ended=True)) < 1000
