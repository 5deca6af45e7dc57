"""A download through the relay, and what network rules cost an idle sandbox."""

import http.server
import os
import statistics
import subprocess
import tempfile
import threading
import time

import dsec

from . import machine, report
from .nodes import BASE_TAR, cold_node, scratch
from .server import Server

_RULES = ["service:files"]
_PIECE = 8 << 20
_PIECES = 256
_ROUNDS = 9
_IDLE = 1000
_CURL = ["curl", "-sSf", "--noproxy", "*", "-o", "/dev/null"]
_CURL += ["-w", "%{size_download} %{time_total}"]


class _Download(http.server.BaseHTTPRequestHandler):
    """Sends from the page cache without copying, so that the sender bounds neither side."""

    source = -1

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(_PIECE * _PIECES))
        self.end_headers()
        for _ in range(_PIECES):
            sent = 0
            while sent < _PIECE:
                sent += os.sendfile(self.connection.fileno(), self.source, sent, _PIECE - sent)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def _speed(printed: str) -> float:
    size, seconds = map(float, printed.split())
    if size != _PIECE * _PIECES:
        raise RuntimeError(f"a download ended after {size} bytes")
    return size / seconds


def _download(client: dsec.Client, port: int) -> None:
    relayed, direct = [], []
    with client.create("base", network=_RULES) as box:
        for _ in range(_ROUNDS):
            relayed.append(_speed(box.exec([*_CURL, "http://files.example.org/"]).stdout))
            command = [*_CURL, f"http://127.0.0.1:{port}/"]
            direct.append(_speed(subprocess.check_output(command, text=True)))
    ours, peers = statistics.median(relayed), statistics.median(direct)
    report.goal(
        "speed: median",
        f"{ours / 1e6:.0f} MB/s",
        f"{peers / 1e6:.0f} MB/s",
        f">= 0.5 of peer (is {ours / peers:.3f})",
        met=ours >= peers / 2,
    )


def _idle(client: dsec.Client, server: Server) -> None:
    def tasks() -> int:
        server.settle(0.5)
        return machine.threads(server.processes())

    boxes = client.create_many(_IDLE, "base")
    before, memory = tasks(), machine.Memory.now()
    started = time.perf_counter()
    for box in boxes:
        box.set_network(_RULES)
    took = time.perf_counter() - started
    added = tasks() - before
    report.goal(f"threads added by {_IDLE} policies", str(added), "", "none each", met=added < 10)
    report.fact("memory of a policy", report.mib(machine.Memory.now().growth_since(memory) / _IDLE))
    report.fact("time to set the first rules", report.ms(took / _IDLE))


def download() -> None:
    report.heading("relay: a download of 2 GiB over loopback", "direct")
    with (
        scratch() as store,
        tempfile.TemporaryFile() as source,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Download) as files,
    ):
        source.write(os.urandom(_PIECE))
        source.flush()
        _Download.source = source.fileno()
        threading.Thread(target=files.serve_forever, daemon=True).start()
        service = '[services.files]\nhosts = ["files.example.org"]\n'
        service += f'address = "127.0.0.1:{files.server_port}"'
        with cold_node(store, 0, service) as (client, server):
            client.images.import_(BASE_TAR, "base")
            _download(client, files.server_port)
            _idle(client, server)
