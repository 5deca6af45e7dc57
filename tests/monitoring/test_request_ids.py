"""The id in a client's error finds the request in the gateway's log and in the node's."""

import contextlib
import json
import re

import pytest

import dsec
from cli_driver import Cli
from harness.api import Api, build_body

from .probes import logged


def id_in(message):
    return re.search(r"request ([\w-]+)\)", message)[1]


@pytest.fixture
def client(gateway):
    with gateway.client(retry_for=0) as connected:
        yield connected


@pytest.fixture
def node(cluster):
    return cluster.nodes[1]


@pytest.fixture
def box(client, node):
    with client.create("busybox", node_labels=node.labels) as made:
        yield made


def test_a_platform_fault_in_the_sdk_and_in_the_cli(gateway, node, box):
    node.kill_guests()
    with pytest.raises(dsec.SandboxLostError) as raised:
        box.exec("true")
    assert id_in(str(raised.value)) == raised.value.request_id
    said = Cli(gateway.env)("exec", box.id, "true").stderr.decode()
    for request in (raised.value.request_id, id_in(said)):
        passed = logged(gateway, request, "failed_at_node")
        assert (passed["level"], passed["node"], passed["sandbox"]) == (
            "warning",
            node.name,
            box.id,
        )
        assert logged(node, request, "platform_fault")["code"] == "sandbox_lost"


def test_a_mistake_is_logged_without_what_the_caller_sent(gateway, node, box):
    with pytest.raises(dsec.NotFoundError) as raised:
        box.read("/private-name")
    said = Cli(gateway.env)("cp", f"{box.id}:/private-name", "-").stderr.decode()
    for request in (id_in(str(raised.value)), id_in(said)):
        assert logged(gateway, request, "failed_at_node")["level"] == "info"
        assert logged(node, request, "request_failed")["code"] == "not_found"
    assert "private-name" not in gateway.log() + node.log()


def test_an_error_at_the_end_of_a_stream(cluster, gateway):
    with Api(gateway) as api:
        body = build_body({}, "FROM busybox\nRUN echo begun; exit 1")
        reply = api.call("POST", "/v1/images/broken/build", body, {"X-Request-Id": "a" * 128})
    assert (reply.status, reply.lines()[-1]["error"]["request_id"]) == (200, "a" * 128)
    name = logged(gateway, "a" * 128, "failed_at_node")["node"]
    [node] = [node for node in cluster.nodes if node.name == name]
    assert logged(node, "a" * 128, "request_failed")["code"] == "build_failed"


def test_a_create_that_is_placed_or_finds_no_room(gateway, client, node, box):
    with Api(gateway) as api:
        spec = {"image": "busybox", "node_labels": node.labels}
        made = api.call("POST", "/v1/sandboxes", spec, {"X-Request-Id": "chosen-id"}).json()
    with contextlib.ExitStack() as stack:
        stack.callback(client.get(made["id"]).stop)
        assert logged(node, "chosen-id", "created")["sandbox"] == made["id"]
        with pytest.raises(dsec.OverloadedError) as raised:
            client.create("busybox", node_labels=node.labels)
    request = id_in(str(raised.value))
    assert "max_sandboxes" in logged(node, request, "create_refused")["error"]
    for part in (gateway, node):
        assert logged(part, request, "platform_fault")["code"] == "overloaded"


def test_e2bs_client(cluster, gateway):
    import e2b
    from e2b_clients.clients import pointed_at

    with pointed_at(gateway):
        sandbox = e2b.Sandbox.create("busybox")
        [node] = [node for node in cluster.nodes if sandbox.sandbox_id.startswith(node.name)]
        try:
            with pytest.raises(Exception, match="request") as in_stream:
                sandbox.commands.run("true", user="nobody-at-all")
            with pytest.raises(Exception, match="request") as at_once:
                sandbox.files.read("/absent", user="0")
        finally:
            sandbox.kill()
    for raised in (in_stream, at_once):
        request = id_in(str(raised.value))
        assert logged(gateway, request, "failed_at_node")["node"] == node.name
        assert logged(node, request, "request_failed")["sandbox"] == sandbox.sandbox_id


def test_sandboxfusions_api(cluster, gateway):
    with Api(gateway) as api:
        reply = api.call("POST", "/run_code?image=absent", {"code": "1", "language": "python"})
    request = id_in(json.loads(reply.body)["message"])
    name = logged(gateway, request, "failed_at_node")["node"]
    [node] = [node for node in cluster.nodes if node.name == name]
    assert logged(node, request, "request_failed")["code"] == "not_found"
