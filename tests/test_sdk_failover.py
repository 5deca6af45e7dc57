"""Clients that are given several URLs. Relays in front of one server stand in for gateways."""

import asyncio
import contextlib
import http.server
import json
import pickle
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from cli_driver import Cli, forwarding
from harness import Relay, eventually, output, scaled, within

pytest_plugins = ["harness.clients"]


class Gateway(Relay):
    """While `stalled`, it takes connections and passes requests on, but gives no answer."""

    stalled = False

    def let_through(self, size):
        while self.stalled:
            time.sleep(0.05)
        return super().let_through(size)

    def __exit__(self, *exception):
        self.stalled = False
        super().__exit__(*exception)


class _Unavailable(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        error = {"code": "unavailable", "message": "cut off", "fault": "platform"}
        body = json.dumps({"error": error | {"retryable": True, "request_id": "r"}}).encode()
        self.send_response(503)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def cut_off():
    """A gateway that reaches no node."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Unavailable) as gateway:
        gateway.requests, gateway.url = 0, f"http://127.0.0.1:{gateway.server_port}"
        threading.Thread(target=gateway.serve_forever, args=(0.02,), daemon=True).start()
        yield gateway
        gateway.shutdown()


@pytest.fixture
def dead(request):
    return request.getfixturevalue("dead_url")


def cli_of(server, *urls):
    return Cli({**server.env, "DSEC_URL": ",".join(urls)})


def test_a_url_that_takes_no_connection_costs_no_retry(connect, server, dead, monkeypatch):
    monkeypatch.setenv("DSEC_URL", f"{dead}, {server.url}/,")
    for urls in (None, [dead, server.url], (dead, dead, server.url)):
        client = connect(urls, server.api_key, retry_for=0)
        assert (client.list("no such job"), client.url) == ([], f"{dead},{server.url}")
    assert cli_of(server, dead, server.url).json("ls", "--job", "no such job") == []


def test_when_none_answers_all_are_named(connect, server, dead):
    urls = [dead, dead + "/other"]
    with pytest.raises(dsec.UnavailableError, match="/other"), within(3):
        connect(urls, "k", retry_for=0.2).list()
    with within(3):
        assert ",".join(urls).encode() in cli_of(server, *urls)("ls").stderr


@pytest.mark.parametrize("urls", [[], ",", [None], ["http://127.0.0.1:1", "ftp://a"], 7])
def test_a_bad_list_is_refused_at_once(urls):
    with pytest.raises(dsec.InvalidArgumentError):
        dsec.Client(urls, "k")


def test_it_leaves_an_unavailable_gateway_for_good(connect, server, cut_off):
    client = connect([cut_off.url, server.url], server.api_key)
    assert [client.list("no such job") for _ in range(3)] == [[]] * 3
    assert cut_off.requests == 1
    assert cli_of(server, cut_off.url, server.url).json("ls", "--job", "no such job") == []


def test_a_pickle_keeps_all_urls_and_the_choice(server, cut_off):
    with dsec.Client([cut_off.url, server.url], server.api_key) as client:
        fresh = pickle.dumps(client)
        client.list()
        pickle.loads(pickle.dumps(client)).list()
        assert cut_off.requests == 1
    pickle.loads(fresh).list()


def test_a_broken_answer_goes_on_elsewhere_and_runs_once(connect, server, create, busybox):
    with Relay(server.url) as first, Relay(server.url) as second:
        box = connect([first.url, second.url], server.api_key).get(create(busybox).id)
        first.cuts = [0]
        box.exec("echo once >>/log")
        assert (box.read("/log"), first.connections, second.connections) == (b"once\n", 1, 1)
        process = box.spawn("seq 200000")
        second.cuts = [300_000]
        assert "".join(piece.text for piece in process.stream()).count("\n") == 200000
        assert (first.connections, second.connections) == (2, 1)


def test_forward_and_connect_move_on(server, create, busybox):
    box = create(busybox, start="nc -ll -p 7000 -e echo hello")
    eventually(lambda: ":7000" in output(box, "netstat -ltn"))
    with Relay(server.url) as first, dsec.Client([first.url, server.url], server.api_key) as client:
        handle = client.get(box.id)
        with forwarding(cli_of(server, first.url, server.url), box, 7000) as (_, local):
            for opener in (local, lambda: handle.connect(7000)):
                first.cuts = [0]
                with opener() as stream:
                    assert (stream.recv(100), first.cuts) == (b"hello\n", [])


def test_a_stalled_gateway_is_left_and_a_silent_command_is_not(server, create, busybox):
    """All at once, since each takes seconds."""
    box, big = create(busybox), bytes(32 << 20)
    stack = contextlib.ExitStack()
    stalling, healthy, unused = (stack.enter_context(Gateway(server.url)) for _ in range(3))
    deaf = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def handle(*urls):
        return stack.enter_context(dsec.Client(urls, server.api_key)).get(box.id)

    async def with_asyncio(urls, use):
        async with dsec.AsyncClient(urls, server.api_key) as client:
            return await use(dsec.AsyncSandbox(client._api, box._twin._fields))

    def every_way(urls, script):
        async def many(twin):
            results = await asyncio.gather(*(twin.exec(script) for _ in range(20)))
            return results[0].stdout

        async def streamed(twin):
            return "".join([piece.text async for piece in (await twin.spawn(script)).stream()])

        return [
            lambda: handle(*urls).exec(script).stdout,
            lambda: "".join(piece.text for piece in handle(*urls).spawn(script).stream()),
            lambda: asyncio.run(with_asyncio(urls, many)),
            lambda: asyncio.run(with_asyncio(urls, streamed)),
            lambda: cli_of(server, *urls).ok("exec", box.id, "--", "sh", "-c", script),
        ]

    past_deaf = [f"http://127.0.0.1:{deaf.getsockname()[1]}", server.url]
    blocking = dsec.Client(past_deaf, server.api_key)._twin._api
    works = every_way([stalling.url, server.url], "echo >>/runs; sleep 3; echo done")
    works += every_way([healthy.url, unused.url], "sleep 6; echo done")
    transfers = [
        lambda: dsec.Sandbox(dsec.AsyncSandbox(blocking, box._twin._fields)).write("/a", big),
        lambda: asyncio.run(with_asyncio(past_deaf, lambda twin: twin.write("/b", big))),
    ]
    with stack, ThreadPoolExecutor(20) as pool, within(20):
        results = [pool.submit(work) for work in works + transfers]
        eventually(lambda: box.exec("cat /runs").stdout == "\n" * 24)
        stalling.stalled = True
        answers = [result.result(scaled(30)) for result in results]
    assert answers == ["done\n"] * 10 + [None] * 2
    assert (box.read("/runs"), box.stat("/a").size, box.stat("/b").size) == (
        b"\n" * 24,
        *[len(big)] * 2,
    )
    assert unused.connections == 0
    assert healthy.connections < 24 + 2 + 5 * 4 * scaled(1)  # Waiters share their probes.
