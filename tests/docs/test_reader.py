"""The pages' test must notice a wrong example."""

import pytest

from .blocks import steps_in
from .plan import Exempt, Page, Run, plan_of
from .reader import Reader


def fenced(language, text):
    return f"```{language}\n{text}\n```\n"


def read(markdown, **rules):
    Reader(steps_in("page.md", markdown), Page(rules, server=False)).read(slow=False)


def test_blocks_share_their_state_in_order():
    page = fenced("sh", "double() {\n  echo $1$1\n}\nexport WORD=$(double a)\ncat >f <<E\nb\nE")
    page += fenced("python", "import os\nword = os.environ['WORD'] + open('f').read()")
    page += "- In a list:\n\n  ```python\n  print(word)\n  ```\n"
    page += fenced("console", "$ echo took $RANDOM KiB\ntook   7 B")
    read(page, print=Run(prints="^aab\n"))


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        (fenced("sh", "true\nfalse\ntrue"), "page.md:3: false\ngave status 1"),
        (fenced("sh", "false | cat"), "gave status 1"),
        (fenced("sh", "false && true\ntrue"), "gave status 1"),
        (fenced("sh", "export KEY=$(cat absent)"), "the first to fail was: cat absent"),
        (fenced("sh", 'echo "$unset"'), "unbound variable"),
        (fenced("sh", "systemctl --version"), "would act outside the test"),
        (fenced("console", "$ echo one\ntwo"), "prints otherwise"),
        (fenced("python", "a = 1\nb"), 'File "page.md", line 3'),
        (fenced("toml", "[sandbox]\nmemory = 1"), "unknown key 'memory'"),
    ],
)
def test_a_block_that_fails_is_named(markdown, complaint):
    with pytest.raises(AssertionError, match=complaint):
        read(markdown)


def test_a_command_that_fails_in_a_sandbox_is_noticed(store):
    steps = steps_in("page.md", fenced("python", "dsec.Client().create('base').exec('absent')"))
    with pytest.raises(AssertionError, match="this failed in a sandbox"):
        Reader(steps, Page(python="import dsec"), {"STORE": store}).read(slow=False)


@pytest.mark.parametrize(
    ("markdown", "rules", "complaint"),
    [
        ("    dsec ls\n", {}, "page.md:1: dsec ls\nNothing runs this block"),
        (fenced("yaml", "a: 1"), {}, "Nothing runs this block"),
        (fenced("sh", "ls"), {"gone": Run()}, "is in 0"),
        (fenced("sh", "ls") * 2, {"ls": Exempt("why")}, "is in 2"),
        (fenced("sh", "echo 'open"), {"echo": Exempt("why")}, "not a whole shell command"),
        (fenced("python", "print("), {"print": Exempt("why")}, "never closed"),
    ],
)
def test_a_block_or_a_rule_that_is_not_accounted_for_fails(markdown, rules, complaint):
    with pytest.raises((AssertionError, SyntaxError), match=complaint):
        plan_of(steps_in("page.md", markdown), Page(rules))
