"""The manual gives the state of every public method of every client."""

import collections
import importlib.metadata
import inspect
import json
import re

import pytest

import e2b
from harness import ROOT

from .clients import OLD_CLIENT, installed

MANUAL = ROOT / "docs/e2b.md"
# These never reach a server, or only on behalf of the others.
LOCAL = re.compile(
    r"ApiClient|\w*ConnectionConfig|ClientFactory|EnvdApiClient|Paginator|ReadyCmd|LogEntry\w*"
    r"|\w+(Info|Error|Exception)|Context|Execution|Logs|Result"
)


def plain(name):
    """The same for snake case and camel case."""
    return name.replace("_", "").lower()


def quoted(text):
    return {
        plain(word) for code in re.findall("`(.*?)`", text) for word in re.findall(r"\w+", code)
    }


def unlisted(methods):
    """Takes pairs of a class and a method."""
    listed = collections.defaultdict(set)
    table = MANUAL.read_text().partition("## Methods")[2]
    for classes, names in re.findall(r"^\| (`.*?) \| (.*?) \|", table, re.MULTILINE):
        for name in quoted(classes):
            listed[name] |= quoted(names)
    of_templates = quoted((ROOT / "docs/e2b-templates.md").read_text())

    def is_listed(kind, method):
        kind = kind.removeprefix("Async").removesuffix("Api")
        known = of_templates if kind.startswith("Template") else listed[plain(kind)]
        return LOCAL.fullmatch(kind) or plain(method) in known

    assert len(methods) > 40
    return sorted({".".join(pair) for pair in methods if not is_listed(*pair)})


def test_python():
    from e2b.sandbox_async import commands as async_commands
    from e2b.sandbox_async import filesystem as async_filesystem
    from e2b.sandbox_sync import commands, filesystem
    from e2b.template import main as template

    modules = [e2b, template]
    for package, files in ((commands, filesystem), (async_commands, async_filesystem)):
        modules += [package.command, package.pty, files.filesystem]
    if not OLD_CLIENT:
        modules.append(importlib.import_module("e2b_code_interpreter"))
    classes = {
        kind for module in modules for kind in vars(module).values() if inspect.isclass(kind)
    }
    methods = [
        (kind.__name__, name)
        for kind in classes
        for base in kind.__mro__
        if re.match(r"e2b\w*\.(?!api\.client|envd)", base.__module__)
        for name in vars(base)
        if not name.startswith("_") and inspect.isroutine(getattr(kind, name, None))
    ]
    assert unlisted(methods) == []


@pytest.mark.newest
@pytest.mark.parametrize("release", ["newest", "oldest"])
def test_javascript(release):
    types = (installed("js") / f"node_modules/e2b-{release}/dist/index.d.ts").read_text()
    types = re.sub(r"/\*\*.*?\*/", "", types, flags=re.DOTALL)
    classes = re.findall(r"^declare (?:abstract )?class (\w+)(.*?)^}", types, re.DOTALL | re.M)
    methods = [
        (kind, name)
        for kind, body in classes
        for name in re.findall(r"^ {2,4}(?:static )?(?!constructor)(\w+)[<(]", body, re.MULTILINE)
    ]
    assert unlisted(methods) == []


@pytest.mark.newest
def test_the_versions_are_those_tested():
    packages = json.loads((ROOT / "tests/e2b_clients/js/package.json").read_text())["dependencies"]
    oldest, newest = (packages[f"e2b-{each}"].rpartition("@")[2] for each in ("oldest", "newest"))
    assert f"| `e2b` for JavaScript | {oldest} | {newest} |" in MANUAL.read_text()
    for name, folder in (("e2b", "oldest"), ("e2b-code-interpreter", "oldest-interpreter")):
        (old,) = importlib.metadata.distributions(name=name, path=[str(installed(folder))])
        row = f"| `{name}` for Python | {old.version} | {importlib.metadata.version(name)} |"
        assert row in MANUAL.read_text()
