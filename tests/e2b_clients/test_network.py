"""Network rules, in a world of test hosts from which no route leads out."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import e2b
from harness import Relay, busybox_tar
from harness.hosts import PRIVATE, PUBLIC, SECOND, World

from .clients import output, pointed_at

pytestmark = pytest.mark.newest

FILES, OTHER, CDN = "files.example.org", "other.example.org", "a.cdn.example.org"
HOSTS = [FILES, OTHER, CDN, SECOND, PRIVATE]
EVERYTHING = "0.0.0.0/0"


class Door(Relay):
    """Made inside the world, it takes connections on a socket from outside."""

    def __init__(self, upstream_url, listener):
        self._listener = listener
        super().__init__(upstream_url)

    def server_bind(self):
        self.socket.close()
        self.socket, self.server_address = self._listener, self._listener.getsockname()


@contextlib.contextmanager
def world_server(folder, settings=""):
    """The client's threads last as long as the process, so none may start inside the world."""
    listener = socket.create_server(("127.0.0.1", 0))
    stack = contextlib.ExitStack()

    def start():
        world = stack.enter_context(World(folder))
        server = stack.enter_context(world.server(f"[node]\nmax_stall_share = 1\n{settings}"))
        with server.client() as client:
            client.images.import_(busybox_tar(folder / "busybox.tar"), "base")
        door = stack.enter_context(Door(server.url, listener))
        return SimpleNamespace(url=door.url, api_key=server.api_key)

    with listener, ThreadPoolExecutor(1) as inside:
        try:
            with pointed_at(inside.submit(start).result()):
                yield
        finally:
            inside.submit(stack.close).result()


def reached(sandbox):
    script = (
        f"for h in {' '.join(HOSTS)}; do wget -qO /dev/null http://$h/hello && echo $h; done; :"
    )
    return output(sandbox, script, shell=["/bin/sh", "-c"]).split()


class TestWithTheDefaultPolicy:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def world(cls, tmp_path_factory):
        with world_server(tmp_path_factory.mktemp("world")):
            yield

    @pytest.mark.parametrize(
        ("options", "expected"),
        [
            ({}, [FILES, OTHER, CDN, SECOND]),
            ({"network": {"allow_out": [FILES]}}, [FILES, OTHER, CDN, SECOND]),
            ({"allow_internet_access": False}, []),
            ({"network": {"deny_out": [EVERYTHING]}}, []),
            ({"network": {"allow_out": [FILES], "deny_out": [EVERYTHING]}}, [FILES]),
            ({"network": {"allow_out": ["*.cdn.example.org"], "deny_out": [EVERYTHING]}}, [CDN]),
            (
                {"network": {"allow_out": [f"{SECOND}/30"]}, "allow_internet_access": False},
                [SECOND],
            ),
        ],
        ids=str,
    )
    def test_rules_at_create(self, spawn, options, expected):
        assert reached(spawn(**options)) == expected

    def test_an_update_replaces_the_rules(self, spawn):
        sandbox = spawn(allow_internet_access=False)
        assert sandbox.get_info().allow_internet_access is False
        for host in (FILES, OTHER):
            sandbox.update_network({"allow_out": [host], "deny_out": [EVERYTHING]})
            assert reached(sandbox) == [host]
        network = sandbox.get_info().network
        assert (network["allow_out"], network["deny_out"]) == ([OTHER], [EVERYTHING])
        (copy,) = sandbox.fork()
        with copy:
            assert reached(copy) == [OTHER]
        sandbox.update_network({})
        assert reached(sandbox) == [FILES, OTHER, CDN, SECOND]
        sandbox.update_network({"allow_internet_access": False})
        assert reached(sandbox) == []

    @pytest.mark.parametrize("rule", [PRIVATE, "not a host", "service:dsec"])
    def test_a_rule_that_cannot_hold_is_refused(self, spawn, rule):
        with pytest.raises(e2b.SandboxException, match=rule):
            spawn(network={"allow_out": [rule], "deny_out": [EVERYTHING]})


def test_the_operator_bounds_what_a_client_may_ask_for(tmp_path):
    settings = f'[e2b]\nnetwork = ["{FILES}", "*.cdn.example.org"]'
    with world_server(tmp_path, settings), e2b.Sandbox.create() as sandbox:
        assert reached(sandbox) == [FILES, CDN]
        sandbox.update_network({"allow_out": [CDN], "deny_out": [EVERYTHING]})
        for rule in (OTHER, PUBLIC, "*.example.org"):
            network = {"allow_out": [rule], "deny_out": [EVERYTHING]}
            for call in (sandbox.update_network, e2b.Sandbox.create):
                with pytest.raises(e2b.SandboxException) as refused:
                    call(network=network)
                assert rule in str(refused.value)
        assert reached(sandbox) == [CDN]
