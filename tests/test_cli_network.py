"""The command line's network rules, events and port forwarding. All traffic stays on loopback."""

import contextlib
import http.server
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli_driver import Cli, cli_fixture, forwarding  # noqa: F401
from eval_driver import Evals
from harness import Relay, Server, eventually, scaled

FETCH = "wget -qO- http://mirror.example.org/"
RULE = "service:mirror"


class Mirror(http.server.BaseHTTPRequestHandler):
    requests = 0

    def do_GET(self):
        Mirror.requests += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"42\n")


@pytest.fixture(scope="module")
def mirrored(busybox_archive):
    """The command line of a server whose one service is this process."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.02,), daemon=True).start()
        address = f"127.0.0.1:{mirror.server_port}"
        settings = f"""
            [services.mirror]
            hosts = ["mirror.example.org:80"]
            address = "{address}"
            [languages.sh]
            file = "main.sh"
            run = ["sh", "main.sh"]
        """
        with Server(settings) as server:
            cli = Cli(server.env)
            cli.ok("image", "import", busybox_archive, "busybox")
            yield cli
        mirror.shutdown()


def test_run_call_and_build_reach_only_what_they_are_allowed(mirrored, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM busybox\nRUN {FETCH}\n")
    for words, rest in (
        (["run"], ["busybox", "--", "sh", "-c", FETCH]),
        (["call"], ["--image", "busybox", "-l", "sh", "-c", FETCH]),
        (["image", "build"], [tmp_path, "-t", "fetched"]),
    ):
        assert mirrored(*words, *rest).returncode == 1
        done = mirrored(*words, "--network", RULE, *rest)
        assert (done.returncode, b"42\n" in done.stdout + done.stderr) == (0, True), done


def test_a_call_with_rules_is_not_repeated_after_a_broken_connection(mirrored):
    before = Mirror.requests
    with Relay(mirrored.env["DSEC_URL"]) as relay:
        relay.cuts.append(0)
        call = ["call", "--image", "busybox", "-l", "sh", "-c", FETCH, "--network", RULE]
        done = mirrored(*call, env={"DSEC_URL": relay.url})
    assert (done.returncode, Mirror.requests - before) == (125, 1)
    assert b"not repeated" in done.stderr


def test_rules_are_shown_and_replaced_and_refusals_listed(mirrored):
    box = mirrored.ok("create", "--network", RULE, "busybox").strip()
    assert mirrored.ok("network", box) == f"{RULE}\n"
    assert mirrored.ok("exec", box, "--", "sh", "-c", FETCH) == "42\n"
    assert mirrored.json("events", box) == []
    assert mirrored.json("network", box, "other.example.org:1") == ["other.example.org:1"]
    assert mirrored("exec", box, "--", "sh", "-c", FETCH).returncode == 1
    eventually(lambda: "mirror.example.org" in mirrored.ok("events", box))
    assert mirrored.json("events", box)[0]["count"] >= 1
    assert b"service:none" in mirrored("network", box, "service:none").stderr
    assert b"not both" in mirrored("network", box, RULE, "--none").stderr
    assert mirrored.json("network", box, "--none") == []


def test_eval_gives_each_phase_its_rules(mirrored, tmp_path):
    evals = Evals(mirrored, tmp_path)
    files = {
        "environment/Dockerfile": f"FROM busybox\nRUN {FETCH} >/built\n",
        "solution/solve.sh": f"#!/bin/sh\ncat /built; {FETCH}",
        "tests/test.sh": f"#!/bin/sh\n{FETCH} >/logs/verifier/reward.txt",
    }
    evals.task("closed-agent", '[agent]\nnetwork_mode = "no-network"', files)
    evals.task("closed-grader", '[verifier]\nnetwork_mode = "no-network"', files)
    evals.run("--public", RULE)
    seen = {
        name: (line["agent_result"]["output"].count("42\n"), line["reward"])
        for name, line in evals.by_task().items()
    }
    assert seen == {"closed-agent": (1, 42), "closed-grader": (2, None)}


def test_forward_carries_streams_both_ways_to_their_ends(cli, create):
    # It answers only once it has seen the end of the request.
    echo = (
        "from socketserver import *\n"
        "class Echo(StreamRequestHandler):\n"
        "    def handle(self): self.wfile.write(self.rfile.read())\n"
        "ThreadingTCPServer(('127.0.0.1', 7), Echo).serve_forever()"
    )
    box = create(start=["python3", "-c", echo], ready="</dev/tcp/127.0.0.1/7")
    with forwarding(cli, box, 7) as (process, connect), ThreadPoolExecutor() as pool:

        def echoed(data):
            with connect() as connection:
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                return connection.makefile("rb").read() == data

        assert all(pool.map(echoed, [b"", b"a", os.urandom(8 << 20), os.urandom(1 << 20)]))
        with connect():
            process.send_signal(signal.SIGINT)
            assert process.wait(scaled(10)) == 130


def test_forward_outlives_a_closed_port_but_not_its_sandbox(cli, create, busybox):
    box = create(busybox)
    with forwarding(cli, box, 9) as (process, connect):
        with pytest.raises(ConnectionResetError), connect() as connection:
            connection.recv(1)
        assert b"not_ready" in process.stderr.readline()
        box.stop()
        with contextlib.suppress(ConnectionResetError):
            connect().close()
        assert process.wait(scaled(10)) == 1
        assert b"sandbox_stopped" in process.stderr.read()
    assert b"is stopped" in cli("forward", box.id, "0:9").stderr
    assert b"LOCAL:PORT" in cli("forward", box.id, "70000").stderr
