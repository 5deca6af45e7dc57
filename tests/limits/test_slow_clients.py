"""Slow and stalled clients hold nothing up, on a server with TLS and through a gateway."""

import concurrent.futures
import contextlib
import itertools
import socket
import ssl
import subprocess

import pytest

from harness import Server, eventually, output, scaled, within
from harness.authority import Authority
from harness.cluster import Cluster

from .stalls import Door, readers, rest_of, senders, without_a_turn
from .watch import is_at_rest, peak_within

# Those of `senders` and `readers`, one that drips, and one that keeps up.
TURNS = 11 + 6 + 2


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@contextlib.contextmanager
def secure(authority, archive, settings=""):
    certificate, key = authority.issue("server", "127.0.0.1")
    with Server(f'[server]\ntls_cert = "{certificate}"\ntls_key = "{key}"\n{settings}') as server:
        with server.client(ca_file=authority.certificate) as client:
            client.images.import_(archive, "busybox")
        yield server


@pytest.fixture(scope="module")
def cluster(busybox_archive):
    with Cluster(nodes=1, gateways=1) as running:
        with running.client() as client:
            client.images.import_(busybox_archive, "busybox")
        yield running


@pytest.fixture(scope="module")
def roomy(authority, busybox_archive):
    with secure(authority, busybox_archive) as server:
        yield server


@pytest.mark.parametrize("through", ["server", "gateway"])
def test_work_goes_on_among_stalled_clients_of_the_same_sandbox(through, authority, request):
    if through == "server":
        parts = [request.getfixturevalue("roomy")]
        door = Door(parts[0], authority.certificate)
    else:
        cluster = request.getfixturevalue("cluster")
        parts = [*cluster.gateways, *cluster.nodes]
        door = Door(parts[0])
    with door, contextlib.ExitStack() as peaks:
        for part in parts:
            peaks.enter_context(peak_within(part, 256))
        # More of each than any pool has threads for such work.
        for _ in range(5):
            senders(door)
            readers(door)
        for _ in range(100):
            without_a_turn(door)
        box = door.box
        with within(30):
            box.write("/up", "mine")
            box.pause()
            assert box.state == "paused"
            assert output(box, "cat /up") == "mine"
            box.remove("/big")
            assert box.verify({}, "echo 1 >/logs/verifier/reward.txt").reward == 1
            with door.client.create(box.pack_diff("slow").name) as other:
                assert other.read("/up") == b"mine"
            box.stop()
            assert box.state == "stopped"
    for part in parts:
        eventually(lambda part=part: is_at_rest(part), what="the end of their connections")


def test_those_who_lag_give_their_turns_to_those_who_wait(authority, busybox_archive, cluster):
    """One test for both, which then share the ten seconds."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(secure(authority, busybox_archive, f"max_requests = {TURNS}"))
        gateway = cluster.new_gateway({"server.max_requests": TURNS}).start()
        doors = Door(server, authority.certificate), Door(gateway)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(crowd, doors))


def crowd(door):
    """Takes every turn, queues for as many, and checks who gave way."""
    with door:
        unread, unfinished = readers(door), senders(door)
        dripping = door.send("POST", f"{door.path}/exec", missing=1 << 20)
        drip = door.keep_sending(dripping, itertools.repeat(b" "))
        piece, count = bytes(16 << 10), 60
        steady = door.send("PUT", f"{door.path}/files?path=/s", missing=count * len(piece))
        stream = door.keep_sending(steady, [piece] * count)
        # Nobody waits for the turns that end other requests.
        harmless = door.send("POST", f"{door.path}/resume", b"{", missing=1)
        waits = {"Expect": "100-continue"}
        newcomers = [door.send("POST", "/v1/calls", b"", waits, 8 << 20) for _ in range(TURNS)]
        for line in newcomers:
            assert line.recv(12) == b"HTTP/1.1 100"
            # Or it would lag too, and give way in place of a reader that was slow to fall behind.
            door.keep_sending(line, itertools.repeat(b" " * (8 << 10)))
        for line in newcomers:
            line.shutdown(socket.SHUT_RDWR)
        for line in unfinished:
            assert b"others waited for its turn" in rest_of(line)
        for line in unread:
            rest_of(line)
        dripping.close()
        drip.join()
        stream.join()
        assert steady.recv(12) == b"HTTP/1.1 204"
        harmless.sendall(b"}")
        assert harmless.recv(12) == b"HTTP/1.1 200"


def dripped_record(door):
    """Shakes hands, and then sends one record of TLS byte by byte."""
    line, inward, outward = door.connect(plain=True), ssl.MemoryBIO(), ssl.MemoryBIO()
    session = door.tls.wrap_bio(inward, outward, server_hostname=door.address[0])
    while True:
        try:
            session.do_handshake()
            break
        except ssl.SSLWantReadError:
            line.sendall(outward.read())
            inward.write(line.recv(1 << 16))
    line.sendall(outward.read())
    session.write(bytes(10_000))
    door.keep_sending(line, [bytes([byte]) for byte in outward.read()])
    return line


def test_a_client_that_never_finishes_a_head_is_dropped(authority, busybox_archive):
    with (
        secure(authority, busybox_archive, f"idle_timeout = {scaled(0.5)}") as server,
        Door(server, authority.certificate) as door,
    ):
        dripping = door.say(b"GET /", plain=True)
        door.keep_sending(dripping, itertools.repeat(b"a"))
        for line in [*without_a_turn(door), dripping, dripped_record(door)]:
            assert b"HTTP" not in rest_of(line)


def test_answers_that_break_off_are_hashed_no_further(roomy, authority, tmp_path):
    subprocess.run(["truncate", "-s", "16G", *"abcdefgh"], cwd=tmp_path, check=True)
    tar = subprocess.check_output(["tar", "--sparse", "-cb1", "."], cwd=tmp_path)
    with Door(roomy, authority.certificate) as door, within(10):
        door.send("POST", f"{door.path}/leaks", b"{}\n" + tar, missing=1 << 20).close()
        eventually(lambda: f"{door.path}/leaks" in roomy.log(), what="its refusal")
        assert output(door.box, "echo served") == "served"
