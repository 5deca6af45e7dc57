"""Workloads that run inside sandboxes."""

from pathlib import Path

import dsec


def command(name: str, *arguments: object) -> list[str]:
    source = Path(__file__).with_name(f"{name}.py").read_text()
    return ["python3", "-c", source, *map(str, arguments)]


class Holder:
    """Runs hold.py, and returns once that holds its data."""

    def __init__(self, box: dsec.Sandbox, kind: str, mib: int) -> None:
        self._process = box.spawn(command("hold", kind, mib))
        self._offset = 0
        self._checksum = self._next_line()

    def touch(self) -> None:
        """Has it read all its data, which must be as it was."""
        self._process.send(b"\n")
        if self._next_line() != self._checksum:
            raise RuntimeError("the data that a sandbox held has changed")

    def _next_line(self) -> bytes:
        line = b""
        # An open stream would be a request in flight, so each line gets its own.
        for piece in self._process.stream(stdout_offset=self._offset):
            if piece.stream == "stdout":
                line += piece.data
            if line.endswith(b"\n"):
                self._offset += len(line)
                return line
        raise RuntimeError(f"the process that held the data ended: {self._process.wait()}")
