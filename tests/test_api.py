"""The HTTP API as a client without the SDK meets it: keys, bad requests, streams and logs."""

import hashlib
import http.client
import json
import socket
import stat

import pytest

from harness.api import Api, error_of


@pytest.fixture
def sandbox(create, busybox):
    """The path of a running sandbox."""
    return f"/v1/sandboxes/{create(busybox).id}"


@pytest.mark.parametrize("key", [None, "", "hello", "dsec_" + "0" * 48])
def test_a_missing_or_wrong_key_is_refused(server, key):
    with Api(server, key=key) as api:
        for path in ["/v1/sandboxes", "/v1/images", "/v1/nothing"]:
            reply = api.call("GET", path)
            error_of(reply, 401, "unauthenticated")
            assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_key_works_with_the_e2b_prefix(server):
    with Api(server, key=server.api_key.replace("dsec_", "e2b_")) as api:
        assert api.call("GET", "/v1/sandboxes").status == 200


def test_the_key_is_stored_only_in_its_own_file(private_server):
    server = private_server(busybox=False)
    digits = server.api_key.removeprefix("dsec_").encode()
    server.kill()
    small = [p for p in server.data_dir.rglob("*") if p.is_file() and p.stat().st_size < 64 << 20]
    holders = [p for p in small if digits in p.read_bytes()]
    hashed = [p for p in small if hashlib.sha256(digits).hexdigest().encode() in p.read_bytes()]
    assert holders == [server.data_dir / "admin.key"]
    assert {stat.S_IMODE(p.stat().st_mode) for p in holders + hashed} == {0o600}
    assert hashed


def test_deleting_the_key_file_replaces_the_key(private_server):
    server = private_server(busybox=False)
    first = server.api_key
    assert server.restart().api_key == first
    (server.data_dir / "admin.key").unlink()
    server.restart()
    with Api(server, key=first) as old, Api(server) as new:
        error_of(old.call("GET", "/v1/images"), 401, "unauthenticated")
        assert new.call("GET", "/v1/images").status == 200


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", '"image" is required'),
        (b'{"image": ', "not valid JSON"),
        (b'{"image": "\xff"}', "not valid JSON"),
        (b"[]", "JSON object"),
        (b'{"image": "a", "memory": 1}', 'unknown field "memory"'),
        (b'{"image": "a", "cpus": "2"}', '"cpus" must be a number'),
        (b'{"image": "a", "secrets": {"PIN": 12345}}', '"secrets.PIN" must be a string'),
    ],
)
def test_bad_json_is_named_and_the_connection_lives_on(api, body, complaint):
    error = error_of(api.call("POST", "/v1/sandboxes", body), 400, "invalid_argument")
    assert complaint in error["message"]
    assert "12345" not in error["message"]
    assert api.call("GET", "/v1/sandboxes").status == 200


def test_a_wrong_path_method_or_parameter_is_named(api):
    assert "/v1/boxes" in error_of(api.call("GET", "/v1/boxes"), 404, "not_found")["message"]
    assert "POST" in error_of(api.call("PUT", "/v1/sandboxes"), 400, "unsupported")["message"]
    reply = api.call("GET", "/v1/sandboxes?jobs=a")
    assert '"jobs"' in error_of(reply, 400, "invalid_argument")["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused_by_name(api, chunked):
    body = b'{"image": "' + b"a" * (64 << 20) + b'"}'
    reply = api.call("POST", "/v1/sandboxes", iter([body]) if chunked else body)
    assert "max_body_mb" in error_of(reply, 413, "limit_exceeded")["message"]


def test_nesting_past_the_limit_is_refused_by_name(api):
    reply = api.call("POST", "/v1/sandboxes", b"[" * 100_000)
    assert "max_json_depth" in error_of(reply, 413, "limit_exceeded")["message"]


def test_a_refusal_reaches_a_client_that_is_still_uploading(server):
    with Api(server, key=None) as api:
        error_of(api.call("PUT", "/v1/images/x", bytes(64 << 20)), 401, "unauthenticated")


def test_the_clients_request_id_comes_back(api):
    reply = api.call("GET", "/v1/sandboxes/none", headers={"X-Request-Id": "trace-7"})
    assert error_of(reply, 404, "not_found")["request_id"] == "trace-7"


def test_bytes_that_are_not_utf8_leave_the_json_valid(api, sandbox):
    reply = api.call("GET", f"{sandbox}/files?path=/tmp/a%FFb")
    assert "a\ufffdb" in error_of(reply, 404, "not_found")["message"]
    assert api.call("PUT", f"{sandbox}/files?path=/odd/a%FFb", b"x").status == 204
    [entry] = api.call("GET", f"{sandbox}/directories?path=/odd").json()["entries"]
    assert entry["name"] == "a\ufffdb"
    command = {"command": "cat", "stdin": "Yf8AYg==", "stdin_encoding": "base64"}
    result = api.call("POST", f"{sandbox}/exec", command).json()
    assert (result["stdout"], result["stdout_encoding"]) == ("Yf8AYg==", "base64")


def test_a_download_that_fails_midway_is_broken_not_short(server, api, sandbox):
    api.call("POST", f"{sandbox}/exec", {"command": "truncate -s 1G /big"})
    with Api(server) as reader:
        reader.send("GET", f"{sandbox}/files?path=/big")
        response = reader.connection.getresponse()
        assert response.read(1) == b"\0"
        assert api.call("DELETE", sandbox).status == 200
        with pytest.raises(http.client.IncompleteRead):
            response.read()


def test_an_upload_that_breaks_off_makes_no_image(server, api, busybox_archive):
    archive = busybox_archive.read_bytes()
    with Api(server) as writer:
        promised = {"Content-Length": str(len(archive) + 1)}
        writer.send("PUT", "/v1/images/cut-off", archive, promised)
        writer.connection.sock.shutdown(socket.SHUT_WR)
        assert "broke off" in writer.receive().json()["error"]["message"]
    error_of(api.call("GET", "/v1/images/cut-off"), 404, "not_found")


def test_the_log_has_each_request_and_nothing_private(private_server):
    server = private_server('[server]\nlog_level = "debug"\n')
    spec = {"image": "busybox", "env": {"A": "private-1"}, "secrets": {"B": "private-2"}}
    with Api(server) as api:
        created = api.call("POST", "/v1/sandboxes", spec)
        path = f"/v1/sandboxes/{created.json()['id']}/exec"
        ran = api.call("POST", path, {"command": "echo $A $B; cat", "stdin": "private-3"})
        assert ran.json()["stdout"] == "private-1 private-2\nprivate-3"
        api.call("GET", "/v1/%FF")
    server.stop()
    lines = [json.loads(line) for line in server.log_file.read_bytes().splitlines()]
    [logged] = [line for line in lines if line.get("request_id") == ran.headers["X-Request-Id"]]
    assert (logged["method"], logged["path"], logged["code"]) == ("POST", path, "ok")
    assert "private-" not in server.log()
    assert server.api_key.removeprefix("dsec_") not in server.log()
