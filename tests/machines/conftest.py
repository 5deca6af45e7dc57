"""What only virtual machines do. Each new shape costs a boot, so these tests keep to two."""

import subprocess

import pytest

from harness import ROOT, timing
from harness.backends import EMULATION_SLOWDOWN


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    monkeypatch.setattr(timing, "SLOWDOWN", timing.SLOWDOWN * EMULATION_SLOWDOWN)


@pytest.fixture(params=["microvm", pytest.param("vm", marks=pytest.mark.slow)])
def backend(request):
    return request.param


@pytest.fixture
def box(create, busybox, backend):
    return create(busybox, backend=backend)


@pytest.fixture(scope="session")
def slow_images():
    subprocess.run(["bash", ROOT / "scripts/slow_images.sh"], check=True)
