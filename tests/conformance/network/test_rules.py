"""What rules let through. Addresses outside the test's own world are tried on the policy alone."""

import socket

import pytest

import dsec
from harness import output, python, scaled
from harness.hosts import ECHO_PORT, NODE, PRIVATE, PUBLIC, SECOND

from .probes import Conversation, events, fetches


@pytest.mark.core
def test_nothing_is_allowed_by_default(create, busybox, world):
    box = create(busybox)
    assert box.network == []
    assert not fetches(box, "files.example.org")
    assert not fetches(box, PUBLIC)
    assert world.connections == []
    assert "(unknown)" in events(box, "connection_refused")


@pytest.mark.core
@pytest.mark.sample
def test_a_name_opens_that_name_alone(create, busybox, world):
    box = create(busybox, network=["files.example.org"])
    assert box.network == ["files.example.org"]
    assert fetches(box, "FILES.example.org")
    assert not fetches(box, "other.example.org")
    assert not fetches(box, PUBLIC)
    assert world.connections == [(PUBLIC, 80)]
    assert events(box, "lookup_refused") == {"other.example.org": "no rule allows it"}
    assert events(box, "connection_refused") == {f"{PUBLIC}:80": "no rule allows it"}


@pytest.mark.parametrize(
    ("rule", "reached", "refused"),
    [
        ("*.cdn.example.org", "a.cdn.example.org", "files.example.org"),
        ("files.example.org:80", "files.example.org", "files.example.org:443"),
        ("*:79-81", SECOND, f"{SECOND}:{ECHO_PORT}"),
        ("203.0.113.0/28", PUBLIC, SECOND),
        (PUBLIC, PUBLIC, "files.example.org"),
        ("service:packages", "packages.example.org", PRIVATE),
        ("service:inner", "inner.example.org", "packages.example.org"),
    ],
)
def test_each_kind_of_rule(create, busybox, world, rule, reached, refused):
    box = create(busybox, network=[rule])
    assert fetches(box, reached)
    assert not fetches(box, refused)
    assert len(world.connections) == 1


def test_a_star_leaves_the_node_and_private_ranges_closed(create, busybox, world):
    box = create(busybox, network=["*"])
    closed = [NODE, "node.example.org", "loop.example.org", PRIVATE, "inner.example.org"]
    assert [host for host in closed if fetches(box, host)] == []
    assert world.connections == []
    refused = events(box, "connection_refused")
    assert refused[f"{NODE}:80"] == refused["loop.example.org:80"] == "it is the node itself"
    assert refused["inner.example.org:80"] == "it is in a private or local range"
    assert fetches(box, "second.example.org")


def test_not_even_a_service_reaches_the_api(create, busybox, server):
    box = create(busybox, network=["service:inner"])
    api = "loop.example.org:" + server.url.rsplit(":", 1)[1]
    assert fetches(box, "loop.example.org")
    assert box.exec(f"wget -qO- http://{api}/healthz").stdout == ""
    assert events(box, "connection_refused") == {api: "it is the server's own API"}


def test_the_operator_opens_a_range_but_not_the_node_in_it(private_server):
    _, client = private_server('[network]\nopen = ["10.77.0.0/24:80"]')
    box = client.create("busybox", network=["*"])
    assert fetches(box, PRIVATE)
    assert fetches(box, "inner.example.org")
    assert not fetches(box, "10.77.0.1")
    assert not fetches(box, f"{PRIVATE}:443")
    assert set(events(box, "connection_refused")) == {"10.77.0.1:80", f"{PRIVATE}:443"}
    box.set_network([])
    assert not fetches(box, PRIVATE)


def test_a_request_for_another_host_is_refused(create, world):
    box = create(network=["files.example.org"])
    box.write("/tmp/ca.pem", world.certificate.read_bytes())
    curl = "curl -sf --cacert /tmp/ca.pem --connect-to ::files.example.org:"
    for scheme in ("http", "https"):
        assert output(box, f"{curl} {scheme}://files.example.org/hello") == "hello"
        assert box.exec(f"{curl} {scheme}://other.example.org/hello").exit_code != 0
        detail = events(box, "connection_refused")[
            f"files.example.org:{80 if scheme == 'http' else 443}"
        ]
        assert '"other.example.org"' in detail
    script = """
        import http.client
        connection = http.client.HTTPConnection("files.example.org")
        for host in ("files.example.org", "files.example.org:80", "other.example.org"):
            try:
                connection.request("POST", "/", b"Host: x\\r\\n" * 100_000, {"Host": host})
                print(len(connection.getresponse().read()))
            except OSError:
                print("refused")
    """
    assert python(box, script).split() == ["900000", "900000", "refused"]
    assert "other.example.org" not in dict(world.requests)


