"""A bare HTTP client for the API's tests. Unlike the SDK, it never retries and hides nothing."""

import dataclasses
import http.client
import io
import json
import tarfile

from .timing import scaled


@dataclasses.dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body.decode())

    def lines(self):
        return [json.loads(line.decode()) for line in self.body.splitlines()]


class Api:
    """One connection. `key` is the server's own unless given; None sends no key."""

    def __init__(self, server, key=...):
        key = server.api_key if key is ... else key
        self.headers = {} if key is None else {"Authorization": f"Bearer {key}"}
        address = server.url.removeprefix("http://")
        self.connection = http.client.HTTPConnection(address, timeout=scaled(60))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def send(self, method, path, body=None, headers=None):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        self.connection.request(method, path, body, {**self.headers, **(headers or {})})

    def receive(self):
        response = self.connection.getresponse()
        return Reply(response.status, response.headers, response.read())

    def call(self, method, path, body=None, headers=None):
        self.send(method, path, body, headers)
        return self.receive()


def with_tar(spec, name, content):
    """A line of JSON, and then a tar of one file."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        header = tarfile.TarInfo(name)
        header.size = len(content)
        tar.addfile(header, io.BytesIO(content))
    return json.dumps(spec).encode() + b"\n" + archive.getvalue()


def build_body(spec, dockerfile):
    return with_tar(spec, "Dockerfile", dockerfile.encode())


def error_of(reply, status, code):
    assert reply.status == status, reply.body
    error = reply.json()["error"]
    assert error["code"] == code, error
    assert error["request_id"] == reply.headers["X-Request-Id"]
    return error
