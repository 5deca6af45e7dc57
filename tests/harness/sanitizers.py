"""A pytest plugin for `./dev sanitize`: a test fails if a process made a report while it ran."""

import os
from pathlib import Path

import pytest

_REPORTS = os.environ.get("DSEC_TEST_REPORTS")
_shown = {}  # The bytes of each report file that a test has answered for.


def skip_if_sanitized(reason="a sanitizer's own memory would count against the bound"):
    """Call it as late as possible, so that the work before it still runs under the sanitizer."""
    if _REPORTS:
        pytest.skip(reason)


@pytest.fixture(autouse=bool(_REPORTS))
def _no_report():
    yield
    new = b""
    for path in Path(_REPORTS).iterdir():
        text = path.read_bytes()
        new += text[_shown.get(path, 0) :]
        _shown[path] = len(text)
    if new:
        pytest.fail(new.decode(errors="replace"), pytrace=False)
