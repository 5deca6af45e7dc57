"""Contexts, and the processes that hold their state.

A kernel gets cells on a socket, and answers with lines of JSON: BEGUN, events for the client, and
ENDED. Its stdout and stderr are pipes, so that its children's output is seen too.
"""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable

BEGUN = b"begun"
ENDED = b"ended"
LOOK_EVERY = 0.05
GET_PIPE_SIZE = 1032  # fcntl names it only from Python 3.10 on.
LANGUAGES = ("python", "bash")

# A cell is sourced, so that an interrupt can return from it.
BASH_KERNEL = r"""
while IFS= read -r -d '' __cell <&{fd}; do
  trap 'return 130 2>/dev/null' INT
  echo begun >&{fd}
  eval "$__cell" {fd}>&-
  __status=$?
  trap '' INT
  ((__status == 0)) ||
    printf '{{"type":"error","name":"ExitStatus","value":"%d","traceback":""}}\n' $__status >&{fd}
  echo ended >&{fd}
done
"""


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def event(kind: str, **fields: object) -> bytes:
    return json.dumps({"type": kind, **fields}).encode() + b"\n"


def failure(name: str, value: str) -> bytes:
    return event("error", name=name, value=value, traceback=f"{name}: {value}")


class Kernel:
    """A thread reads its output at all times, so that background jobs never block on it."""

    def __init__(self, language: str, cwd: str, program: str) -> None:
        self.count = 0
        self.stopped = False
        self.send: Callable[[bytes], None] | None = None
        self.begun = self.dead = False
        self.ended = threading.Event()
        self.line, theirs = socket.socketpair()
        with theirs:
            fd = theirs.fileno()
            python = language == "python"
            self.process = subprocess.Popen(
                [sys.executable, "-", "dsec_kernel", str(fd)]
                if python
                else ["bash", "-c", BASH_KERNEL.format(fd=fd)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[fd],
                cwd=cwd,
                start_new_session=True,
            )
        assert self.process.stdin and self.process.stdout and self.process.stderr
        decoder = codecs.getincrementaldecoder("utf-8")
        self.pipes = {
            self.process.stdout.fileno(): ("stdout", decoder("replace")),
            self.process.stderr.fileno(): ("stderr", decoder("replace")),
        }
        for pipe in self.pipes:
            os.set_blocking(pipe, False)
        self.poller = select.poll()
        for source in (*self.pipes, self.line.fileno()):
            self.poller.register(source, select.POLLIN)
        with contextlib.suppress(BrokenPipeError), self.process.stdin as start:
            start.write(program.encode() if python else b"")
        threading.Thread(target=self.pump, daemon=True).start()

    def pass_on(self, data: bytes) -> None:
        send = self.send
        if send:
            send(data)

    def pass_output(self) -> None:
        for pipe, (name, decoder) in list(self.pipes.items()):
            try:
                data = os.read(pipe, fcntl.fcntl(pipe, GET_PIPE_SIZE))
            except BlockingIOError:
                continue
            if not data:
                self.poller.unregister(pipe)
                del self.pipes[pipe]
            text = decoder.decode(data, not data)
            if text:
                self.pass_on(event(name, text=text, timestamp=time.time_ns()))

    def take(self, line: bytes) -> None:
        if line == BEGUN:
            self.begun = True
        elif line == ENDED:
            self.send = None
            self.ended.set()
        else:
            self.pass_on(line + b"\n")

    def pump(self) -> None:
        unfinished = bytearray()
        try:
            while True:
                spoke = any(fd == self.line.fileno() for fd, _ in self.poller.poll())
                data = self.line.recv(1 << 18) if spoke else b""
                # Only now, so that all that was printed before an event precedes it.
                self.pass_output()
                if spoke and not data:
                    return
                unfinished += data
                if b"\n" in data:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        self.take(bytes(line))
        except ConnectionError:
            self.pass_output()
        finally:
            self.dead = True
            self.ended.set()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def run(self, cell: bytes, send: Callable[[bytes], None], gone: Callable[[], bool]) -> None:
        self.count += 1
        self.begun = interrupted = False
        self.ended.clear()
        send(event("number_of_executions", execution_count=self.count))
        self.send = send
        with contextlib.suppress(OSError):  # The pump finds it dead.
            self.line.sendall(cell)
        while not self.dead and not self.ended.wait(LOOK_EVERY):
            if self.process.poll() is not None:
                self.line.shutdown(socket.SHUT_RDWR)  # A child may hold the other end.
            elif self.begun and not interrupted and gone():
                interrupted = True
                self.signal(signal.SIGINT)

    def stop(self) -> None:
        self.stopped = True
        if self.process.poll() is None:
            self.signal(signal.SIGKILL)
        self.process.wait()
        self.line.shutdown(socket.SHUT_RDWR)

    def obituary(self) -> bytes:
        if self.stopped:
            return failure("ContextRestarted", "the context was restarted or removed meanwhile")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)  # It closes its socket before it has quite exited.
        self.stop()
        status = self.process.returncode
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        if status == -signal.SIGKILL:
            how += ", perhaps at the sandbox's memory limit"
        when = "" if self.begun else ", before this code could run"
        return failure("ContextDied", f"the context's process {how}{when}; its state is lost")


