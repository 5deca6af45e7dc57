"""Runs workloads on one backend, one after another, and counts every call of the SDK."""

import random
from collections import Counter

import dsec

from ..timing import scaled
from .checks import MACHINES, noting

MEMORY_MB = 128
DISK_MB = 48
MAX_TASKS = 64
WORK = "/work/answer"
_HANDLES = (dsec.Sandbox, dsec.Shell, dsec.Process, dsec.Images)


class _Counted:
    """A handle of the SDK that reports each call of a method, as do the handles that it gives."""

    def __init__(self, handle, count):
        self._handle, self._count = handle, count

    def __getattr__(self, name):
        member = getattr(self._handle, name)
        if not callable(member):
            return self._wrap(member)

        def call(*arguments, **options):
            self._count()
            return self._wrap(member(*arguments, **options))

        return call

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        return _Counted(value, self._count) if isinstance(value, _HANDLES) else value

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class Agent:
    """It keeps a sandbox until a workload wrecks it or goes wrong. `client` should not retry."""

    def __init__(self, client, backend, seed, brief=1):
        self.backend = backend
        self.emulated = backend in MACHINES
        self.chance = random.Random(f"{backend} {seed}")
        self.client = _Counted(client, self._count)
        self.patience = scaled(300 if self.emulated else 60)  # For what must not time out.
        self.brief = brief * (4 if self.emulated else 1)  # For what must.
        self.operations = Counter()  # By workload.
        self.total = 0
        self.faults = []
        self.answer = None  # What the sandbox has in WORK.
        self._box = self._doing = None

    def _count(self):
        self.operations[self._doing] += 1
        self.total += 1

    def word(self):
        """One that no other command prints."""
        return self.chance.randbytes(8).hex()

    def create(self, image="base", **options):
        limits = {"memory_mb": MEMORY_MB, "disk_mb": DISK_MB, "max_tasks": MAX_TASKS}
        return self.client.create(image, backend=self.backend, job="unruly", **limits, **options)

    @property
    def box(self):
        if self._box is None:
            self._box, self.answer = self.create(), self.word().encode()
            self._box.write(WORK, self.answer)
        return self._box

    def exec(self, command, **options):
        return self.box.exec(command, self.patience, **options)

    def do(self, workload):
        self._doing, known = workload.name, len(self.faults)
        with noting(self.faults, self.backend, workload.name):
            workload.run(self)
        if len(self.faults) > known:
            self.leave()

    def leave(self):
        box, self._box = self._box, None
        if box is not None:
            with noting(self.faults, self.backend, self._doing):
                box.stop()
