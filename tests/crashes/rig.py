"""One server that is struck again and again, and all that it holds on the host."""

import collections
import contextlib
import io
import os
import random
import tarfile
from pathlib import Path

from harness import Server, eventually, output

from .injector import Injector, without_ids

# Without spare cells a create makes every step itself.
_SETTINGS = "[node]\nspare_cells = 0\nmax_stall_share = 1"
# The data process bounds the cache. Journals outlive their sandboxes, and are checked apart.
_NOT_LISTED = {"cache", "journals"}
_NOT_ENTERED = {"pool", "layer-mounts"}


def content_of(name):
    return random.Random(name).randbytes(40_000)


class Rig(contextlib.ExitStack):
    """Has the images "busybox" and "kept", and a sandbox that no fault may harm."""

    def __init__(self, busybox_archive):
        super().__init__()
        with contextlib.ExitStack() as stack:
            self.server = Server(_SETTINGS)
            self.injector = stack.enter_context(contextlib.closing(Injector(self.server)))
            stack.enter_context(self.server)
            self._stop_yielding()
            # Its retries would hide the errors.
            self.client = stack.enter_context(self.server.client(retry_for=0))
            self.client.images.import_(busybox_archive, "busybox")
            self.client.images.import_(self.archive("kept"), "kept")
            self.bystander = self.client.create("busybox", stop_after=None)
            self.bystander.write("/note", "unharmed")
            self._sleeper = self.bystander.spawn(["sleep", "99999"])
            self._journals = set()
            self._baseline = self.inventory()
            self.push(stack.pop_all())

    def restart(self):
        self.server.restart()
        self._stop_yielding()

    def _stop_yielding(self):
        """On a busy host a best_effort command can wait many seconds for a CPU."""
        for top in self.server.cgroups():
            if (switch := top / "best_effort/cpu.idle").exists():
                switch.write_text("0")

    def archive(self, name):
        """A layer with the one file /NAME."""
        path = self.server.folder / f"{name}.tar"
        with tarfile.open(path, "w") as tar:
            entry = tarfile.TarInfo(name)
            entry.size = len(content_of(name))
            tar.addfile(entry, io.BytesIO(content_of(name)))
        return path

    def seen_by_server(self, name=""):
        return Path(f"/proc/{self.server.pid}/root{self.server.data_dir}", name)

    def frozen(self):
        """How many sandboxes are."""
        switches = self.server.cgroups()[0].glob("*/*/work/cgroup.freeze")
        return sum(switch.read_text() == "1\n" for switch in switches)

    def at_rest(self, sandboxes):
        """Whether it holds the disks and sockets of just that many, beside the bystander."""
        folders = map(self.seen_by_server, ("pool", "guests"))
        return all(len(os.listdir(folder)) == sandboxes + 1 for folder in folders)

    def own_pids(self):
        """The server, and the helpers that outlive it."""
        lines = _read_each("/proc", "[0-9]*", "cmdline")
        return {int(pid) for pid, line in lines if str(self.server.data_dir) in line}

    def inventory(self):
        mark, own = str(self.server.data_dir), self.own_pids()
        found = ["process"] * len(own | self.server.sandbox_pids())
        for pid in ["self", *own]:
            with contextlib.suppress(OSError):
                points = (line.split()[4] for line in _lines(f"/proc/{pid}/mountinfo"))
                found += [f"mount {point.replace(mark, '')}" for point in points if mark in point]
        backing = _read_each("/sys/block", "loop*", "loop/backing_file")
        found += ["loop device" for _, file in backing if mark in file]
        for top in self.server.cgroups():
            groups = (os.path.relpath(group, top) for group, _, _ in os.walk(top))
            # A guest keeps its commands' groups for the next ones.
            found += [f"cgroup {group}" for group in groups if "/work/" not in group]
        found += [f"file {path}" for path in self._files()]
        return collections.Counter(map(without_ids, found))

    def _files(self):
        top = self.seen_by_server()
        for folder, folders, files in os.walk(top):
            place = Path(folder).relative_to(top)
            # The store keeps a folder that has become empty.
            in_store = place.parts[:1] == ("store",)
            yield from (place / name for name in (files if in_store else folders + files))
            entered = [] if str(place) in _NOT_ENTERED else folders
            folders[:] = [name for name in entered if str(place / name) not in _NOT_LISTED]

    def assert_no_more_cells_than_listed(self):
        listed = len(self.client.list())
        eventually(lambda: self.at_rest(listed - 1), what="disks and sockets to be swept")
        assert len(self.server.guest_pids()) == listed, "a process is left over"
        top = self.server.cgroups()[0]
        eventually(lambda: len(list(top.glob("*/*-*/"))) == listed, what="cgroups to be swept")

    def assert_unharmed(self):
        assert output(self.bystander, "cat /note") == "unharmed"
        assert self._sleeper.id in [
            found.id for found in self.bystander.processes() if found.running
        ]
        assert {"busybox:latest", "kept:latest"} <= set(self.images())
        assert self.client.images.check().damage == []

    def images(self):
        return {image.name: image.digest for image in self.client.images.list()}

    def assert_nothing_left_over(self, patience):
        """Removes what a caller can see. Only what was there at the start may remain."""
        for box in self.client.list():
            if box.id != self.bystander.id:
                box.stop()
        for name in set(self.images()) - {"busybox:latest", "kept:latest"}:
            self.client.images.remove(name)
        store = self.server.data_dir / "store"
        for draft in store.glob("tmp/*"):  # gc leaves them for ten minutes.
            os.utime(draft, (0, 0))

        def is_clean():
            if not self.at_rest(0):
                return False
            self.client.images.gc()
            return self.inventory() == self._baseline

        with contextlib.suppress(AssertionError):
            eventually(is_clean, patience)
        now = self.inventory()
        assert not now - self._baseline, f"left over: {dict(now - self._baseline)}"
        assert not self._baseline - now, f"lost: {dict(self._baseline - now)}"

        journals = set(os.listdir(self.server.data_dir / "journals"))
        for sandbox_id in journals - self._journals:
            self.client.get(sandbox_id)
        self._journals = journals
        for folder in store.glob("chunks/*"):  # So that the next trial has to make them too.
            with contextlib.suppress(OSError):
                folder.rmdir()


def _lines(path):
    return Path(path).read_text().splitlines()


def _read_each(top, folders, file):
    for folder in Path(top).glob(folders):
        with contextlib.suppress(OSError):
            yield folder.name, (folder / file).read_text(errors="replace")
