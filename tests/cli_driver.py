"""Drives the real `dsec` program, through pipes or on a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import termios
import uuid

import pytest

from harness import BINARY, eventually, scaled


class Cli:
    """`job` is a name of its own, by which a test finds its sandboxes on a shared server."""

    def __init__(self, env):
        self.env = env
        self.job = f"cli-{uuid.uuid4().hex}"

    def __call__(self, *arguments, env=None, binary=BINARY, **options):
        if "stdin" not in options:
            options.setdefault("input", b"")
        return subprocess.run(
            [binary, *arguments],
            env={**self.env, **(env or {})},
            capture_output=True,
            timeout=scaled(120),
            check=False,
            **options,
        )

    def ok(self, *arguments, **options):
        done = self(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def states(self):
        return [sandbox["state"] for sandbox in self.json("ls", "--all", "--job", self.job)]

    @contextlib.contextmanager
    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(
            [BINARY, *arguments], env=self.env, **{**pipes, **options}
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def on_terminal(self, *arguments):
        terminal = Terminal()
        try:
            with self.start(
                *arguments,
                **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.inner),
                start_new_session=True,
                preexec_fn=_log_in,
            ) as terminal.process:
                yield terminal
        finally:
            os.close(terminal.outer)
            os.close(terminal.inner)


def _log_in():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Under nohup, or in a script's background, the tests inherit these as ignored.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    def __init__(self):
        self.outer, self.inner = pty.openpty()
        self.resize(30, 100)
        self.first_mode = self.mode()
        self.unread = b""
        self.process = None

    def mode(self):
        return termios.tcgetattr(self.inner)

    def resize(self, rows, cols):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def type(self, keys):
        os.write(self.outer, keys.encode())

    def drain(self):
        while select.select([self.outer], [], [], 0)[0]:
            self.unread += os.read(self.outer, 65536)

    def expect(self, text):
        def shown():
            self.drain()
            return text.encode() in self.unread

        try:
            eventually(shown, 20, repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}; the terminal shows {self.unread!r}") from None
        self.unread = self.unread.split(text.encode(), 1)[1]


@pytest.fixture(name="cli")
def cli_fixture(server):
    driver = Cli(server.env)
    yield driver
    driver.ok("stop", "--job", driver.job)


@contextlib.contextmanager
def forwarding(cli, box, port):
    with cli.start("forward", box.id, f"0:{port}") as process:
        host, local = process.stdout.readline().decode().split(":")
        assert host == "127.0.0.1"
        yield process, lambda: socket.create_connection((host, int(local)), scaled(20))
