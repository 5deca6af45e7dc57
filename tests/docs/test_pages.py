"""Runs the code blocks of README.md and docs/*.md. docs/development.md says how."""

import pytest

from .blocks import page_names, steps_in
from .pages import PAGES
from .plan import Page, Run, plan_of
from .reader import Reader


def cases():
    for name in page_names():
        yield pytest.param(name, False, id=name)
        rules = PAGES.get(name, Page()).rules.values()
        if any(isinstance(rule, Run) and rule.slow for rule in rules):
            yield pytest.param(name, True, id=f"{name}-slow", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "slow"), list(cases()))
def test_every_block_runs_or_is_exempt(name, slow, request):
    page, steps = PAGES.get(name, Page()), steps_in(name)
    plan = plan_of(steps, page)
    if any(isinstance(rule, Run) and (slow or not rule.slow) for _, rule in plan):
        env = (page.prepare and page.prepare(request, slow)) or {}
        if page.server:
            env["STORE"] = str(request.getfixturevalue("store"))
        Reader(steps, page, env).read(slow=slow)


def test_every_set_up_has_its_page():
    assert sorted(set(PAGES) - set(page_names())) == []
