import contextlib
import functools
import subprocess

import pytest

from harness import BASE_TAR, ROOT

from .driver import Framework


@functools.cache
def _install(name):
    subprocess.run(["bash", ROOT / "scripts/frameworks.sh", name], check=True)


def _framework(name, tmp_path, tmp_path_factory):
    _install(name)
    bytecode = tmp_path_factory.getbasetemp() / "bytecode"
    return contextlib.closing(Framework(name, tmp_path, bytecode))


@pytest.fixture
def agents(tmp_path, tmp_path_factory):
    """Harbor, Inspect and mini-swe-agent."""
    with _framework("agents", tmp_path, tmp_path_factory) as framework:
        yield framework


@pytest.fixture
def trainers(tmp_path, tmp_path_factory):
    """TRL and verl, with torch. Only for slow tests."""
    with _framework("trainers", tmp_path, tmp_path_factory) as framework:
        yield framework


@pytest.fixture
def doomed(private_server):
    """A server that the test may break, with the image "busybox"."""
    return private_server()


@pytest.fixture
def doomed_debian(private_server):
    """The same with "base"."""
    server = private_server(busybox=False)
    with server.client() as client:
        client.images.import_(BASE_TAR, "base")
    return server
