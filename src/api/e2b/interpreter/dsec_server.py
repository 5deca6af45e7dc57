"""The HTTP side of the code interpreter: what e2b-code-interpreter's clients ask for."""

from __future__ import annotations

import contextlib
import errno
import http.server
import json
import os
import select
import socket
import socketserver
from typing import Any

from dsec_contexts import Contexts, RefusedError

MAX_BODY = 64 << 20


def text_field(body: dict[str, Any], name: str) -> str | None:
    value = body.get(name)
    if value is None or isinstance(value, str):
        return value
    raise RefusedError(400, f"{name} must be a string")


def variables(body: dict[str, Any]) -> dict[str, str]:
    env = body.get("env_vars") or {}
    if not isinstance(env, dict) or not all(isinstance(value, str) for value in env.values()):
        raise RefusedError(400, "env_vars must map names to strings")
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise RefusedError(400, f"env_vars has an impossible name or value at {name!r}")
    return env


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def serve(self) -> None:
        try:
            self.route(self.read_object())
        except RefusedError as refusal:
            self.close_connection = True
            self.reply(str(refusal).encode(errors="replace"), "text/plain", refusal.status)

    do_GET = do_POST = do_DELETE = do_PUT = do_PATCH = serve

    def route(self, body: dict[str, Any]) -> None:
        contexts = self.server.contexts
        path = self.path.partition("?")[0]
        request = [self.command, *path.strip("/").split("/")]
        answer: object = None
        if request == ["POST", "execute"]:
            self.execute(body)
            return
        if request == ["GET", "health"]:
            answer = "OK"
        elif request == ["GET", "contexts"]:
            answer = [context.describe() for context in contexts.all()]
        elif request == ["POST", "contexts"]:
            answer = contexts.add(text_field(body, "language"), text_field(body, "cwd")).describe()
        elif request[:2] == ["DELETE", "contexts"] and len(request) == 3:
            contexts.remove(request[2])
        elif request[:2] == ["POST", "contexts"] and request[3:] == ["restart"]:
            contexts.find(request[2]).restart()
        else:
            raise RefusedError(404, f"the code interpreter has no {self.command} {path}")
        self.reply(json.dumps(answer).encode(), "application/json")

    def execute(self, body: dict[str, Any]) -> None:
        code, env = text_field(body, "code"), variables(body)
        name, language = text_field(body, "context_id"), text_field(body, "language")
        if code is None:
            raise RefusedError(400, "code is missing")
        if name and language:
            raise RefusedError(400, "give context_id or language, not both")
        contexts = self.server.contexts
        context = contexts.find(name) if name else contexts.default(language)
        cell = context.encode(code, env)
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        context.run(cell, self.send_chunk, self.client_gone)
        self.send_chunk(b"")

    def send_chunk(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # client_gone says so.
            self.connection.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    def client_gone(self) -> bool:
        poller = select.poll()
        poller.register(self.connection, select.POLLRDHUP)
        return bool(poller.poll(0))

    def reply(self, data: bytes, kind: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def read_part(self, size: int, before: int = 0) -> bytes:
        if not 0 <= size <= MAX_BODY - before:
            raise RefusedError(413, f"a request has at most {MAX_BODY} bytes")
        return self.rfile.read(size)

    def read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.read_part(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while True:
            size = int(self.rfile.readline(256).partition(b";")[0], 16)
            body += self.read_part(size, len(body))
            self.rfile.readline(256)
            if size == 0:
                return bytes(body)

    def read_object(self) -> dict[str, Any]:
        try:
            body = json.loads(self.read_body() or b"{}")
        except (ValueError, RecursionError) as error:
            raise RefusedError(400, f"the body is not JSON: {error}") from None
        if not isinstance(body, dict):
            raise RefusedError(400, "the body must be a JSON object")
        return body


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    contexts: Contexts


def main(port: int, program: str) -> None:
    """Returns once the port is listened on. Taking it decides which of several starts serves."""
    try:
        server = Server(("127.0.0.1", port), Handler)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return
        raise
    home = os.path.expanduser("~")
    at_home = os.getcwd() == "/" and os.access(home, os.X_OK)
    server.contexts = Contexts(program, home if at_home else os.getcwd())
    if os.fork() != 0:
        os._exit(0)
    os.setsid()
    os.chdir("/")
    null = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(null, standard)
    while True:
        server.handle_request()  # Unlike serve_forever, it does not wake while idle.
