"""A shell and a Python that keep their state from one step to the next."""

import contextlib
import json
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import scaled

HERE = Path(__file__).parent
PATIENCE = 240


class _Interpreter:
    """Takes an order a line, and answers each with a status on the descriptor in $ANSWERS."""

    def __init__(self, place, name, command, env):
        self.place = place
        self._log = (place.folder / f"{name}.log").open("ab+")
        self._read = 0
        self._answers, theirs = os.pipe()
        self._process = subprocess.Popen(
            place.inside(*command),
            env={**env, "ANSWERS": str(theirs)},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)

    def _order(self, line):
        """Returns the status, which is None if it ended or hangs, and the output."""
        os.write(self._process.stdin.fileno(), f"{line}\n".encode())
        deadline, answer = time.monotonic() + scaled(PATIENCE), b""
        while not answer and self._process.poll() is None and time.monotonic() < deadline:
            if select.select([self._answers], [], [], 0.1)[0]:
                answer = os.read(self._answers, 100)
        output = os.pread(self._log.fileno(), 1 << 24, self._read)
        self._read += len(output)
        return int(answer) if answer else None, output.decode(errors="replace")

    def close(self):
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(scaled(30))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._answers)
        self._log.close()


class Shell(_Interpreter):
    def __init__(self, place, env=()):
        env = {
            **place.env,
            **dict(env),
            "PLACE": str(place.folder),
            "PATIENCE": f"{scaled(90):.0f}",
        }
        super().__init__(place, "shell", ["bash", HERE / "driver.sh"], env)

    def run(self, text):
        """Its status is that of the first command or stage of a pipe that failed."""
        (self.place.folder / "step.sh").write_text(text)
        failures = self.place.folder / "failures"
        failures.write_text("")
        status, output = self._order("")
        first = failures.read_text().partition("\n")[0]
        if status is None or not first:
            return status, output
        code, _, command = first.partition(" ")
        return int(code), f"{output}(the first to fail was: {command})\n"

    def serve(self, text, until, network=None):
        prefix = f"nsenter --net={network} " if network else ""
        return self.run(f"serve {shlex.quote(prefix + text)} {shlex.quote(until)}")

    def environment(self):
        listing = self.run("env -0")[1]
        return dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)


class Python(_Interpreter):
    """Each step gets the variables that the shell has exported."""

    def __init__(self, shell, program=None):
        self._shell = shell
        command = [program or sys.executable, "-u", HERE / "driver.py"]
        super().__init__(shell.place, "python", command, shell.environment())

    def run(self, text, page="<set-up>", line=1):
        code = "\n" * (line - 1) + text
        return self._order(json.dumps([code, page, self._shell.environment()]))
