"""A server that speaks TLS, and each kind of client."""

import asyncio
import os
import pickle
import shutil
import socket

import pytest

import dsec
from cli_driver import Cli, forwarding
from harness import ExternalServer, Server, eventually, output, within
from harness.api import Api
from harness.authority import Authority

pytest_plugins = ["harness.clients"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def secure(authority):
    certificate, key = authority.issue("server", "127.0.0.1")
    with Server(f'[server]\ntls_cert = "{certificate}"\ntls_key = "{key}"') as running:
        assert running.url.startswith("https://")
        yield running


@pytest.fixture(scope="module")
def trusting(secure, authority, busybox_archive):
    with secure.client(ca_file=authority.certificate) as client:
        client.images.import_(busybox_archive, "busybox")
        yield client


@pytest.fixture
def cli(secure, authority):
    return Cli({**secure.env, "DSEC_CA_FILE": str(authority.certificate)})


@pytest.fixture
def counter(trusting):
    """Speaks first on port 7000, and then counts what it is sent."""
    with trusting.create("busybox", start="nc -ll -p 7000 -e sh -c 'echo hello; wc -c'") as box:
        eventually(lambda: ":7000" in output(box, "netstat -ltn"))
        yield box


@pytest.mark.parametrize("copies", [1, 2])
def test_requests_streams_and_transfers(connect, secure, authority, trusting, monkeypatch, copies):
    monkeypatch.setenv("DSEC_CA_FILE", str(authority.certificate))
    urls = [secure.url, secure.url + "/spare"][:copies]
    box, _ = connect(urls, secure.api_key, retry_for=0).create_many(2, "busybox")
    data = os.urandom(8 << 20)
    box.write("/file", data)
    assert box.read("/file") == data
    assert b"".join(piece.data for piece in box.spawn("cat /file").stream()) == data
    with pytest.raises(dsec.CallerError), within(10):
        box.write("/file/below", bytes(32 << 20))


def test_a_server_that_is_not_trusted_is_refused_at_once(connect, secure, authority, tmp_path):
    other_name = secure.url.replace("127.0.0.1", "localhost")
    for url, ca_file in (
        (secure.url, ""),
        (secure.url, Authority(tmp_path).certificate),
        (other_name, authority.certificate),
    ):
        with pytest.raises(dsec.InvalidArgumentError, match="not trusted"), within(3):
            connect(url, secure.api_key, ca_file=ca_file).list()
        done = Cli({**secure.env, "DSEC_URL": url, "DSEC_CA_FILE": str(ca_file)})("ls")
        assert (done.returncode, b"check DSEC_CA_FILE" in done.stderr) == (1, True)


def test_a_bad_ca_file_is_named(secure, cli, tmp_path):
    path = tmp_path / "ca.pem"
    with pytest.raises(dsec.LocalFileError, match=r"ca\.pem"):
        secure.client(ca_file=path)
    for text in ("", "no certificate"):
        path.write_text(text)
        with pytest.raises(dsec.InvalidArgumentError, match=r"ca\.pem"):
            secure.client(ca_file=path)
        assert b"DSEC_CA_FILE" in cli("ls", env={"DSEC_CA_FILE": str(path)}).stderr


def test_a_pickle_needs_no_ca_file(secure, authority, tmp_path):
    path = shutil.copy(authority.certificate, tmp_path)
    pickled = pickle.dumps(secure.client(ca_file=path))
    os.remove(path)
    with pickle.loads(pickled) as client:
        assert client.me().name == "admin"


def test_plain_http_serves_only_the_health_check(secure):
    with Api(ExternalServer(secure.url.replace("https", "http"), secure.api_key)) as api:
        assert api.call("GET", "/healthz").status == 200
        assert api.call("GET", "/v1/sandboxes").status in (401, 403)
        assert "https://" in api.call("GET", "/").json()["error"]["message"]


def test_the_command_line(cli, trusting):
    data = os.urandom(4 << 20)
    assert cli("run", "busybox", "--", "cat", input=data).stdout == data


def test_ports_carry_a_half_close(cli, counter):
    with forwarding(cli, counter, 7000) as (_, local):
        for opener in (local, lambda: counter.connect(7000)):
            with opener() as stream, stream.makefile("rb") as answer:
                stream.sendall(bytes(1_000_000))
                stream.shutdown(socket.SHUT_WR)
                assert answer.read() == b"hello\n1000000\n"


def test_a_port_through_asyncio(secure, authority, counter):
    async def talk():
        async with secure.async_client(ca_file=authority.certificate) as client:
            reader, writer = await (await client.get(counter.id)).connect(7000)
            greeting = await reader.readline()
            writer.close()
            return greeting

    assert asyncio.run(talk()) == b"hello\n"


def test_a_worker_needs_no_certificate(trusting):
    task = trusting.create("busybox", job="j")
    worker = trusting.create("busybox", job="j", worker=True)
    fetch = 'wget -qO- --header "Authorization: Bearer $DSEC_API_KEY" $DSEC_URL/v1/sandboxes'
    assert task.id in output(worker, fetch)
