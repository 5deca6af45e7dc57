"""Names the calls that interposer.cc reports, and has one of them fail."""

import collections
import contextlib
import errno
import os
import re
import socket
import threading
import time
from typing import NamedTuple

from harness import ROOT

LIBRARY = ROOT / "build/test/dsec-interposer.so"
FAULTS = ("crash", "full disk", "I/O error")

_PROCEED, _FAIL, _CRASH, _PRETEND = range(4)
_ORDERS = {
    "crash": (_CRASH, 0),
    "full disk": (_FAIL, errno.ENOSPC),
    "I/O error": (_FAIL, errno.EIO),
    "lie": (_PRETEND, 0),  # No server could survive it. It shows that the checks can fail.
}
# Those of btrfs that change something.
_IOCTLS = {
    "ioctl-940d": "share-blocks",
    "ioctl-940e": "make-subvolume",
    "ioctl-940f": "remove-subvolume",
    "ioctl-942a": "remove-quota",
    "ioctl-942b": "set-quota",
}
_NEED_NO_ROOM = {"read", "unlink", "rmdir", "truncate", "clone-mount", "mount", "unmount"}
# Some steps are retried for minutes before the caller hears of it.
_FULL_FOR = 0.5


def without_ids(path):
    path = re.sub(r"(chunks|cache/v1)/[0-9a-f]{2}\b", r"\1/*", path)
    return re.sub(r"\*([-.]\*)+", "*", re.sub(r"\bn?[0-9a-f]{6,}\b|\b\d+\b", "*", path))


class Step(NamedTuple):
    """The `nth` such call of an operation. Ids in `target` are stars, so it comes again."""

    call: str
    target: str  # A path within the data directory, one that starts with "/", or "to PEER".
    nth: int = 1

    def __str__(self):
        return f"{self.call} {self.target} #{self.nth}"

    @property
    def on_disk(self):
        return not self.target.startswith(("/", "to "))

    def can_meet(self, fault):
        if fault == "full disk":
            return self.on_disk and self.call not in _NEED_NO_ROOM
        return fault != "crash" or self.call != "read"


class Watch:
    """Lists the steps of one operation, and strikes at `victim`."""

    def __init__(self, victim, fault):
        self.steps = []
        self.struck_at = None
        self._victim, self._fault = victim, fault
        self._counts = collections.Counter()
        self._last = None

    def meets(self, call, target, file):
        """The fault that this call is to meet, if any."""
        step = Step(call, target)
        if self.struck_at:
            still_full = (
                self._fault == "full disk" and time.monotonic() < self.struck_at + _FULL_FOR
            )
            return self._fault if still_full and step.can_meet(self._fault) else None
        # A timer writes "troubles" at any time. A run of one call on one file is one step.
        if target == "troubles" or (call, file) == self._last:
            return None
        self._last = call, file
        self._counts[step] += 1
        self.steps.append(step._replace(nth=self._counts[step]))
        if self.steps[-1] != self._victim:
            return None
        self.struck_at = time.monotonic()
        return self._fault


class _Outage:
    """Strikes every step that `chosen` accepts."""

    def __init__(self, fault, chosen):
        self.strikes = 0
        self._fault, self._chosen = fault, chosen

    def meets(self, call, target, _file):
        step = Step(call, target)
        if not (step.can_meet(self._fault) and self._chosen(step)):
            return None
        self.strikes += 1
        return self._fault


class Injector:
    """Attaches itself to a server that has yet to start. Close it after the server."""

    def __init__(self, server):
        assert LIBRARY.exists(), "build it with: cmake --build build --target dsec-interposer"
        self._server = server
        self._watch = None
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(server.folder / "injector"))
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        address = self._listener.getsockname()
        server.wrapper = ("env", f"LD_PRELOAD={LIBRARY}", f"DSEC_TEST_INJECTOR={address}")

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def watching(self, victim=None, fault=None):
        return self._under(Watch(victim, fault))

    def failing(self, fault, chosen=lambda _: True):
        return self._under(_Outage(fault, chosen))

    @contextlib.contextmanager
    def _under(self, watch):
        self._watch = watch
        try:
            yield self._watch
        finally:
            self._watch = None

    def _serve(self):
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with connection, contextlib.suppress(ConnectionError):
                while question := connection.recv(1024):
                    connection.send(self._answer(*os.fsdecode(question).split(" ", 2)))

    def _answer(self, call, fd, path):
        watch, call = self._watch, _IOCTLS.get(call, call)
        if not watch or call.startswith("ioctl-"):
            return bytes(3)
        if call == "send":
            file, target = self._resolve(fd, ""), "to " + _peer(path)
        else:
            file = self._resolve(fd, path)
            target = self._shortened(file)
        fault = watch.meets(call, target, file)
        if not fault:
            return bytes(3)
        return bytes([*_ORDERS[fault], fault != "lie" and Step(call, target).on_disk])

    def _resolve(self, fd, path):
        if through := re.fullmatch(r"/proc/self/fd/(\d+)/?(.*)", path):
            fd, path = through.groups()
        if not path.startswith("/"):
            with contextlib.suppress(OSError, AttributeError):  # The server has just been killed.
                path = os.path.join(os.readlink(f"/proc/{self._server.pid}/fd/{fd}"), path)
        return os.path.normpath(path.replace(" (deleted)", ""))

    def _shortened(self, file):
        file = file.removeprefix(f"{self._server.data_dir}/")
        return without_ids(re.sub(r"/sys/fs/cgroup(.*?)/dsec-[0-9a-f]{8}", _hierarchy, file))


def _hierarchy(match):
    return "/cgroup" + "/".join(match[1].split("/")[:2])


def _peer(address):
    if address.endswith("/socket"):
        return "the data process"
    return {"tcp": "the client", "": "a jail"}.get(address, "the guest")
