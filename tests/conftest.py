"""Fixtures for tests that use dsec as its users do.

DSEC_TEST_BINARY, DSEC_TEST_BASE    replace build/bin/dsec and build/base.tar
DSEC_TEST_URL, DSEC_TEST_API_KEY    name a running server, to use in place of the shared one
DSEC_TEST_SLOWDOWN                  multiplies every time bound
DSEC_TEST_REPORTS                   is where a sanitized binary writes its reports
"""

import contextlib
import functools
import http.server
import os
import secrets
import signal
import socket
import threading

import pytest

import dsec
from harness import BASE_TAR, ExternalServer, Server, busybox_tar, no_shell_tar
from harness.api import Api
from harness.cluster import Cluster
from harness.loading import data_tar
from harness.memory import host_settings

pytest_plugins = ["harness.backends", "harness.sanitizers", "harness.tenants"]

# A shell starts a background job with SIGINT ignored, and the programs under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        action="store_true",
        help="make the shared server a gateway, in front of two nodes",
    )


@pytest.fixture(scope="session")
def server(pytestconfig):
    """Shared by all tests, so none may restart it or count on being alone."""
    if url := os.environ.get("DSEC_TEST_URL"):
        yield ExternalServer(url, os.environ["DSEC_TEST_API_KEY"])
    elif pytestconfig.getoption("cluster"):
        with Cluster(nodes=2, gateways=1) as cluster:
            yield cluster.gateways[0]
    else:
        # Other work on this machine must not turn the tests' short timeouts into stalls.
        with Server("[node]\nmax_stall_share = 1") as running:
            yield running


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def base(client):
    """The name of the Debian image. A server that has one already keeps it."""
    try:
        client.images.inspect("base")
    except dsec.NotFoundError:
        client.images.import_(BASE_TAR, "base")
    return "base"


@pytest.fixture(scope="session")
def busybox_archive(tmp_path_factory):
    return busybox_tar(tmp_path_factory.mktemp("images") / "busybox.tar")


@pytest.fixture(scope="session")
def busybox(client, busybox_archive):
    """The name of a small image with `sh` and no `bash`."""
    client.images.import_(busybox_archive, "busybox")
    return "busybox"


@pytest.fixture(scope="session")
def no_shell(client, tmp_path_factory):
    """The name of an image with no shell at all."""
    client.images.import_(no_shell_tar(tmp_path_factory.mktemp("images") / "bare.tar"), "no-shell")
    return "no-shell"


@pytest.fixture
def create(client, request):
    """`client.create`, of "base" by default, for sandboxes that end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda image=None, **options: stack.enter_context(
            client.create(image or request.getfixturevalue("base"), **options)
        )


@pytest.fixture
def box(create):
    return create()


@pytest.fixture
def job(client):
    handle = client.job(secrets.token_hex(8))
    yield handle
    handle.stop()


@pytest.fixture
def api(server):
    with Api(server) as connected:
        yield connected


@pytest.fixture
def private_server(busybox_archive):
    """Starts servers that end with the test. Each has the image "busybox", unless told not to."""
    with contextlib.ExitStack() as stack:

        def start(settings="", *, busybox=True):
            running = stack.enter_context(Server(settings))
            if busybox:
                with running.client() as connected:
                    connected.images.import_(busybox_archive, "busybox")
            return running

        yield start


@pytest.fixture
def host_before():
    """Swap and merging as they were. Ask for it before any server: it checks after their reset."""
    before = host_settings()
    yield before
    assert host_settings() == before


@pytest.fixture(scope="session")
def data_archive(tmp_path_factory):
    return data_tar(tmp_path_factory.mktemp("images") / "data.tar")


@pytest.fixture
def loading(data_archive):
    """Starts a server with these [store] settings and the image "data", and a client of it."""
    with contextlib.ExitStack() as stack:

        def start(settings=""):
            running = Server(f'[store]\nlocation = "store"\n{settings}')
            running.store = running.folder / "store"
            connected = stack.enter_context(stack.enter_context(running).client())
            connected.images.import_(data_archive, "data")
            return running, connected

        yield start


@pytest.fixture
def mirror(tmp_path):
    """The settings of a service on loopback that has the file /answer."""
    (tmp_path / "answer").write_text("42")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, args=(0.02,), daemon=True).start()
        yield f"""
            [services.mirror]
            hosts = ["mirror.example.org:80"]
            address = "127.0.0.1:{host.server_port}"
        """
        host.shutdown()


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"
