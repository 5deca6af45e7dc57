"""Fixtures for tests that use E2B's own clients. The folder's name must not hide their package."""

import contextlib
import importlib.util
import secrets

import pytest

from .clients import INSTALLED, OLD_CLIENT, pointed_at

# The virtual machine has only Debian's packages, and runs none of these.
collect_ignore_glob = [] if importlib.util.find_spec("e2b") else ["*"]


def pytest_configure(config):
    config.addinivalue_line("markers", "newest: left out of a run with an old client of E2B's")
    config.addinivalue_line("markers", "oldest: left out of a run with E2B's newest client")


def pytest_collection_modifyitems(config, items):
    other = "newest" if OLD_CLIENT else "oldest"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture(scope="package", autouse=True)
def e2b_variables(server, base):
    """Points the clients at the shared server."""
    import e2b

    assert not OLD_CLIENT or e2b.__file__.startswith(str(INSTALLED / OLD_CLIENT))
    with pointed_at(server):
        yield


@pytest.fixture
def spawn():
    """`Sandbox.create`, or that of the class `kind`, for sandboxes that end with the test."""
    import e2b

    with contextlib.ExitStack() as stack:

        def create(*args, kind=e2b.Sandbox, **options):
            made = kind.create(*args, **options)
            stack.callback(made.kill)
            return made

        yield create


@pytest.fixture
def sandbox(spawn):
    return spawn()


@pytest.fixture
def alice(sandbox):
    """A user of `sandbox`, whose uid is 1234."""
    sandbox.commands.run("useradd --create-home --uid 1234 alice")
    return "alice"


@pytest.fixture
def mark():
    """Metadata that tells this test's sandboxes from all others."""
    return {"test": secrets.token_hex(8)}


@pytest.fixture
def name(client, monkeypatch):
    """A template's, shaped like Harbor's. Its images end with the test, and builds poll quickly."""
    monkeypatch.setattr("e2b.Template._logs_refresh_frequency", 0.02)
    chosen = f"Task__{secrets.token_hex(4)}"
    yield chosen
    for image in client.images.list():
        if chosen in image.name:
            client.images.remove(image.name)
