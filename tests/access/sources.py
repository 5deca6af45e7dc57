"""Reads from the document and the source which routes there are."""

import json
import re

from harness import ROOT

SOURCE = ROOT / "src"
E2B = SOURCE / "api/e2b"
SERVICES = {
    "processes.cc": "/process.Process",
    "filesystem.cc": "/filesystem.Filesystem",
    "watchers.cc": "/filesystem.Filesystem",
}
# These say which paths a handler takes. The handlers themselves are found by their base class.
HELPERS = [
    "api/console/site.h",
    "api/e2b/address.cc",
    "api/e2b/passing.h",
    "api/e2b/templates/templates.h",
    "cluster/door.cc",
    "cluster/protocol.h",
]
NO_PATHS = {"/metrics.token", "/proc/self/fd", "/proc/self/status"}


def _files(top):
    return [file for file in top.rglob("*") if re.search(r"(?<!_test)\.(cc|h)$", file.name)]


def documented():
    paths = json.loads((SOURCE / "api/native/openapi.json").read_text())["paths"]
    return {
        f"{method.upper()} {path}"
        for path, item in paths.items()
        for method in item
        if method != "parameters"
    }


def tabled():
    """The rows of every table of routes. Those of E2B's control follow a sandbox's id."""
    found = set()
    for file in _files(SOURCE / "api"):
        starts = ("/sandboxes/{id}", "/v2/sandboxes/{id}") if file == E2B / "control.cc" else ("",)
        for method, path in re.findall(r'\{"([A-Z]+)",\s+"(/[^"]*|)",\s', file.read_text()):
            found.update(f"{method} {start}{path}" for start in starts)
    return found


def procedures():
    """Those of envd, which are told apart by comparing names."""
    return {
        f"POST {SERVICES[file.name]}/{name}"
        for file in _files(E2B)
        for name in re.findall(r'\bmethod [!=]= "([A-Z][a-z]\w*)"', file.read_text())
    }


def pieces():
    """Each text in a handler that could be a path or a part of one, up to its first variable."""
    texts = [
        text for file in _files(SOURCE) if "public http::Handler" in (text := file.read_text())
    ]
    texts += [(SOURCE / name).read_text() for name in HELPERS]
    return {piece for text in texts for piece in re.findall(r'"(/[\w./-]*)', text)} - NO_PATHS
