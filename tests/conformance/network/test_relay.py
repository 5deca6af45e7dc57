"""The relay's own life, its proxy, and faults that are the platform's."""

import os
import signal
from pathlib import Path

import pytest

import dsec
from harness import eventually, output, read_until, scaled
from harness.hosts import ONLY_THE_PROXY_KNOWS, PRIVATE, PROXY_PORT, PUBLIC, SECOND
from harness.loading import data_processes

from .probes import Conversation, events, fetches

RULES = ["files.example.org"]


def relays(server):
    return data_processes(server, b"relay-process")


def held_by(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


@pytest.mark.core
def test_connections_and_events_outlive_the_server(private_server):
    server, client = private_server()
    box = client.create("busybox", network=RULES)
    conversation = Conversation(box, "files.example.org")
    assert not fetches(box, "other.example.org")
    for how in (signal.SIGKILL, signal.SIGTERM):
        server.restart(how)
        conversation.talk()
        assert fetches(box, "files.example.org")
    box.stop()
    assert list(events(box, "lookup_refused")) == ["other.example.org"]


def test_a_restart_applies_the_new_settings(private_server):
    server, client = private_server('[services.inner]\nhosts = ["inner.example.org"]')
    box = client.create("busybox", network=["service:inner", *RULES])
    ended, kept = Conversation(box, "inner.example.org"), Conversation(box, "files.example.org")
    server.configure("")
    server.restart()
    assert ended.process.wait(scaled(10)).outcome == "exited"
    kept.talk()
    assert not fetches(box, "inner.example.org")


@pytest.mark.parametrize("server_is_down", [False, True])
def test_a_relay_that_dies_is_a_fault_and_is_replaced(private_server, server_is_down):
    server, client = private_server()
    box, offline = client.create("busybox", network=RULES), client.create("busybox")
    conversation = Conversation(box, "files.example.org")
    bystander = offline.spawn("read line")
    if server_is_down:
        server.kill()
    os.kill(relays(server)[0], signal.SIGKILL)
    if server_is_down:
        server.start()
    with pytest.raises(dsec.NetworkUnavailableError) as raised:
        conversation.process.wait(scaled(10))
    assert raised.value.fault == "platform"
    assert fetches(box, "files.example.org")
    assert not fetches(box, "other.example.org")
    bystander.send("\n")
    assert bystander.wait(scaled(10)).exit_code == 0


def test_a_relay_that_hangs_is_a_fault_and_is_replaced(private_server):
    server, client = private_server()
    box = client.create("busybox", network=RULES)
    conversation = Conversation(box, "files.example.org")
    (hung,) = relays(server)
    os.kill(hung, signal.SIGSTOP)
    with pytest.raises(dsec.NetworkUnavailableError):
        box.exec("timeout 5 wget -qO- http://files.example.org/hello")
    eventually(lambda: hung not in relays(server), 30)
    assert fetches(box, "files.example.org")
    assert list(events(box, "events_lost")) == ["network"]
    server.restart()
    with pytest.raises(dsec.NetworkUnavailableError):
        conversation.process.wait(scaled(10))


@pytest.mark.parametrize("host", ["down.example.org", "inner.example.org:9"])
def test_a_service_that_is_down_is_a_fault(create, busybox, host):
    box = create(busybox, network=["service:down", "service:closed", *RULES])
    earlier = box.spawn("true")
    eventually(lambda: not any(process.running for process in box.processes()))
    with pytest.raises(dsec.NetworkUnavailableError, match="the service"):
        fetches(box, host)
    assert fetches(box, "files.example.org")
    assert earlier.wait().exit_code == 0


def test_a_port_of_the_sandboxs_choice_is_no_fault(create, busybox):
    assert not fetches(create(busybox, network=["service:inner"]), "inner.example.org:9")


def test_one_unprivileged_relay_serves_all_and_leaves_nothing(private_server):
    server, client = private_server()
    assert relays(server) == []
    with client.create("busybox", network=RULES) as first:
        assert fetches(first, "files.example.org")
    (relay,) = relays(server)
    assert Path(f"/proc/{relay}/status").read_text().count("CapEff:\t" + "0" * 16) == 1
    threads, held = len(os.listdir(f"/proc/{relay}/task")), held_by(relay)
    boxes = [client.create("busybox", network=RULES) for _ in range(50)]
    assert all(fetches(box, "files.example.org") for box in boxes)
    assert relays(server) == [relay]
    assert len(os.listdir(f"/proc/{relay}/task")) < threads + 10
    Conversation(boxes[0], "files.example.org")
    for box in boxes:
        box.stop()
    eventually(lambda: held_by(relay) <= held, what="the relay to let go")
    server.stop()
    assert relays(server) == []


def test_public_hosts_go_through_the_proxy(private_server, world):
    server, client = private_server(
        f'[network]\nproxy = "http://user:p%40ss@{PRIVATE}:{PROXY_PORT}"\n'
        '[services.inner]\nhosts = ["inner.example.org"]'
    )
    box = client.create("busybox", network=["*", "service:inner"])
    public = ["files.example.org", ONLY_THE_PROXY_KNOWS, SECOND]
    assert all(fetches(box, host) for host in [*public, "inner.example.org"])
    assert not any(fetches(box, host) for host in ("node.example.org", PRIVATE))
    assert world.tunnels == [f"{host}:80" for host in public]
    assert "p%40ss" not in server.log()


@pytest.mark.parametrize(("port", "words"), [(PROXY_PORT, "407"), (9, "refused")])
def test_a_proxy_that_does_not_serve_is_a_fault(private_server, port, words):
    _, client = private_server(f'[network]\nproxy = "http://{PRIVATE}:{port}"')
    with pytest.raises(dsec.NetworkUnavailableError, match=words):
        fetches(client.create("busybox", network=["*"]), PUBLIC)


@pytest.mark.core
def test_a_caller_reaches_a_port_and_a_neighbour_does_not(create, busybox, server, backend):
    box, neighbour = create(busybox, network=["*"]), create(busybox, network=["*"])
    box.write("/www/hello", "hello")
    output(box, "httpd -p 80 -h /www")
    with box.connect(80) as connection:
        connection.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().endswith(b"\r\n\r\nhello")
    for own in ("127.0.0.1", "198.18.0.1" if backend == "container" else "198.18.0.143"):
        assert fetches(box, own)
        assert not fetches(neighbour, own)
    with pytest.raises(dsec.NotReadyError, match="port 81"):
        box.connect(81)
    with pytest.raises(dsec.InvalidArgumentError, match="65535"):
        box.connect(70000)
    with dsec.Client(server.url, "dsec_00") as stranger, pytest.raises(dsec.UnauthenticatedError):
        stranger.get(box.id).connect(80)


@pytest.mark.sample
def test_a_port_of_a_sandbox_without_rules_closes_with_it(create, busybox):
    box = create(busybox)
    listener = box.spawn("httpd -p 8000; echo up")
    read_until(listener.stream(), "up")
    with box.connect(8000) as connection:
        connection.settimeout(scaled(10))
        box.stop()
        assert connection.recv(1) == b""
