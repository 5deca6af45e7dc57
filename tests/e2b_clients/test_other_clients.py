"""The oldest client for Python, and both for JavaScript."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

from .clients import installed, run_with

pytestmark = pytest.mark.newest

HERE = Path(__file__).parent


def test_the_oldest_for_python(server):
    names = ("sandboxes", "commands", "files", "async", "manual")
    run_with("oldest", server, *(HERE / f"test_{name}.py" for name in names))


@pytest.mark.parametrize("release", ["newest", "oldest"])
def test_javascript(release):
    env = {
        **os.environ,
        "DSEC_TEST_E2B_CLIENT": release,
        "DSEC_TEST_E2B_MODULES": str(installed("js")),
    }
    command = [ROOT / "build/tools/node", "--test", "--test-timeout=120000", "--test-force-exit"]
    files = sorted(HERE.glob("js/*.test.mjs"))
    assert subprocess.run([*command, *files], env=env, check=False).returncode == 0