def test_look_ups_over_tcp_and_of_other_types(create):
    box = create(network=["files.example.org"])
    script = """
        import socket
        print(len(socket.getaddrinfo("files.example.org", 80, type=1, flags=socket.AI_ADDRCONFIG)))
        for name, family in (("files.example.org", socket.AF_INET6), ("x.example.org", 0)):
            try:
                socket.getaddrinfo(name, 80, family)
            except socket.gaierror as error:
                print(error.errno != socket.EAI_AGAIN)
    """
    for options in ("", "use-vc"):
        assert python(box, script, env={"RES_OPTIONS": options}).split() == ["1", "True", "True"]


@pytest.mark.core
def test_a_change_ends_the_connections_that_it_no_longer_allows(create, busybox):
    box = create(busybox)
    box.set_network(["files.example.org", "second.example.org"])
    ended, kept = Conversation(box, "files.example.org"), Conversation(box, "second.example.org")
    box.set_network(["second.example.org", "other.example.org"])
    assert ended.process.wait(scaled(10)).outcome == "exited"
    kept.talk()
    assert fetches(box, "other.example.org")
    assert not fetches(box, "files.example.org")


@pytest.mark.parametrize(
    ("rule", "error", "words"),
    [
        ("https://example.org/x", dsec.InvalidArgumentError, "is a URL"),
        ("example.org:0", dsec.InvalidArgumentError, "port"),
        ("service:nope", dsec.InvalidArgumentError, "service:packages"),
        (PRIVATE, dsec.PermissionDeniedError, "network.open"),
        ("service:dsec", dsec.PermissionDeniedError, "only a worker"),
    ],
)
def test_a_bad_rule_is_named_and_changes_nothing(create, busybox, rule, error, words):
    with pytest.raises(error, match=words):
        create(busybox, network=[rule])
    box = create(busybox, network=["files.example.org"])
    with pytest.raises(error, match=words):
        box.set_network(["*", rule])
    assert not fetches(box, "other.example.org")
    assert fetches(box, "files.example.org")


def test_a_fork_has_the_rules_of_the_moment(create, busybox):
    box = create(busybox, network=["files.example.org"])
    box.set_network(["other.example.org"])
    with box.fork(1)[0] as copy:
        box.set_network([])
        assert fetches(copy, "other.example.org")
        assert not fetches(copy, "files.example.org")


def test_connections_are_bounded(create):
    box = create(network=["files.example.org"])
    script = f"""
        import socket
        held = []
        try:
            while len(held) < 100:
                connection = socket.create_connection(("files.example.org", {ECHO_PORT}))
                connection.sendall(b"\\0")
                connection.recv(1)
                held.append(connection)
        except OSError:
            print(len(held))
    """
    assert python(box, script) == "40"
    assert "max_connections" in events(box, "limit_hit")


def test_bytes_and_half_closes_pass_both_ways(create):
    script = f"""
        import os, socket, threading
        sent = b"\\0" + os.urandom(30_000_000)
        connection = socket.create_connection(("files.example.org", {ECHO_PORT}))
        threading.Thread(target=lambda: (connection.sendall(sent), connection.shutdown(1))).start()
        print(connection.makefile("rb").read() == sent)
    """
    assert python(create(network=["*"]), script) == "True"


def test_a_host_that_is_down_is_the_commands_result(create, busybox):
    box = create(busybox, network=["*"])
    assert not fetches(box, "files.example.org:9")
    assert not fetches(box, "nowhere.example.org")
    failed = events(box, "connection_failed")
    assert "refused" in failed["files.example.org:9"]
    assert "look up" in failed["nowhere.example.org:80"]


def test_urgent_data_stalls_nothing(create):
    script = f"""
        import socket
        connection = socket.create_connection(("{PUBLIC}", {ECHO_PORT}))
        connection.send(b"!", socket.MSG_OOB)
        connection.send(b"more")
        print(connection.makefile().read(4))
    """
    assert python(create(network=[PUBLIC]), script) == "more"


def test_a_change_ends_a_connection_that_is_still_being_made(create, busybox):
    with socket.create_server((NODE, 0), backlog=0) as full:
        port = full.getsockname()[1]
        with socket.create_connection((NODE, port)):  # Takes the one place in its queue.
            box = create(busybox, network=["service:inner"])
            waiting = box.spawn(["nc", "node.example.org", str(port)])
            with pytest.raises(dsec.StillRunningError):
                waiting.wait(1)
            box.set_network([])
            assert waiting.wait(scaled(10)).outcome == "exited"


@pytest.mark.containers_only("a virtual machine's name server is outside it")
def test_a_program_on_port_53_costs_only_the_rules(create, busybox):
    box = create(busybox)
    output(box, "httpd -p 0.0.0.0:53")
    with pytest.raises(dsec.SandboxBrokenError, match="port 53"):
        box.set_network(["*"])
    output(box, "killall httpd; while pidof httpd; do :; done")
    box.set_network(["*"])
    assert fetches(box, PUBLIC)
