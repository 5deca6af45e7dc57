"""Clients that stop halfway, on raw sockets."""

import contextlib
import json
import socket
import ssl
import threading
import time

import dsec
from harness import scaled

HALF_A_HELLO = b"\x16\x03\x01\x02\x00\x01\x00"


class Door:
    """A server or a gateway, with a sandbox that both dialects know. Use it in a `with` block."""

    def __init__(self, server, ca_file=None):
        self.server = server
        self.client = server.client(ca_file=ca_file, retry_for=0)
        self.tls = ca_file and ssl.create_default_context(cafile=ca_file)
        host, port = server.url.partition("://")[2].split(":")
        self.address = host, int(port)
        self.headers = {"Authorization": f"Bearer {server.api_key}", "X-API-Key": server.api_key}
        self._stack = contextlib.ExitStack()
        self._leaving = threading.Event()

    def __enter__(self):
        wish = {"templateID": "busybox", "timeout": 3600}
        answer = rest_of(self.send("POST", "/sandboxes", wish, {"Connection": "close"}))
        made = json.loads(answer.partition(b"\r\n\r\n")[2])
        self.box = self.client.get(made["sandboxID"])
        self.path = f"/v1/sandboxes/{self.box.id}"
        self.envd = {"E2b-Sandbox-Id": self.box.id, "X-Access-Token": made["envdAccessToken"]}
        self.box.exec("truncate -s 1G /big")
        return self

    def __exit__(self, *_):
        self._leaving.set()
        with contextlib.suppress(dsec.Error):
            self.box.stop()
        self._stack.close()
        self.client.close()

    def connect(self, *, plain=False):
        line = socket.socket()
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        line.settimeout(scaled(60))
        line.connect(self.address)
        if self.tls and not plain:
            line = self.tls.wrap_socket(line, server_hostname=self.address[0])
        return self._stack.enter_context(line)

    def say(self, data, **options):
        line = self.connect(**options)
        line.sendall(data)
        return line

    def send(self, method, path, body=b"", headers=(), missing=0):
        """A request that lacks the last `missing` bytes of its body."""
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        fields = {**self.headers, "Content-Length": len(body) + missing, **dict(headers)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return self.say(f"{method} {path} HTTP/1.1\r\nHost: dsec\r\n{head}\r\n".encode() + body)

    def keep_sending(self, line, pieces):
        """Five a second. The thread that is returned ends with them, or with the connection."""

        def send():
            with contextlib.suppress(OSError):
                for piece in pieces:
                    line.sendall(piece)
                    if self._leaving.wait(0.2):
                        break

        thread = threading.Thread(target=send)
        thread.start()
        self._stack.callback(thread.join)
        return thread


def rest_of(line):
    """All that arrives until the server ends the connection, but for the middle of a flood."""
    data = b""
    deadline = time.monotonic() + scaled(60)
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while piece := line.recv(1 << 16):
            data += piece if len(data) < 1 << 16 else b""
            assert time.monotonic() < deadline, f"it was never cut off: {data[:300]}"
    return data


def without_a_turn(door):
    return [
        door.say(b"", plain=True),
        door.say(HALF_A_HELLO, plain=True),
        door.say(b"GET /v1/sandboxes HTTP/1.1\r\nAuthoriza"),
    ]


def senders(door):
    """Each has sent the start of a body."""
    box = door.path
    process = door.box.spawn("cat >/dev/null").id
    form = {**door.envd, "Content-Type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="/e"\r\n\r\ndata'
    starts = [
        ("POST", f"{box}/exec", b'{"command": '),
        ("PUT", f"{box}/files?path=/up", b"data"),
        ("PUT", f"{box}/archive?path=/tmp", b"name"),
        ("POST", f"{box}/processes/{process}/input", b"data"),
        ("POST", f"{box}/verify", b'{"command": "true"}\nname'),
        ("POST", f"{box}/leaks", b"{}\nname"),
        ("PUT", "/v1/images/slow", b"name"),
        ("POST", "/v1/images/slow/build", b"{}\nname"),
        ("POST", "/v1/calls", b'{"code": '),
        ("POST", "/sandboxes", b'{"templateID": '),
        ("POST", "/files", part, form),
    ]
    return [door.send(*start, missing=1 << 20) for start in starts]


def readers(door):
    """None reads its answer, which is more than the sockets hold."""
    box = door.path
    process = door.box.spawn("yes").id
    start = json.dumps({"process": {"cmd": "yes"}}).encode()
    rpc = {**door.envd, "Content-Type": "application/connect+json"}
    # If the sockets take a whole answer after all, the connection ends as if it had been cut.
    flood, close = {"command": "yes aaaaaaaa | head -c 6000000"}, {"Connection": "close"}
    keyless = b"GET /v1/openapi.json HTTP/1.1\r\n"
    lines = [
        door.say((keyless + b"\r\n") * 100 + keyless + b"Connection: close\r\n\r\n"),
        door.send("GET", f"{box}/files?path=/big"),
        door.send("GET", f"{box}/processes/{process}/output"),
        door.send("POST", f"{box}/exec", flood, close),
        door.send("GET", "/files?path=/big", headers=door.envd),
        door.send("POST", "/process.Process/Start", b"\0" + len(start).to_bytes(4) + start, rpc),
    ]
    for line in lines:
        assert line.recv(12) == b"HTTP/1.1 200"
    return lines
