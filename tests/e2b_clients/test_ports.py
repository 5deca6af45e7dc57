"""Ports inside a sandbox. Requests go to loopback, with the host's name in a header."""

import asyncio
import contextlib
import http.client
import json
import random

import aiohttp
import pytest

from harness import eventually, scaled

from .clients import read_until, request

pytestmark = pytest.mark.newest

WEB_SERVER = r"""
import base64, hashlib, http.server, json, os, time

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.answer(201, self.rfile.read(int(self.headers["Content-Length"])))

    def do_GET(self):
        if self.path == "/stream":
            self.stream()
        elif self.path == "/socket":
            self.shout()
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.answer(200, json.dumps({"path": self.path, **headers}).encode())

    def stream(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nfirst\n\r\n")
        while not os.path.exists("/tmp/go"):
            time.sleep(0.02)
        self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")

    def shout(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        while (head := self.rfile.read(6))[:1] == b"\x81":
            masked = self.rfile.read(head[1] & 127)
            text = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(masked))
            self.wfile.write(bytes([0x81, len(text)]) + text.upper())
        self.wfile.write(b"\x88\0")
        self.close_connection = True

server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
"""


def serve(sandbox):
    """Starts that server, and returns the header that leads to it."""
    sandbox.files.write("/tmp/web.py", WEB_SERVER)
    command = sandbox.commands.run("python3 /tmp/web.py", background=True, timeout=0)
    read_until(command, "listening")
    return {"Host": sandbox.get_host(8000)}


def test_http(server, sandbox):
    host = serve(sandbox)
    assert host["Host"] == f"8000-{sandbox.sandbox_id}.localhost:{server.url.rpartition(':')[2]}"
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "8000"}
    # The server has routes of these names itself.
    for path in ("/a%20b?c=%2F&d", "/health", "/files", "/v1/sandboxes", "/v2/sandboxes"):
        for way in (host, headers):
            status, body = request(server, "GET", path, way | {"Authorization": "Bearer apps"})
            seen = json.loads(body)
            assert (status, seen["path"], seen["authorization"]) == (200, path, "Bearer apps")
    data = random.randbytes(3 << 20)
    is_echoed = request(server, "POST", "/", host, data) == (201, data)
    assert is_echoed


def test_an_answer_is_streamed_and_the_connection_kept(server, sandbox):
    host = serve(sandbox)
    address = server.url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=scaled(20))) as connection:
        connection.request("GET", "/stream", headers=host)
        reply = connection.getresponse()
        assert reply.readline() == b"first\n"
        sandbox.files.write("/tmp/go", "")
        assert reply.read() == b"second\n"
        connection.request("GET", "/next", headers=host)
        assert json.load(connection.getresponse())["path"] == "/next"


def test_a_websocket(server, sandbox):
    host = serve(sandbox)

    async def talk():
        async with aiohttp.ClientSession() as session:
            async with session.ws_connect(f"{server.url}/socket", headers=host) as socket:
                for word in ("one", "two"):
                    await socket.send_str(word)
                    assert await socket.receive_str(timeout=scaled(20)) == word.upper()

    asyncio.run(talk())


def test_private_traffic_needs_its_token(server, spawn):
    sandbox, other = (spawn(network={"allow_public_traffic": False}) for _ in range(2))
    host, name = serve(sandbox), "E2B-Traffic-Access-Token"
    for wrong in ({}, {name: ""}, {name: other.traffic_access_token}):
        assert request(server, "GET", "/", host | wrong)[0] == 403
    assert request(server, "GET", "/", host | {name: sandbox.traffic_access_token})[0] == 200
    again = type(sandbox).connect(sandbox.sandbox_id)
    assert again.traffic_access_token == sandbox.traffic_access_token
    sandbox.update_network({"allow_internet_access": False})
    assert request(server, "GET", "/", host)[0] == 403


def test_a_sandbox_of_the_native_api_has_no_public_ports(server, box):
    box.exec("setsid python3 -m http.server 8000 >/dev/null 2>&1 &")
    eventually(lambda: box.exec("curl -s localhost:8000").exit_code == 0)
    status, _ = request(server, "GET", "/", {"Host": f"8000-{box.id}.localhost"})
    assert status in (403, 502)


def test_the_host_can_be_masked(server, spawn):
    host = serve(spawn(network={"mask_request_host": "app.example.org:${PORT}"}))
    assert json.loads(request(server, "GET", "/", host)[1])["host"] == "app.example.org:8000"


def test_what_does_not_answer_is_a_bad_gateway(server, sandbox):
    status, body = request(server, "GET", "/", {"Host": sandbox.get_host(8001)})
    assert status == 502 and b"port is not open" in body
    host = serve(sandbox)
    sandbox.pause()
    assert request(server, "GET", "/", host)[0] == 502
    sandbox.kill()
    status, body = request(server, "GET", "/", host)
    assert status == 502 and b"was not found" in body


def test_traffic_wakes_a_sandbox_that_allows_it(server, spawn):
    sandbox = spawn(lifecycle={"on_timeout": "pause", "auto_resume": True})
    host = serve(sandbox)
    sandbox.pause()
    assert request(server, "GET", "/", host)[0] == 200
