"""These tests run in a world of their own, so they must not use the shared server."""

import contextlib

import pytest

from harness import BASE_TAR
from harness.hosts import PRIVATE, World

SETTINGS = f"""
[node]
max_stall_share = 1
[network]
max_connections = 40
[services.packages]
hosts = ["packages.example.org:80"]
address = "{PRIVATE}:80"
[services.inner]
hosts = ["inner.example.org", "loop.example.org", "node.example.org"]
[services.closed]
hosts = ["inner.example.org:9"]
[services.down]
hosts = ["down.example.org"]
address = "{PRIVATE}:9"
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as made:
        yield made


@pytest.fixture(scope="module")
def server(world):
    with world.server(SETTINGS) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="module")
def base(client):
    client.images.import_(BASE_TAR, "base")
    return "base"


@pytest.fixture(scope="module")
def busybox(client, busybox_archive):
    client.images.import_(busybox_archive, "busybox")
    return "busybox"


@pytest.fixture
def private_server(world, busybox_archive):
    """Starts a server with the image "busybox", and returns it with a client."""
    with contextlib.ExitStack() as stack:

        def start(settings=""):
            running = stack.enter_context(world.server(settings))
            connected = stack.enter_context(running.client())
            connected.images.import_(busybox_archive, "busybox")
            return running, connected

        yield start


@pytest.fixture(autouse=True)
def _nothing_seen_yet(world):
    for seen in (world.connections, world.requests, world.tunnels):
        seen.clear()
