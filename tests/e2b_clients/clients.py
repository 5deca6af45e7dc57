"""Points E2B's clients at a server of ours, and runs tests again with their oldest releases."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
from unittest import mock

import pytest

from harness import ROOT, scaled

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
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        f"--timeout={scaled(90)}",
        *arguments,
    ]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == 0, f"tests failed with the client {old_client}"


def output(sandbox, command, **options):
    """The standard output of a command that must succeed, without its last newline."""
    return sandbox.commands.run(command, **options).stdout.removesuffix("\n")


def sleeping(sandbox, seconds):
    """How many processes are running `sleep SECONDS`."""
    return output(sandbox, "ps -A -o args").splitlines().count(f"sleep {seconds}")


def read_until(handle, mark):
    """Reads a command's or a terminal's output up to the piece in which `mark` ends."""
    text = ""
    for stdout, _, terminal in handle:
        text += stdout or (terminal or b"").decode(errors="replace")
        if mark in text:
            return text
    raise AssertionError(f"the process ended without printing {mark!r}: {text!r}")


def request(server, method, path, headers=None, body=None):
    """The status and the body of a request that no client would make. A dict is sent as JSON."""
    headers = dict(headers or {})
    if isinstance(body, dict):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    address = server.url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=scaled(30))) as connection:
        connection.request(method, path.removeprefix(server.url), body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
