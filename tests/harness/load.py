"""Keeps a cluster busy as rollouts do, and keeps the books on what became of each operation.

Every change to a sandbox appends a word of its own to one file, so that file shows what ran and how
often. bench/faults.py uses this too.
"""

import collections
import contextlib
import itertools
import random
import secrets
import threading
import time
import traceback

import dsec

from .timing import eventually, scaled

_LOG = "/tmp/log"
_STEPS = 12  # In the life of a sandbox.
_PATIENCE = 120


class _GaveUpError(Exception):
    """The operation failed for good, so it may or may not have run."""


class Load:
    """Runs during a `with` block. Mend all faults before the block ends, and then read the books.

    Half of the threads leave retries to the client. The others have it raise every failure, which
    they examine, and repeat the operation under its op_id.
    """

    def __init__(self, cluster, image, threads=6, pause=0.02):
        self.cluster, self.image, self.pause = cluster, image, pause
        self.job = f"load-{secrets.token_hex(4)}"
        self.done = [0] * threads  # Operations that were acknowledged, by thread.
        self.failures = []  # Every error that was the platform's.
        self.given_up = []  # Those among them that ended an operation, each with its node.
        self.lost = []  # Acknowledged operations that left no trace.
        self.doubled = []  # Operations that ran twice.
        self.leaked = []  # Sandboxes that outlived their rollouts.
        self.misnamed = []  # Any other failure.
        self._made = {}  # The id that each create was answered with.
        self._ending = threading.Event()
        self._threads = [
            threading.Thread(target=self._work, args=[number], daemon=True)
            for number in range(threads)
        ]

    def __enter__(self):
        self._guests_before = self.cluster.guests()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failed, *_):
        self._ending.set()
        deadline = time.monotonic() + scaled(2 * _PATIENCE)
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        if not failed:
            assert not any(thread.is_alive() for thread in self._threads), "an operation hangs"
            self._audit()

    @property
    def problems(self):
        books = ("lost", "doubled", "leaked", "misnamed")
        return {name: entries for name in books if (entries := getattr(self, name))}

    def advance(self, operations=2 * _STEPS):
        """Waits until each thread has done that many more, which by default includes a create."""
        goals = [count + operations for count in self.done]

        def reached():
            assert not self.misnamed, self.misnamed
            return all(count >= goal for count, goal in zip(self.done, goals, strict=True))

        eventually(reached, 60, "the load to advance")

    def _work(self, number):
        urls = collections.deque(gateway.url for gateway in self.cluster.gateways)
        urls.rotate(number // 2)
        retry_for = scaled(_PATIENCE) if number % 2 else 0
        for life in itertools.count():
            if self._ending.is_set():
                return
            # A new client and a new order each time, so that every gateway always has work.
            urls.rotate()
            with dsec.Client(list(urls), self.cluster.api_key, retry_for=retry_for) as client:
                try:
                    self._live(client, number, f"{self.job}-{number}-{life}")
                except _GaveUpError:
                    continue
                except Exception:
                    self.misnamed.append(traceback.format_exc())
                    return

    def _insist(self, thread, node, operation, *arguments, **options):
        deadline = time.monotonic() + scaled(_PATIENCE)
        while True:
            try:
                value = operation(*arguments, **options)
            except dsec.PlatformError as error:
                if error.fault != "platform" or error.code in ("internal", "bad_response"):
                    raise
                self.failures.append(error)
                if not error.retryable or time.monotonic() > deadline:
                    self.given_up.append((node, error))
                    raise _GaveUpError from error
                time.sleep(0.1)
            else:
                self.done[thread] += 1
                time.sleep(self.pause)
                return value

    def _live(self, client, thread, name):
        options = {"job": self.job, "labels": {"name": name}, "op_id": name, "memory_mb": 64}
        box = self._insist(thread, None, client.create, self.image, **options)
        self._made[name] = box.id

        def do(operation, *arguments, **options):
            return self._insist(thread, box.node, operation, *arguments, **options)

        try:
            self._use(do, box, name)
        finally:
            do(box.stop)

    def _use(self, do, box, name):
        shell = do(box.shell, op_id="shell")
        chance, words = random.Random(name), []
        for step in range(_STEPS):
            word = f"{name}-{step}"
            # The sleep gives a fault time to strike between the effect and its answer.
            command = f"echo {word} >>{_LOG}; sleep {chance.choice([0, 0, 0.05])}; cat {_LOG}"
            way = chance.choice(["exec", "shell", "stream"])
            if way == "stream":
                process = do(box.spawn, command, op_id=word)
                seen = do(lambda p=process: "".join(piece.text for piece in p.stream()))
            else:
                seen = do(box.exec if way == "exec" else shell.run, command, op_id=word).stdout
            words.append(word)
            if not self._agrees(seen, words):
                return
        self._agrees(do(box.read, _LOG).decode(), words)

    def _agrees(self, seen, words):
        counts = collections.Counter(seen.split())
        self.lost += [word for word in words if not counts[word]]
        self.doubled += [word for word in words if counts[word] > 1]
        return all(counts[word] == 1 for word in words)

    def _audit(self):
        self.cluster.settle()
        with self.cluster.client(retry_for=scaled(_PATIENCE)) as client:
            listed = client.list(job=self.job, include_ended=True)
            infos = [box.info() for box in listed]
        self.leaked += [info.id for info in infos if info.ended_at is None]
        # A create whose first sandbox was lost with its node may make another.
        names = collections.Counter(info.labels["name"] for info in infos if info.state != "lost")
        self.doubled += [name for name, count in names.items() if count > 1]
        self.lost += sorted(set(self._made.values()) - {info.id for info in infos})

        def extra():
            return self.cluster.guests() - self._guests_before - len(self.leaked)

        with contextlib.suppress(AssertionError):
            eventually(lambda: extra() <= 0, 20)
        self.leaked += ["one that no listing shows"] * extra()
