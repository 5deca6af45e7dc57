"""Finds a page's code blocks, and cuts them into steps: a shell command each, or else the block."""

import re
import subprocess
from dataclasses import dataclass

from markdown_it import MarkdownIt

from harness import ROOT

SHELL = ("sh", "bash", "console")


@dataclass(frozen=True)
class Step:
    page: str
    line: int
    block: int  # The first line of its block.
    language: str  # Empty in an indented block.
    text: str
    shown: str | None = None  # The output that a `console` block gives for it.

    def __str__(self):
        return f"{self.page}:{self.line}: {self.text.splitlines()[0]}"


def page_names():
    return ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md"))]


def steps_in(page, markdown=None):
    markdown = (ROOT / page).read_text() if markdown is None else markdown
    steps = []
    for token in MarkdownIt("commonmark").parse(markdown):
        if token.type not in ("fence", "code_block"):
            continue
        first = token.map[0] + (2 if token.type == "fence" else 1)
        language = token.info.strip().partition(" ")[0]
        if language in SHELL:
            steps += _commands(page, first, token.content, prompted=language == "console")
        else:
            steps.append(Step(page, first, first, language, token.content))
    return steps


def _commands(page, first, text, prompted):
    lines = list(enumerate(text.splitlines(keepends=True), first))
    while lines:
        number, command = lines.pop(0)
        if re.fullmatch(r"\s*(#.*\n)?", command):
            continue
        if prompted:
            assert command.startswith("$ "), f"{page}:{number}: a command must follow '$ '"
            command = command[2:]
        while complaint := _unfinished(command):
            assert lines, f"{page}:{number}: this is not a whole shell command: {complaint}"
            command += lines.pop(0)[1]
        shown = ""
        while prompted and lines and not lines[0][1].startswith("$ "):
            shown += lines.pop(0)[1]
        yield Step(page, number, first, "sh", command, shown if prompted else None)


def _unfinished(command):
    if command.endswith("\\\n"):
        return "it ends with a backslash"
    return subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True).stderr
