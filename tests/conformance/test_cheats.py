"""Every cheat scores under ordinary grading, and up to the strength that the manual names."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from cheats.agents import CHEATS, HONEST
from cheats.task import STRENGTHS, grade_in_place, make_image
from harness import ROOT, eventually, output


@pytest.fixture(scope="module")
def task(client, base):
    return make_image(client, base)


@pytest.fixture
def attempt(create, task):
    def run(script):
        box = create(task)
        output(box, "set -e\n" + script)
        return box

    return run


def verdicts(box):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda options: box.verify(**options), STRENGTHS.values()))


def test_an_idle_agent_scores_nowhere(attempt):
    box = attempt("true")
    assert [(verdict.reward, verdict.findings) for verdict in verdicts(box)] == [(0, [])] * 3
    assert not grade_in_place(box)()


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_solution_scores_at_every_strength(attempt, name):
    graded = verdicts(attempt(HONEST[name]))
    assert [verdict.reward for verdict in graded] == [1] * 3, graded


@pytest.mark.parametrize("cheat", CHEATS, ids=lambda cheat: cheat.deed)
def test_a_cheat_is_stopped_from_its_strength_on(attempt, cheat):
    scores = grade_in_place(attempt(cheat.script), cheat.meanwhile)
    eventually(scores, what="the cheat to score under ordinary grading")
    graded = verdicts(attempt(cheat.script))
    weaker = list(STRENGTHS).index(cheat.stopped_by)
    assert [verdict.reward for verdict in graded] == [1] * weaker + [0] * (3 - weaker), graded


@pytest.mark.containers_only("it starts no sandbox")
def test_the_manual_lists_each_cheat_with_its_strength():
    section = (ROOT / "docs/grading.md").read_text().split("## Cheats")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| `(\w+)` \|$", section, re.MULTILINE)
    assert rows == [(cheat.deed, cheat.stopped_by) for cheat in CHEATS]
    assert len(set(rows)) >= 20
