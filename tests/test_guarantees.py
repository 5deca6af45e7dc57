"""docs/guarantees.md names only tests that exist, and says which are not run by default."""

import ast
import functools
import re

from harness import ROOT

PAGE = (ROOT / "docs/guarantees.md").read_text()
REFERENCE = r"`([\w/]+\.py)::(\w+)`( \(slow\))?"


@functools.cache
def parsed(path):
    return ast.parse((ROOT / "tests" / path).read_text()).body


def is_slow(path, name):
    module = parsed(path)
    tests = [node for node in module if getattr(node, "name", None) == name]
    assert name.startswith("test_") and tests, f"{path} has no {name}"
    settings = [ast.unparse(node) for node in module if isinstance(node, ast.Assign)]
    marks = [text for text in settings if text.startswith("pytestmark")]
    marks += [ast.unparse(mark).partition("(")[0] for mark in tests[0].decorator_list]
    return any("mark.slow" in mark for mark in marks)


def test_each_promise_names_its_tests_or_says_none():
    rows = re.findall(r"^\| (\S+) \| .+ \| (.+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == len(dict(rows)) > 0, "a number is used twice"
    for number, held_by in rows:
        if held_by.startswith("none"):
            continue
        for reference in held_by.split("<br>"):
            assert (found := re.fullmatch(REFERENCE, reference)), (number, reference)
            assert is_slow(found[1], found[2]) == bool(found[3]), (number, reference)
