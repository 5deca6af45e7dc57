"""The routes for builds, packing, forks and the store, as a client without the SDK meets them."""

import socket

import pytest

from harness.api import Api, build_body, error_of


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("env=PATH", "KEY=VALUE"),
        ("env=A%3D1&env=A%3D2", "more than once"),
        ("at=/a&at=/b", "more than once"),
        ("at=relative", "must start with"),
        ("onto=busybox", '"onto" is unknown'),
    ],
)
def test_a_bad_import_option_is_named(api, busybox_archive, query, complaint):
    reply = api.call("PUT", f"/v1/images/refused?{query}", busybox_archive.read_bytes())
    assert complaint in error_of(reply, 400, "invalid_argument")["message"]
    error_of(api.call("GET", "/v1/images/refused"), 404, "not_found")


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        ("images/busybox/prefetch", {"all": True}, "takes none"),
        ("store/gc", {"dry_run": "true"}, '"dry_run" must be true or false'),
        ("store/gc", {"dryrun": True}, 'unknown field "dryrun"'),
        ("store/gc?dry_run=true", None, '"dry_run" is unknown'),
        ("store/check", b"[", "not valid JSON"),
        ("store/converted", {}, '"diff_ids" is required'),
        ("store/converted", {"diff_ids": [1]}, '"diff_ids[0]" must be a string'),
        ("images/a/build", b"FROM busybox\n", "one line of JSON"),
        ("images/a/build", b'{\n"args": {}}\n', "one line of JSON"),
        ("images/a/build", b'{"args": {"PIN": 12345}}\n', '"args.PIN" must be a string'),
        ("images/a/build", b'{"name": "b"}\n', 'unknown field "name"'),
        ("images/a/build?args=A%3D1", b"{}\n", '"args" is unknown'),
        ("sandboxes/{id}/pack", {}, '"name" is required'),
        ("sandboxes/{id}/pack", {"name": "a b"}, "not an image name"),
        ("sandboxes/{id}/pack", {"name": "a", "op_id": "\n"}, "op_id"),
        ("sandboxes/{id}/fork", {"count": 1.5}, '"count" must be a whole number'),
        ("sandboxes/{id}/fork", {"count": -1}, "count"),
    ],
)
def test_a_bad_body_is_named(api, create, busybox, path, body, complaint):
    target = path.format(id=create(busybox).id) if "{id}" in path else path
    error = error_of(api.call("POST", f"/v1/{target}", body), 400, "invalid_argument")
    assert complaint in error["message"]
    assert "12345" not in error["message"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("images/none/prefetch", None),
        ("sandboxes/none/pack", {"name": "a"}),
        ("sandboxes/none/fork", None),
    ],
)
def test_what_is_missing_is_refused_before_the_stream(api, path, body):
    error_of(api.call("POST", f"/v1/{path}", body), 404, "not_found")


def test_a_diff_id_is_never_a_path(api):
    reply = api.call("POST", "/v1/store/converted", {"diff_ids": ["../../admin.key"]})
    assert reply.status == 400 or reply.json() == {"layers": 0}


def test_no_image_can_be_named_as_a_builds_step(api, create, busybox, busybox_archive):
    for reply in [
        api.call("PUT", "/v1/images/build-cache%2Fa", busybox_archive.read_bytes()),
        api.call("POST", "/v1/images/build-cache%2Fa/build", build_body({}, "FROM busybox")),
        api.call("POST", f"/v1/sandboxes/{create(busybox).id}/pack", {"name": "build-cache/a"}),
    ]:
        assert "build-cache/" in error_of(reply, 400, "invalid_argument")["message"]


def test_a_build_may_arrive_in_any_pieces(api, busybox):
    body = build_body({"args": {"A": "x\ny"}}, "FROM busybox\nARG A\nENV B=$A")
    end = body.index(b"\n")
    for cuts in [(1, end), (end, end + 1), (end + 1, end + 2)]:
        pieces = [body[: cuts[0]], body[cuts[0] : cuts[1]], body[cuts[1] :]]
        last = api.call("POST", "/v1/images/in-pieces/build", iter(pieces)).lines()[-1]
        assert last["image"]["env"]["B"] == "x\ny"


def test_a_context_that_breaks_off_makes_no_image(server, api, busybox):
    body = build_body({}, "FROM busybox")
    with Api(server) as writer:
        promised = {"Content-Length": str(len(body) + 1)}
        writer.send("POST", "/v1/images/cut-context/build", body, promised)
        writer.connection.sock.shutdown(socket.SHUT_WR)
        assert "broke off" in writer.receive().json()["error"]["message"]
    error_of(api.call("GET", "/v1/images/cut-context"), 404, "not_found")


def test_a_failed_step_ends_the_stream_with_an_error(api, busybox):
    body = build_body({}, "FROM busybox\nRUN echo $((6 * 7)); exit 3")
    *log, last = api.call("POST", "/v1/images/failing/build", body).lines()
    assert "42\n" in "".join(line.get("data", "") for line in log)
    assert (last["type"], last["error"]["code"]) == ("error", "build_failed")


def test_build_arguments_may_be_long_and_reach_no_log(private_server):
    server = private_server('[server]\nlog_level = "debug"\n')
    args = {"TOKEN": "private-" * 12_500}
    with Api(server) as api:
        for status, ending in [(0, "result"), (1, "error")]:
            dockerfile = f"FROM busybox\nARG TOKEN\nRUN echo ${{#TOKEN}}; exit {status}"
            reply = api.call("POST", "/v1/images/a/build", build_body({"args": args}, dockerfile))
            assert reply.lines()[-1]["type"] == ending
            assert b"100000\\n" in reply.body
            assert b"private-" not in reply.body
    server.stop()
    assert "/v1/images/a/build" in server.log()
    assert "private-" not in server.log()


def test_a_quiet_operation_sends_heartbeats(api, busybox):
    body = build_body({"no_cache": True}, "FROM busybox\nRUN sleep 6")
    lines = api.call("POST", "/v1/images/quiet/build", body).lines()
    assert {"type": "heartbeat"} in lines
    assert lines[-1]["type"] == "result"
