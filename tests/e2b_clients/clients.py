"""Points E2B's clients at a server of ours, and runs tests again with their oldest releases."""

import contextlib
import os
import subprocess
import sys
from unittest import mock

import pytest

from harness import ROOT

INSTALLED = ROOT / "build/e2b"
# Names the folder there whose client this run has in place of the newest.
OLD_CLIENT = os.environ.get("DSEC_TEST_E2B_CLIENT")


def e2b_key(key):
    return "e2b_" + key.rpartition("_")[2]


def variables(server, key=None):
    return {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_API_KEY": e2b_key(key or server.api_key),
        # Whatever ignores those URLs must still not reach E2B.
        "E2B_DOMAIN": "e2b.localhost",
    }


@contextlib.contextmanager
def pointed_at(server, key=None):
    """A handle keeps the server and the key that it was made with."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    with mock.patch.dict(os.environ, {**others, **variables(server, key)}, clear=True):
        yield


def installed(name):
    if not (INSTALLED / name).exists():
        pytest.skip(f"build/e2b/{name} is missing: scripts/e2b_clients.sh makes it")
    return INSTALLED / name


def run_with(old_client, server, *arguments):
    """Runs pytest against `server`, with "oldest" or "oldest-interpreter" as the client."""
    env = {
        **os.environ,
        "PYTHONPATH": str(installed(old_client)),
        "DSEC_TEST_E2B_CLIENT": old_client,
        "DSEC_TEST_URL": server.url,
        "DSEC_TEST_API_KEY": server.api_key,
    }
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == 0, f"tests failed with the client {old_client}"
