"""A small world in two network namespaces: a node, and test hosts. No route leads out of it."""

import base64
import contextlib
import functools
import http.server
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from pathlib import Path

from .namespaces import OWN, entering, ip
from .server import Server

NODE, PUBLIC, SECOND, PRIVATE = "203.0.113.1", "203.0.113.10", "203.0.113.20", "10.77.0.2"
ECHO_PORT, PROXY_PORT = 7000, 3128
PROXY_LOGIN = "user:p@ss"
NAMES = {
    PUBLIC: "files.example.org other.example.org a.cdn.example.org",
    SECOND: "second.example.org",
    PRIVATE: "inner.example.org",
    NODE: "node.example.org",
    "127.0.0.1": "localhost loop.example.org",
}
ONLY_THE_PROXY_KNOWS = "far.example.org"


class _Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        self.server.world.requests.append((self.headers["Host"], self.path))

    def log_message(self, *_):
        pass


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while piece := self.request.recv(1 << 16):
            self.request.sendall(piece)


class _Proxy(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.world.tunnels.append(self.path)
        login = "Basic " + base64.b64encode(PROXY_LOGIN.encode()).decode()
        self.send_response(200 if self.headers["Proxy-Authorization"] == login else 407)
        self.end_headers()
        with socket.create_connection((PUBLIC, int(self.path.split(":")[1]))) as far:
            other = {far: self.connection, self.connection: far}
            while piece := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(piece)

    def log_message(self, *_):
        pass


class _Host(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def verify_request(self, request, _):
        self.world.connections.append(request.getsockname())
        return True

    def handle_error(self, *_):
        """The relay resets the connections that it refuses."""


class World:
    """While it is entered, this thread is in the node's namespace, so it reaches only the world.

    Every test host serves `files` on ports 80 and 443, echoes on ECHO_PORT, and is a proxy.
    The node serves `files` on port 80 too.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.files = self.folder / "files"
        self.certificate = self.folder / "certificate.pem"
        self.connections, self.requests, self.tunnels = [], [], []
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with self._stack as stack:
            self.files.mkdir()
            (self.files / "hello").write_text("hello")
            with entering(None):
                outside = stack.enter_context(open(OWN))
            stack.enter_context(entering(None))
            self._connect(outside)
            files = functools.partial(_Files, directory=self.files)
            self._serve(80, files)
            with entering(outside):
                self._serve(80, files)
                self._serve(443, files, self._tls())
                self._serve(ECHO_PORT, _Echo)
                self._serve(PROXY_PORT, _Proxy)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def server(self, settings=""):
        """One that knows the world's names and no others."""
        (self.folder / "hosts").write_text("".join(f"{a} {n}\n" for a, n in NAMES.items()))
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        script = (
            'for f in hosts nsswitch.conf; do mount --bind "$0/$f" "/etc/$f"; done;'
            '[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd; exec "$@"'
        )
        return Server(settings, ["unshare", "--mount", "sh", "-ec", script, self.folder])

    def _connect(self, outside):
        peer = f"/proc/{os.getpid()}/fd/{outside.fileno()}"
        ip(
            "link set lo up",
            f"link add wire type veth peer name wire netns {peer}",
            f"address add {NODE}/24 dev wire",
            "address add 10.77.0.1/24 dev wire",
            "link set wire up",
        )
        with entering(outside):
            addresses = [f"address add {each}/24 dev wire" for each in (PUBLIC, SECOND, PRIVATE)]
            ip("link set lo up", *addresses, "link set wire up")

    def _tls(self):
        key = self.folder / "key.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += " -subj /CN=example.org -addext subjectAltName=DNS:*.example.org"
        flags = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*command.split(), *flags], capture_output=True, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        return context

    def _serve(self, port, handler, tls=None):
        host = self._stack.enter_context(_Host(("", port), handler))
        host.world = self
        if tls:
            host.socket = tls.wrap_socket(
                host.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=host.serve_forever, args=[0.1], daemon=True).start()
        self._stack.callback(host.shutdown)
