"""Overload, a shortage of descriptors, and idle connections."""

import collections
import concurrent.futures
import contextlib
import json
import select
import shlex
import time

import pytest

from harness import BINARY, eventually, scaled
from harness.api import Api, error_of


@pytest.fixture
def limit(monkeypatch, tmp_path):
    """Gives the test's private servers this many descriptors."""
    wrapper = tmp_path / "dsec"
    wrapper.write_text(f'#!/bin/sh\nulimit -n 256 && exec {shlex.quote(str(BINARY))} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr("harness.server.BINARY", wrapper)
    return 256


def start_sandbox(server):
    with Api(server) as api:
        return (
            "/v1/sandboxes/" + api.call("POST", "/v1/sandboxes", {"image": "busybox"}).json()["id"]
        )


def hold_a_place(api):
    """Begins a request that is served until the two bytes of its body are sent."""
    api.send("POST", "/v1/sandboxes", headers={"Content-Length": "2", "Expect": "100-continue"})
    assert api.connection.sock.recv(100).startswith(b"HTTP/1.1 100")


def answered(clients):
    ready, _, _ = select.select([api.connection.sock for api in clients], [], [], 0)
    return [api for api in clients if api.connection.sock in ready]


def test_overload_queues_and_then_refuses(private_server):
    server = private_server("[server]\nmax_requests = 1\nmax_queued = 3\n", busybox=False)
    with contextlib.ExitStack() as stack:
        holder, monitor, *clients = (stack.enter_context(Api(server)) for _ in range(12))
        hold_a_place(holder)
        for api in clients:
            api.send("GET", "/v1/sandboxes")
        eventually(lambda: len(answered(clients)) == 7)
        assert monitor.call("GET", "/healthz").status == 200
        refused = answered(clients)
        assert len(refused) == 7
        for api in refused:
            reply = api.receive()
            error = error_of(reply, 503, "overloaded")
            assert (error["fault"], error["retryable"]) == ("platform", True)
            assert int(reply.headers["Retry-After"]) > 0
            assert api.connection.sock is not None

        holder.connection.send(b"{}")
        assert [api.receive().status for api in clients if api not in refused] == [200] * 3
        assert [api.call("GET", "/v1/sandboxes").status for api in refused] == [200] * 7
    logged = [json.loads(line) for line in server.log().splitlines()]
    assert [line["level"] for line in logged if line.get("code") == "overloaded"] == ["warning"] * 7


def test_the_sdk_rides_out_a_queue_that_times_out(private_server):
    server = private_server("[server]\nmax_requests = 1\nqueue_timeout = 0.1\n", busybox=False)
    with Api(server) as holder, server.client() as client:
        hold_a_place(holder)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            listing = pool.submit(client.list)
            eventually(lambda: "waited 0.1 s" in server.log())
            holder.connection.send(b"{}")
            assert listing.result() == []


def test_no_connection_is_dropped_when_descriptors_run_short(limit, private_server):
    server = private_server()
    sandbox = start_sandbox(server)

    def run(api):
        reply = api.receive()
        if reply.status == 200:
            return reply.json()["stdout"]
        return error_of(reply, 503, "overloaded")["code"]

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Api(server)) for _ in range(2 * limit)]
        for api in clients:
            api.send("POST", f"{sandbox}/exec", {"command": "sleep 0.5; echo ran"})
        outcomes = collections.Counter(map(run, clients))
        assert set(outcomes) <= {"ran\n", "overloaded"}
        assert outcomes["ran\n"] > limit / 4
    assert "Too many open files" not in server.log()


def test_idle_connections_cannot_lock_a_newcomer_out(limit, private_server):
    server = private_server(busybox=False)
    with contextlib.ExitStack() as stack:
        for _ in range(2 * limit):
            api = stack.enter_context(Api(server))
            assert api.call("GET", "/v1/sandboxes").status == 200


def test_an_idle_connection_is_reused_and_later_closed(private_server):
    server = private_server(f"[server]\nidle_timeout = {scaled(1.0)}\n")
    sandbox = start_sandbox(server)
    with Api(server) as api:
        api.call("GET", "/healthz")
        first = api.connection.sock
        time.sleep(scaled(0.3))
        long_run = api.call("POST", f"{sandbox}/exec", {"command": f"sleep {scaled(1.5)}"})
        assert long_run.json()["exit_code"] == 0
        assert api.call("GET", "/healthz").status == 200
        assert api.connection.sock is first
        assert first.recv(1) == b""