class Context:
    """Runs one cell at a time. Its process starts with the first."""

    def __init__(self, language: str, cwd: str, program: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self.program = program
        self.removed = False
        self.kernel: Kernel | None = None
        self.turn = threading.Lock()
        self.changing = threading.Lock()

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def encode(self, code: str, env: dict[str, str]) -> bytes:
        if self.language == "python":
            return json.dumps([code, env]).encode() + b"\n"
        if "\0" in code or not all(re.fullmatch(r"(?a)[^\W\d]\w*", name) for name in env):
            raise RefusedError(400, "bash takes no NUL in code, and only identifiers in env_vars")
        settings = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
        return f"{settings}source /dev/fd/9 9<<<{shlex.quote(code)}\0".encode(errors="replace")

    def run(self, cell: bytes, send: Callable[[bytes], None], gone: Callable[[], bool]) -> None:
        while not self.turn.acquire(timeout=LOOK_EVERY):
            if gone():
                return
        try:
            kernel = self.started()
            kernel.run(cell, send, gone)
            if kernel.dead:
                send(kernel.obituary())
        except (OSError, RuntimeError) as error:
            send(failure("ContextNotStarted", str(error)))
        finally:
            self.turn.release()

    def started(self) -> Kernel:
        with self.changing:
            if self.removed:
                raise RuntimeError("the context was removed meanwhile")
            if self.kernel is None or self.kernel.stopped:
                self.kernel = Kernel(self.language, self.cwd, self.program)
            return self.kernel

    def restart(self) -> None:
        with self.changing:
            if self.kernel:
                self.kernel.stop()
            self.kernel = None


def checked(language: str | None) -> str:
    name = (language or "python").strip().lower()
    if name not in LANGUAGES:
        raise RefusedError(
            400, f"the language {language!r} is not supported: only python and bash are"
        )
    if name == "bash" and not shutil.which("bash"):
        raise RefusedError(400, "the language 'bash' needs bash on the sandbox's PATH")
    return name


class Contexts:
    def __init__(self, program: str, cwd: str) -> None:
        self.program = program
        self.cwd = cwd
        self.lock = threading.RLock()
        self.by_id: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}
        self.default("python")

    def all(self) -> list[Context]:
        with self.lock:
            return list(self.by_id.values())

    def add(self, language: str | None, cwd: str | None) -> Context:
        context = Context(checked(language), os.path.join(self.cwd, cwd or "."), self.program)
        context.cwd = os.path.normpath(context.cwd)
        if cwd and not os.path.isdir(context.cwd):
            raise RefusedError(400, f"cwd {cwd!r} is not a directory")
        with self.lock:
            self.by_id[context.id] = context
        return context

    def default(self, language: str | None) -> Context:
        name = checked(language)
        with self.lock:
            if name not in self.defaults or self.defaults[name].removed:
                self.defaults[name] = self.add(name, None)
            return self.defaults[name]

    def find(self, name: str) -> Context:
        context = self.by_id.get(name)
        if context is None:
            raise RefusedError(404, f"context {name!r} was not found")
        return context

    def remove(self, name: str) -> None:
        with self.lock:
            context = self.find(name)
            context.removed = True
            del self.by_id[name]
        context.restart()
