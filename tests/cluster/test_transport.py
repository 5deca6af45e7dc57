"""Who may talk to whom, and what a listener on the wire learns."""

import contextlib
import json
import secrets
import select
import socket
import socketserver

import pytest

import dsec
from harness import Relay, eventually, output
from harness.authority import Authority


class Tap(Relay):
    """Keeps every byte that passes, either way."""

    def __init__(self, address):
        super().__init__(f"http://{address}")
        self.RequestHandlerClass = _Copier
        self.streams = []


class _Copier(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(self.server.upstream) as far:
            ways = {self.request: (far, bytearray()), far: (self.request, bytearray())}
            self.server.streams += [kept for _, kept in ways.values()]
            while data := (source := select.select(list(ways), [], [])[0][0]).recv(1 << 16):
                target, kept = ways[source]
                kept += data
                target.sendall(data)


@pytest.fixture
def wrong_secret(tmp_path):
    (tmp_path / "secret").write_text(secrets.token_hex(32))
    return {"cluster.secret_file": tmp_path / "secret"}


def test_the_wire_to_a_node_shows_no_secret_key_or_command(private_cluster, busybox_archive):
    cluster, mark = private_cluster(0, 1), secrets.token_hex(16)
    node = cluster.new_node()
    with Tap(node.address) as tap, cluster.client() as client:
        node.change({"cluster.advertise": tap.url.removeprefix("http://")})
        cluster.join(node)
        client.images.import_(busybox_archive, "busybox")
        box = client.create("busybox", secrets={"TOKEN": mark})
        assert output(box, f"echo {mark}") == mark
        box.write("/a", mark * 1000)
        captured = b"\n".join(tap.streams)
    assert len(captured) > busybox_archive.stat().st_size, "the traffic went another way"
    hidden = [cluster.secret, cluster.api_key.removeprefix("dsec_"), mark, box.id, "/v1/"]
    assert [text for text in hidden if text.encode() in captured] == []
    assert bytes.fromhex(cluster.secret) not in captured
    assert cluster.secret not in repr(cluster.etcd.entries()) + cluster.logs(100_000)


def test_a_node_answers_no_ordinary_key(cluster):
    node = cluster.nodes[0]
    assert node.request("GET", "/healthz", key="")[0] == 200
    status, answer = node.request("GET", "/v1/sandboxes")
    assert (status, json.loads(answer)["error"]["code"]) == (401, "unauthenticated")


def test_a_gateway_with_the_wrong_secret_reaches_no_node(private_cluster, wrong_secret):
    cluster = private_cluster(1, 1)
    with cluster.client() as client:
        box = client.create("busybox")
        with cluster.new_gateway(wrong_secret).start().client(retry_for=0) as stranger:
            with pytest.raises(dsec.UnavailableError, match="secret"):
                stranger.get(box.id)
            with pytest.raises(dsec.UnavailableError):
                stranger.create("busybox")
        assert [one.id for one in client.list()] == [box.id]


def test_a_node_with_the_wrong_secret_gets_no_work_and_harms_nobody(private_cluster, wrong_secret):
    cluster = private_cluster(1, 1)
    stranger = cluster.new_node(wrong_secret).start()
    eventually(lambda: cluster.gateways[0].state_of(stranger))
    with cluster.client(retry_for=0) as client:
        with pytest.raises((dsec.UnavailableError, dsec.UnsupportedError)):
            client.create("busybox", node_labels=stranger.labels)
        boxes = [client.create("busybox") for _ in range(12)]
        assert [box.id for box in client.list()] == [box.id for box in boxes]
    assert cluster.gateways[0].state_of(stranger) == "away"
    assert stranger.guest_pids() == []


def test_a_short_secret_is_refused(cluster, tmp_path):
    (tmp_path / "secret").write_text("a" * 31 + "\n")
    for new in (cluster.new_gateway, cluster.new_node):
        assert "32" in new({"cluster.secret_file": tmp_path / "secret"}).refusal()


def test_a_node_with_another_store_is_refused(cluster, client, tmp_path):
    stray = cluster.new_node({"store.location": tmp_path / "store"})
    assert "store" in stray.refusal().splitlines()[-1]
    assert len(client.nodes.list()) == len(cluster.nodes)


@pytest.mark.parametrize("wrong", ["authority", "certificate"])
def test_etcd_and_a_gateway_each_check_the_others_certificate(cluster, wrong, tmp_path):
    strange = Authority(tmp_path)
    certificate, key = strange.issue("client")
    settings = {
        "authority": {"cluster.etcd_ca": strange.certificate},
        "certificate": {"cluster.etcd_cert": certificate, "cluster.etcd_key": key},
    }
    gateway = cluster.new_gateway(settings[wrong])
    gateway.launch()
    try:
        eventually(lambda: "certificate" in gateway.log(), 30, "a complaint")
        assert not gateway.announced()
    finally:
        gateway.kill()


def test_clients_speak_tls_to_a_gateway(cluster, tmp_path):
    authority, gateway = Authority(tmp_path), cluster.new_gateway()
    certificate, key = authority.issue("gateway", gateway.host.address)
    gateway.change({"server.tls_cert": certificate, "server.tls_key": key})
    assert gateway.start().url == f"https://{gateway.address}"
    with gateway.client(ca_file=authority.certificate) as client:
        echo = {"start": "nc -ll -p 7000 -e cat", "ready": "netstat -ltn | grep -q 7000"}
        with client.create("busybox", **echo) as box:
            box.write("/a", b"x" * 3_000_000)
            assert box.read("/a") == b"x" * 3_000_000
            with box.connect(7000) as tunnel:
                tunnel.sendall(b"echo")
                assert tunnel.makefile("rb").read(4) == b"echo"
    with gateway.client() as wary, pytest.raises(dsec.CallerError, match="trusted"):
        wary.list()
    assert gateway.request("GET", "/healthz")[0] == 200
    assert 400 <= gateway.request("GET", "/v1/sandboxes")[0] < 500
    assert gateway.stop() == 0
