"""Runs `dsec top` on a terminal, and reads its screen through an emulator."""

import contextlib
import re

import pytest

from harness import eventually

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"


class Top:
    def __init__(self, terminal):
        pyte = pytest.importorskip("pyte")
        self.terminal = terminal
        self.process = terminal.process
        self.type = terminal.type
        self.screen = pyte.Screen(100, 30)
        self.stream = pyte.ByteStream(self.screen)
        self.written = b""

    def resize(self, rows, cols):
        self.lines()
        self.screen.resize(rows, cols)
        self.terminal.resize(rows, cols)

    def lines(self):
        self.terminal.drain()
        fresh, self.terminal.unread = self.terminal.unread, b""
        self.written += fresh
        self.stream.feed(fresh)
        return [line.rstrip() for line in self.screen.display]

    def until(self, check):
        """Returns the first true value of `check(the screen's text)`."""
        try:
            return eventually(lambda: check("\n".join(self.lines())), 30)
        except AssertionError:
            raise AssertionError("the screen stays:\n" + "\n".join(self.lines())) from None

    def expect(self, pattern):
        return self.until(lambda text: re.search(pattern, text, re.MULTILINE))

    def restored(self):
        self.lines()
        return (
            self.terminal.mode() == self.terminal.first_mode
            and self.written.rfind(LEAVE) > self.written.rfind(ENTER)
            and not self.screen.cursor.hidden
        )

    def status(self):
        self.until(lambda _: self.process.poll() is not None)
        return self.process.returncode


@contextlib.contextmanager
def watching(cli, *arguments, interval=0.2):
    cli.env = {**cli.env, "TERM": "xterm"}
    with cli.on_terminal("top", f"--interval={interval}", *arguments) as terminal:
        top = Top(terminal)
        top.expect(r"\[q\]uit")
        yield top
