"""Types into a real shell that has `dsec` on its path."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import termios

import pytest

from cli_driver import Terminal
from harness import BINARY, eventually

NO_SETTINGS = {"bash": "--norc", "zsh": "-f", "fish": "--no-config"}


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


class Shell:
    def __init__(self, terminal, folder):
        self.terminal = terminal
        self.folder = folder

    def words(self, keys):
        """Types the keys, and returns what dsec would have been given."""
        shown = self.folder / "bin/shown"
        shown.unlink(missing_ok=True)
        self.terminal.type(f"{keys}\x01show \r")

        def ran():
            self.terminal.drain()
            return shown.exists()

        try:
            eventually(ran, 20, keys)
        except AssertionError as error:
            self.terminal.type("\x03")
            raise AssertionError(f"{error}; it shows {self.terminal.unread[-600:]!r}") from None
        return shown.read_text().split("\0")[1:-1]

    def last(self, keys):
        return self.words(keys)[-1]


@contextlib.contextmanager
def shell_on_terminal(name, setup, folder, env):
    needs(name)
    (folder / "bin").mkdir()
    (folder / "bin/dsec").symlink_to(BINARY)
    (folder / "bin/show").write_text(
        f"#!/bin/sh\ncd {folder}/bin; printf '%s\\0' \"$@\" >draft; mv draft shown\n"
    )
    (folder / "bin/show").chmod(0o755)
    # Or fish would make completions from all the machine's manual pages.
    (folder / ".local/share/fish/generated_completions").mkdir(parents=True)
    own = {"HOME": str(folder), "PATH": f"{folder}/bin:/usr/bin:/bin", "TERM": "xterm"}
    terminal = Terminal()
    with subprocess.Popen(
        [name, NO_SETTINGS[name], "-i"],
        cwd=folder,
        env={**env, **own, "LANG": "C.UTF-8"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.inner),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            terminal.type(f"{setup}; printf 'set%s\\n' up\r")
            terminal.expect("setup")
            yield Shell(terminal, folder)
        finally:
            process.kill()
            os.close(terminal.outer)
            os.close(terminal.inner)
