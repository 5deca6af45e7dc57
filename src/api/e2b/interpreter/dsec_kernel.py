"""The process of a Python context, which runs its cells. dsec_contexts has the protocol."""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import json
import linecache
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import traceback
import types
from collections.abc import Iterator
from typing import Any

import dsec_forms


class UsageError(Exception):
    pass


def escape(line: str) -> None:
    """Carries out `!command` or `%magic`."""
    name, _, rest = line.partition(" ")
    if line.startswith("!"):
        flush()
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        subprocess.run([shell, "-c", line[1:]], check=False)
    elif name == "%pip":
        escape(f"!{shlex.quote(sys.executable)} -m pip {rest}")
    elif name == "%cd":
        os.chdir(os.path.expanduser(" ".join(shlex.split(rest)) or "~"))
    elif name != "%matplotlib":
        raise UsageError(f"{name} is not supported: only %cd, %matplotlib and %pip are")


def parse(code: str, name: str) -> ast.Module:
    """Takes a line for an escape only where Python rejects it, which leaves strings alone."""
    lines = re.split(r"\r\n?|\n", code)
    while True:
        try:
            flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            tree: Any = compile("\n".join(lines), name, "exec", flags, dont_inherit=True)
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            found = re.fullmatch(r"(\s*)([!%].*)", lines[at])
            if not found:
                raise
            lines[at] = f"{found[1]}__escape__({found[2]!r})"
        else:
            assert isinstance(tree, ast.Module)
            return tree


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # The code may have closed or replaced it.
            stream.flush()  # type: ignore[union-attr]


@contextlib.contextmanager
def variables(env: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in env}
    try:
        os.environ.update(env)
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def describe(error: BaseException) -> dict[str, object]:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith("<dsec_")]
    try:
        value = str(error)
    except Exception:
        value = "<str() failed>"
    return {"name": type(error).__name__, "value": value, "traceback": "".join(report.format())}


class PlotHook:
    """Chooses pyplot's backend as it is imported. MPLBACKEND would reach child processes too."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "matplotlib.pyplot":
            settings = sys.modules["matplotlib"].rcParams
            stored = getattr(settings, "_get", None) or dict(dict.items(settings)).get
            if not isinstance(stored("backend"), str):
                settings["backend"] = "module://dsec_plots"


class Kernel:
    def __init__(self, line: socket.socket) -> None:
        self.line = line
        self.pid = os.getpid()
        self.sending = threading.RLock()
        self.count = 0
        self.running = self.shielded = self.interrupted = False
        self.loop: Any = None
        self.main = types.ModuleType("__main__")
        vars(self.main)["__builtins__"] = builtins

    def on_interrupt(self, *_: object) -> None:
        self.interrupted = self.shielded
        if self.running and not self.shielded:
            raise KeyboardInterrupt

    def say(self, line: bytes) -> None:
        """An interrupt waits for the line's end."""
        flush()
        if os.getpid() != self.pid:
            return
        with self.sending:
            self.shielded = threading.current_thread() is threading.main_thread()
            try:
                self.line.sendall(line + b"\n")
            finally:
                shielded, self.shielded = self.shielded, False
        if shielded and self.interrupted:
            self.on_interrupt()

    def emit(self, kind: str, fields: dict[str, object]) -> None:
        self.say(json.dumps({**fields, "type": kind}).encode())

    def display(self, *values: object) -> None:
        """Adds each value, in all its forms, to the execution's results."""
        for value in values:
            self.emit("result", {**dsec_forms.forms(value), "is_main_result": False})

    def evaluate(self, tree: Any, name: str, mode: str) -> object:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(code, vars(self.main))
        if not code.co_flags & inspect.CO_COROUTINE:
            return value
        import asyncio  # Slow to load, and rarely needed.

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def execute(self, code: str) -> None:
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree = parse(code, name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or code.rstrip().endswith(";"):
            self.evaluate(tree, name, "exec")
            return
        tree.body.pop()
        self.evaluate(tree, name, "exec")
        value = self.evaluate(ast.Expression(last.value), name, "eval")
        if value is not None:
            vars(builtins)["_"] = value
            self.emit("result", {**dsec_forms.forms(value), "is_main_result": True})

    def run(self, code: str, env: dict[str, str]) -> None:
        self.count += 1
        try:
            with variables(env):
                try:
                    self.running = True
                    self.say(b"begun")
                    self.execute(code)
                finally:
                    self.running = False
                    if "dsec_plots" in sys.modules:
                        sys.modules["dsec_plots"].show()
        except BaseException as error:
            self.running = False
            if os.getpid() != self.pid and isinstance(error, SystemExit):
                raise
            self.emit("error", describe(error))
        self.say(b"ended")
        if os.getpid() != self.pid:  # The code forked, and this is the child.
            os._exit(0)


def main(fd: int, _: str) -> None:
    os.set_inheritable(fd, False)
    kernel = Kernel(socket.socket(fileno=fd))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(  # type: ignore[union-attr]
            encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False
        )
    signal.signal(signal.SIGINT, kernel.on_interrupt)
    dsec_forms.display = kernel.display
    # As in a notebook, exit() leaves stdin open and the context alive.
    vars(builtins).update(display=kernel.display, __escape__=escape, exit=sys.exit, quit=sys.exit)
    sys.modules["__main__"] = kernel.main
    sys.meta_path.insert(0, PlotHook())
    sys.argv[:] = [""]
    sys.path.insert(0, "")
    for cell in kernel.line.makefile("rb"):
        kernel.run(*json.loads(cell))
    os._exit(0)  # Without waiting for the code's threads.
