"""Workloads and strangers that misbehave, and what pauses and restarts must not lose."""

import contextlib
import http.client
import time

import pytest

import e2b
from e2b import Sandbox
from harness import BASE_TAR, eventually, scaled

from .clients import pointed_at, read_until, request

pytestmark = pytest.mark.newest

SH = {"shell": ["/bin/sh", "-c"]}
RAW_SERVER = """
import socket, threading, time
def serve(peer, stream):
    head = b"".join(iter(stream.readline, b"\\r\\n"))
    {}
    stream.close(); peer.close()
listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
while True:
    peer = listener.accept()[0]
    threading.Thread(target=serve, args=(peer, peer.makefile("rb"))).start()
"""


def answering(sandbox, statement):
    sandbox.files.write("/tmp/raw.py", RAW_SERVER.format(statement))
    read_until(sandbox.commands.run("python3 /tmp/raw.py", background=True, timeout=0), "listening")
    return {"Host": sandbox.get_host(8000)}


def connect(server):
    address = server.url.removeprefix("http://")
    return contextlib.closing(http.client.HTTPConnection(address, timeout=scaled(20)))


@pytest.fixture
def own(private_server):
    server = private_server("[server]\nmax_requests = 16")
    with server.client() as client:
        client.images.import_(BASE_TAR, "base")
    with pointed_at(server):
        yield server


def test_endless_interim_answers_are_cut_off(server, sandbox):
    host = answering(sandbox, 'while True: peer.sendall(b"HTTP/1.1 102 P\\r\\n\\r\\n")')
    assert request(server, "GET", "/", host)[0] == 502


def test_an_early_continue_does_not_cut_an_upload_short(server, sandbox):
    steps = 'peer.sendall(b"HTTP/1.1 100 Continue\\r\\n\\r\\n"); size = len(stream.read(20000000));'
    host = answering(sandbox, steps + 'peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n%d" % size)')
    assert request(server, "POST", "/", host, bytes(20_000_000)) == (200, b"20000000")


def test_a_head_keeps_its_length_and_a_port_sees_no_key(server, sandbox):
    answer = 'b"HTTP/1.1 %d X\\r\\nContent-Length: 1234\\r\\n\\r\\n" % (200 + (b"dsec_" in head))'
    host = answering(sandbox, f"peer.sendall({answer})")
    with connect(server) as connection:
        connection.request(
            "HEAD", "/", headers=host | {"Authorization": f"Bearer {server.api_key}"}
        )
        reply = connection.getresponse()
        assert (reply.status, reply.headers["Content-Length"]) == (200, "1234")


def test_strangers_cannot_take_every_turn_and_a_death_is_no_end_of_a_body(own):
    sandbox = Sandbox.create()
    host = answering(sandbox, 'peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhalf"); time.sleep(600)')
    with contextlib.ExitStack() as stack:
        replies = []
        for _ in range(20):
            connection = stack.enter_context(connect(own))
            connection.request("GET", "/", headers=host)
            replies.append(connection.getresponse())
        assert [reply.status for reply in replies] == [200] * 2 + [503] * 18
        assert sandbox.commands.run("echo served").stdout == "served\n"
        own.kill_guests()
        with pytest.raises((http.client.IncompleteRead, OSError)):
            replies[0].read()
    with pytest.raises(e2b.SandboxException, match="sandbox_lost, platform fault"):
        sandbox.commands.run("true")


def test_a_listing_is_bounded_in_bytes(sandbox):
    links = "import os; [os.symlink('x' * 4000, f'/tmp/{i}') for i in range(4500)]"
    sandbox.commands.run(f'python3 -c "{links}"')
    with pytest.raises(e2b.InvalidArgumentException, match="16 MiB"):
        sandbox.files.list("/tmp")


def test_nothing_but_connect_resumes_a_paused_sandbox(sandbox):
    sandbox.pause()
    for call in (sandbox.fork, lambda: sandbox.update_network({"allow_internet_access": False})):
        with pytest.raises(e2b.SandboxException, match="paused"):
            call()
    assert sandbox.get_info().state == "paused"


def test_a_command_that_ends_during_a_restart_keeps_its_result(private_server):
    server = private_server()
    with pointed_at(server):
        sandbox = Sandbox.create("busybox")
        command = sandbox.commands.run("sleep 0.3; echo hi; exit 3", background=True, **SH)
        server.kill()
        time.sleep(0.5)
        server.start()
        eventually(lambda: not sandbox.commands.list())
        with pytest.raises(e2b.CommandExitException) as ended:
            sandbox.commands.connect(command.pid).wait()
        assert (ended.value.exit_code, ended.value.stdout) == (3, "hi\n")
        with pytest.raises(e2b.NotFoundException):
            sandbox.commands.connect(command.pid)
