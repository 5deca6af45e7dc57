"""Goes through a page as its reader would."""

import contextlib
import functools
import re
import shlex
from pathlib import Path

import dsec
from harness.server import MACHINE_CACHE

from .interpreters import Python, Shell
from .place import Place, write_files
from .plan import Exempt, find, plan_of

URL = "http://127.0.0.1:7437"
# Other work on this machine must not turn timeouts into stalls.
SETTINGS = f"""\
node.max_stall_share = 1
vm.cache_dir = "{MACHINE_CACHE}"
"""
ADVICE = "Mend the example, or give its page in tests/docs/pages what it takes for granted."


def shape(text):
    """Without the figures, units, ids and alignment that differ from run to run."""
    text = re.sub(r"[\w.]*\d[\w.]*( ([KMGT]i)?B\b)?", "0", text)
    return [line.split() for line in text.strip().splitlines()]


class Reader:
    def __init__(self, steps, page, env=()):
        self.steps, self.page, self.env = steps, page, dict(env)
        self._stack = contextlib.ExitStack()

    def read(self, *, slow):
        text = "".join(step.text for step in self.steps)
        names = {"mirror.example.org", *re.findall(r"\w[\w.-]*example\.org", text)}
        with self._stack as stack:
            self.place = stack.enter_context(Place(names))
            self.shell = stack.enter_context(contextlib.closing(Shell(self.place, self.env)))
            self._set_up()
            for step, rule in plan_of(self.steps, self.page):
                if isinstance(rule, Exempt):
                    self._aside(self.shell, rule.instead, f"what stands for {step}")
                elif slow or not rule.slow:
                    self._take(step, rule)
            if self.page.server:
                self._check_journals()

    @functools.cached_property
    def python(self):
        python = Python(self.shell, self.page.interpreter)
        self._stack.callback(python.close)
        self._aside(python, self.page.python, "the page's Python set-up")
        return python

    def _set_up(self):
        write_files(self.place.work, self.page.files)
        if self.page.server:
            key = self.page.settings_from
            block = find(self.steps, key).text if key else ""
            settings = f"{SETTINGS}{self.page.settings}\n{block}"
            (self.place.folder / "settings.toml").write_text(settings)
            self._aside(self.shell, "start_afresh", "starting the server")
        self._aside(self.shell, self.page.sh, "the page's set-up")

    def _aside(self, interpreter, code, what):
        if code:
            status, output = interpreter.run(code)
            assert status == 0, f"{what} failed:\n{code}\n{output[-4000:]}"

    def _take(self, step, rule):
        interpreter = self.python if step.language == "python" and not rule.by else self.shell
        self._aside(interpreter, rule.before, f"the set-up of {step}")
        status, output = self._run(step, rule)
        ending = "hung, or ended its interpreter" if status is None else f"gave status {status}"
        assert status == rule.status, f"{step}\n{ending}:\n{output[-4000:]}\n{ADVICE}"
        assert re.search(rule.prints, output), f"{step}\nprinted no {rule.prints!r}:\n{output}"
        if step.shown:
            assert shape(output) == shape(step.shown), f"{step}\nprints otherwise:\n{output}"
        self._aside(interpreter, rule.after, f"the check of {step}")

    def _run(self, step, rule):
        text = step.text
        for placeholder, value in rule.fill.items():
            assert placeholder in text, f"{step}\nhas no {placeholder}"
            text = text.replace(placeholder, value)
        if rule.by:
            file = self.place.folder / f"block-{step.line}.{step.language or 'txt'}"
            file.write_text(text)
            self.shell.run(f"BLOCK={shlex.quote(str(file))}")
            text = rule.by
        elif step.language == "python":
            return self.python.run(text, Path(step.page).name, step.line)
        if rule.until:
            network = self.place.second_machine() if rule.elsewhere else None
            return self.shell.serve(text, rule.until, network)
        return self.shell.run(text)

    def _check_journals(self):
        """A command that fails in a sandbox raises nothing, so the examples would not show it."""
        key = (self.place.folder / "folders/-var-lib/dsec/admin.key").read_text().strip()
        with dsec.Client(URL, key) as client:
            for box in client.list(include_ended=True):
                for entry in box.journal():
                    result = entry.result or {}
                    # A scrub claims its fork by a command that is not meant to run.
                    fine = result.get("exit_code", 0) == 0 or entry.op_id == "claim"
                    fine &= entry.op != "verify" or result.get("status") == "graded"
                    assert fine, (
                        f"{self.steps[0].page}: this failed in a sandbox: {entry}\n{ADVICE}"
                    )
