"""Every test here runs once for each backend. harness/backends.py chooses among them."""

import functools

import pytest

import dsec
from harness import Server, timing
from harness.backends import BACKENDS, EMULATION_SLOWDOWN, backend_of


@pytest.fixture(scope="session", autouse=True)
def _kernels(request, busybox_archive):
    """Fetches the guests' kernels now, since the network's tests have no route to a mirror."""
    if machines := set(map(backend_of, request.session.items)) & {"microvm", "vm"}:
        with Server() as server, server.client() as client:
            client.images.import_(busybox_archive, "busybox")
            for name in machines:
                client.create("busybox", backend=name).stop()


@pytest.fixture(autouse=True, params=BACKENDS)
def backend(request, monkeypatch):
    """Makes it the default of every client, so that the tests differ by that one word alone.

    Fixtures of a wider scope come first, and so prepare their images in containers.
    """
    if request.param != "container":
        monkeypatch.setattr(timing, "SLOWDOWN", timing.SLOWDOWN * EMULATION_SLOWDOWN)
        for kind in (dsec.Client, dsec.AsyncClient):
            for name in ("create", "call"):
                method = functools.partialmethod(getattr(kind, name), backend=request.param)
                monkeypatch.setattr(kind, name, method)
    return request.param
