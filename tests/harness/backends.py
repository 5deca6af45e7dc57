"""A pytest plugin that chooses the backends on which tests/conformance runs."""

import pytest

from .server import ROOT

BACKENDS = ("container", "microvm", "vm")
# Time bounds must suit a machine without KVM.
EMULATION_SLOWDOWN = 4


def _listed(text):
    names = BACKENDS if text == "all" else tuple(text.split(","))
    if not set(names) <= set(BACKENDS):
        raise pytest.UsageError(f"--backends takes all, or some of {','.join(BACKENDS)}")
    return names


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        type=_listed,
        help="run the whole conformance suite on these, such as microvm,vm or all; the default is "
        "all of it on containers, and the tests marked sample on virtual machines",
    )


def backend_of(item):
    """None for a test outside the conformance suite."""
    if ROOT / "tests/conformance" in item.path.resolve().parents:
        return item.callspec.params["backend"]
    return None


def _is_wanted(item, chosen):
    backend = backend_of(item)
    if not backend:
        return True
    if backend != "container" and item.get_closest_marker("containers_only"):
        return False
    if chosen:
        return backend in chosen
    sample = item.get_closest_marker("sample")
    return backend == "container" or (sample and backend in (sample.args or ["microvm"]))


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("backends")
    wanted, others = [], []
    for item in items:
        (wanted if _is_wanted(item, chosen) else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = wanted
