"""What tests/docs/pages can say about a page and its steps."""

import ast
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from harness import ROOT

# The command that takes a block of data, which is in the file $BLOCK.
LOADERS = {
    "json": 'jq empty "$BLOCK"',
    "toml": 'dsec doctor --config "$BLOCK"',
    "js": 'node --input-type=module <"$BLOCK"',
}


@dataclass(frozen=True)
class Run:
    """`before` and `after` are Python around a Python block, and shell around anything else."""

    before: str = ""
    after: str = ""
    prints: str = ""  # A regular expression, to be found in its output and errors.
    status: int = 0
    by: str = ""  # A command that takes the step in $BLOCK, in place of the usual way to run it.
    fill: dict[str, str] = field(default_factory=dict)  # Shell words for placeholders such as NAME.
    until: str = ""  # It does not end by itself, and has started once this command passes.
    elsewhere: bool = False  # With `until`: it runs on a second machine.
    slow: bool = False


@dataclass(frozen=True)
class Exempt:
    """The step's whole block is not run, or with `alone` only that command."""

    reason: str
    alone: bool = False
    instead: str = ""  # With `alone`: shell that does what later steps need of it.


def run_by(test, alone=False):
    """For what another test takes from the page, or runs word for word."""
    assert (ROOT / test).exists(), f"there is no {test}"
    return Exempt(f"{test} runs it", alone)


@dataclass(frozen=True)
class Page:
    """A rule's key is a piece of text that exactly one step has, which may be its block's fence."""

    rules: dict[str, Run | Exempt] = field(default_factory=dict)
    commands: Run | Exempt = field(default_factory=Run)  # For shell commands that have no rule.
    files: dict[str, str] = field(default_factory=dict)
    sh: str = ""  # Runs first.
    python: str = ""  # Runs before the first Python block.
    server: bool = True  # Whether one runs at the start, with the image "base".
    settings: str = ""  # The server's.
    settings_from: str = ""  # A key of the TOML block that is added to those.
    # Takes pytest's `request`, and whether slow steps run. It alone may download; it may return
    # more variables for the page.
    prepare: Callable | None = None
    interpreter: str | None = None


def find(steps, key):
    found = [step for step in steps if key in f"```{step.language}\n{step.text}"]
    assert len(found) == 1, (
        f"in tests/docs/pages, the key {key!r} must be in exactly one command or block of its "
        f"page, and is in {len(found)}. Change it or remove it." + "".join(f"\n{s}" for s in found)
    )
    return found[0]


def plan_of(steps, page):
    """Each step with its rule."""
    rules = {}
    for key, rule in page.rules.items():
        step = find(steps, key)
        whole = isinstance(rule, Exempt) and not rule.alone
        for each in [one for one in steps if one.block == step.block] if whole else [step]:
            assert each not in rules, f"{each}\nhas two rules in tests/docs/pages"
            rules[each] = rule
    for step in steps:
        rules.setdefault(step, page.commands if step.language == "sh" else Run())
    return [(step, _checked(step, rules[step])) for step in steps]


def _checked(step, rule):
    if step.language == "python":
        compile(
            "\n" * (step.line - 1) + step.text, step.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        )
    elif step.language == "json":
        json.loads(step.text)
    if isinstance(rule, Exempt) or step.language in ("sh", "python"):
        return rule
    assert rule.by or step.language in LOADERS, (
        f"{step}\nNothing runs this block. Fence it as sh, console, python, {', '.join(LOADERS)}; "
        "or give its page a rule in tests/docs/pages: Run(by=COMMAND), or else Exempt(REASON)."
    )
    return replace(rule, by=rule.by or LOADERS[step.language])
