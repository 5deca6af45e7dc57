"""Starts the Chromium that is on PATH, for the console's tests and its benchmark."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

# It must send nothing but what a page asks for.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.*",
]


@contextlib.contextmanager
def chromium():
    """While it runs, this thread counts as having an event loop, and cannot start another."""
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH: run scripts/install.sh browser"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=FLAGS) as browser,
    ):
        yield browser
