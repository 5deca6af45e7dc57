"""Keys, roles, projects and sandboxes' tokens."""

import json
import secrets

import pytest

import e2b
from e2b import Sandbox

from .clients import e2b_key, output, pointed_at, request

pytestmark = pytest.mark.newest


def new_key(client, project="default", role="user"):
    return client.keys.create(secrets.token_hex(4), project=project, role=role).key


def token_of(sandbox):
    return sandbox.connection_config.sandbox_headers["X-Access-Token"]


def test_a_wrong_or_missing_key(server, sandbox):
    wrong = "e2b_" + "0" * 48
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key=wrong)
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.kill(sandbox.sandbox_id, api_key=wrong)
    for headers in ({}, {"X-API-Key": "nonsense"}, {"X-API-Key": token_of(sandbox)}):
        status, body = request(server, "GET", "/v2/sandboxes", headers)
        assert (status, json.loads(body)["code"]) == (401, 401)
    assert sandbox.is_running()


def test_a_client_object_takes_a_key_in_either_spelling(server):
    for key in (server.api_key, e2b_key(server.api_key)):
        with e2b.E2B(api_key=key).Sandbox.create() as sandbox:
            assert output(sandbox, "echo hello") == "hello"


def test_a_token_opens_only_its_own_sandbox(server, sandbox):
    (copy,) = sandbox.fork()
    address = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
    with copy:
        for token in (None, "", "wrong", token_of(copy), token_of(sandbox)):
            headers = address | ({} if token is None else {"X-Access-Token": token})
            statuses = {
                request(server, "GET", "/files?path=/etc/passwd", headers)[0],
                request(server, "POST", "/process.Process/List", headers, {})[0],
                request(server, "POST", "/filesystem.Filesystem/Stat", headers, {"path": "/"})[0],
            }
            assert statuses == {200 if token == token_of(sandbox) else 401}, token
    host = {"Host": sandbox.get_host(49983)}
    assert request(server, "GET", "/files?path=/etc/passwd", host)[0] == 401


def test_a_token_alone_finds_its_sandbox(server, sandbox, spawn):
    """Old clients leave the id out of some requests."""
    spawn().files.write("/tmp/file", "another's")
    sandbox.files.write("/tmp/file", "ours")
    token, path = token_of(sandbox), "/files?path=/tmp/file"
    assert request(server, "GET", path, {"X-Access-Token": token}) == (200, b"ours")
    assert request(server, "GET", path, {"X-Access-Token": token[:-1] + "x"})[0] == 401
    sandbox.kill()
    assert request(server, "GET", "/health", {"X-Access-Token": token})[0] == 502


def test_a_project_works_within_its_quota(server, client, busybox_archive):
    key = new_key(client, client.projects.create(f"t{secrets.token_hex(6)}", sandboxes=1).name)
    with type(client)(server.url, key) as theirs:
        theirs.images.import_(busybox_archive, "base")
    with pointed_at(server, key), Sandbox.create() as sandbox:
        assert output(sandbox, "echo ours", shell=["sh", "-c"]) == "ours"
        assert request(server, "GET", sandbox.download_url("/bin/sh"))[0] == 200
        with pytest.raises(e2b.RateLimitException, match="quota"):
            Sandbox.create(retries=0)


def test_a_viewer_only_looks(server, client, spawn, mark):
    sandbox = spawn(metadata=mark, network={"allow_public_traffic": False})
    key = new_key(client, role="viewer")
    with pointed_at(server, key):
        assert Sandbox.get_info(sandbox.sandbox_id).metadata == mark
        assert len(Sandbox.get_metrics(sandbox.sandbox_id)) == 1
        assert len(Sandbox.list(e2b.SandboxQuery(mark)).next_items()) == 1
        for call in (
            Sandbox.connect,
            Sandbox.kill,
            Sandbox.pause,
            Sandbox.fork,
            Sandbox.create_snapshot,
            lambda _: Sandbox.create(),
            lambda _: Sandbox.delete_snapshot("base"),
            lambda id_: Sandbox.set_timeout(id_, 1),
            lambda id_: Sandbox.update_network(id_, {}),
        ):
            with pytest.raises(e2b.SandboxException, match="403"):
                call(sandbox.sandbox_id)

    headers = {"X-API-Key": e2b_key(key), "Authorization": f"Bearer {key}"}
    for prefix in ("", "/v1"):
        status, body = request(server, "GET", f"{prefix}/sandboxes/{sandbox.sandbox_id}", headers)
        assert status == 200
        assert token_of(sandbox) not in body.decode()
        assert sandbox.traffic_access_token not in body.decode()
