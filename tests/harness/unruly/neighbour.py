"""Well-behaved work, which must not notice the unruly."""

import hashlib
import random
import threading
import time

from ..timing import scaled
from .agent import MEMORY_MB
from .checks import MACHINES, ended, noting, same


class Neighbour:
    """It keeps one sandbox, with a shell, a service and a file, from first to last."""

    def __init__(self, client, backend):
        self.backend = backend
        self.faults = []
        self._client = client
        self._chance = random.Random(backend)
        self._timeout = scaled(60 if backend in MACHINES else 10)
        self._gap = 2 if backend in MACHINES else 0.1
        self._steps = 0
        if backend != "fncall":
            self._box = client.create("base", backend=backend, memory_mb=MEMORY_MB, job="neighbour")
            self._shell = self._box.shell()
            self._service = self._box.spawn(["cat"])

    def work_until(self, stop: threading.Event):
        """Returns how long each step's command or call took."""
        times = []
        while True:
            with noting(self.faults, self.backend, "neighbour"):
                times.append(self._step())
            if stop.wait(self._gap):
                return times

    def _step(self):
        self._steps += 1
        data = self._chance.randbytes(256)
        digest = f"{hashlib.md5(data).hexdigest()}  data\n"
        if self.backend == "fncall":
            code = (
                "import hashlib; print(hashlib.md5(open('data', 'rb').read()).hexdigest(), ' data')"
            )
            started = time.perf_counter()
            result = self._client.call(code, files={"data": data}, timeout=self._timeout)
        else:
            count = self._shell.run("((++steps)); echo $steps | tee -a /ledger", self._timeout)
            ended(count, stdout=f"{self._steps}\n")
            self._service.send(f"{self._steps}\n")
            self._box.write("/data", data)
            started = time.perf_counter()
            result = self._box.exec(["md5sum", "data"], self._timeout, cwd="/")
        took = time.perf_counter() - started
        ended(result, stdout=digest)
        # A call's clock stands while the node keeps it waiting.
        same(took < self._timeout, True, f"whether {took:.1f} s is in time")
        return took

    def finish(self):
        """Checks that nothing was lost."""
        if self.backend == "fncall":
            return
        every_step = "".join(f"{step + 1}\n" for step in range(self._steps))
        with noting(self.faults, self.backend, "neighbour"), self._box:
            same(self._box.read("/ledger").decode(), every_step, "the ledger")
            self._service.close_stdin()
            ended(self._service.wait(self._timeout), stdout=every_step)
