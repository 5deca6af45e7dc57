"""How soon a microVM starts, and how much of the host's memory it takes and gives back."""

import contextlib
import io
import os
import secrets
import shutil
import statistics
import tarfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dsec

from . import machine, report
from .latency import run_true
from .nodes import BASE_TAR, machine_node, scratch
from .server import Server

STARTS = 9
BETWEEN_STARTS = 1  # In which a server starts its spare machine.
NEW_IMAGES = 3
COLD_BOOTS = 3
IDLE = 100
IDLE_COLD = 2  # Each takes a boot.
READERS = 20
READ = "find /usr/bin /usr/lib -type f -size +128k -exec cat {} + | wc -c"
FREED_MIB = 200
FREE_WINDOW = 10
REST = 5
COLD = "[vm]\nsnapshots = false"
MIB = 2**20


@dataclass(frozen=True)
class Node:
    client: dsec.Client
    server: Server
    accelerator: str

    def start(self, image: str = "base") -> dsec.Sandbox:
        box = self.client.create(image, backend="microvm")
        run_true(box)
        return box

    def time_start(self, image: str = "base") -> float:
        time.sleep(BETWEEN_STARTS)
        self.server.settle(0.3)
        started = time.perf_counter()
        with self.start(image):
            return time.perf_counter() - started

    def private_memory(self) -> int:
        return machine.private_memory(self.server.processes())


@contextlib.contextmanager
def node(settings: str = "[vm]", *, spare: bool = False) -> Iterator[Node]:
    """A server that has made every snapshot that it will make for the base image."""
    with machine_node(settings if spare else f"[node]\nspare_cells = 0\n{settings}") as (
        client,
        server,
    ):
        for _ in range(1 if settings == COLD else 3):
            with client.create("base", backend="microvm") as box:
                run_true(box)
                accelerator = box.info().accelerator
        server.settle(1)
        yield Node(client, server, accelerator)


def import_new_image(client: dsec.Client) -> str:
    """The base image with one more file, and so a layer that no machine has had."""
    name = secrets.token_hex(8)
    with scratch() as folder:
        path = shutil.copyfile(BASE_TAR, Path(folder, "image.tar"))
        with tarfile.open(path, "a") as tar:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
        client.images.import_(path, name)
    return name


def start() -> None:
    with node(COLD) as cold:
        boot = statistics.median(cold.time_start() for _ in range(COLD_BOOTS))
    with node() as plain:
        restored = statistics.median(plain.time_start() for _ in range(STARTS))
    with node(spare=True) as warm:
        known = statistics.median(warm.time_start() for _ in range(STARTS))
        new = statistics.median(
            warm.time_start(import_new_image(warm.client)) for _ in range(NEW_IMAGES)
        )
    report.heading(f"vm-start: create to first command, by {warm.accelerator}", "cold boot")
    for name, ours, times in (("an image in use", known, 15), ("an image never used", new, 8)):
        target = f">= {times} times faster (is {boot / ours:.1f})"
        report.goal(name, report.ms(ours), report.ms(boot), target, met=boot >= times * ours)
    report.fact("an image in use, with no spare", report.ms(restored), report.ms(boot))


@dataclass(frozen=True)
class IdleCost:
    """Of each machine."""

    private: float
    machine_growth: float
    cpu: float  # In cores.


def idle_cost(on: Node, count: int) -> IdleCost:
    private, memory = on.private_memory(), machine.Memory.now()
    boxes = [on.start() for _ in range(count)]
    time.sleep(REST)
    pids = on.server.processes()
    cpu = machine.cpu_time(pids)
    time.sleep(REST)
    cpu = machine.cpu_time(pids) - cpu
    growth = machine.Memory.now().growth_since(memory)
    cost = IdleCost((on.private_memory() - private) / count, growth / count, cpu / REST / count)
    # Dead machines would be cheap.
    for box in boxes:
        run_true(box)
    return cost


def idle() -> None:
    with node(COLD) as cold:
        theirs = idle_cost(cold, IDLE_COLD)
    with node() as warm:
        ours = idle_cost(warm, IDLE)
    report.heading(f"vm-idle: {IDLE} idle microVMs, by {warm.accelerator}", "cold boot")
    private = report.mib(ours.private), report.mib(theirs.private)
    report.goal("private memory, each", *private, "<= 48 MiB", met=ours.private <= 48 * MIB)
    report.fact("machine's memory, each", *(report.mib(c.machine_growth) for c in (ours, theirs)))
    report.fact("CPU, each", f"{ours.cpu:.2%}", f"{theirs.cpu:.2%}")


def reading_cost(on: Node) -> tuple[int, int]:
    """The growth of the machine's memory, and the bytes that each reader read."""
    memory = machine.Memory.now()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sizes = set(pool.map(lambda _: int(on.start().exec(READ).stdout), range(READERS)))
    if len(sizes) != 1 or 0 in sizes:
        raise RuntimeError(f"the readers did not all read the same files: {sizes}")
    time.sleep(REST)
    return machine.Memory.now().growth_since(memory), sizes.pop()


def share() -> None:
    # Or the first readers would have dropped their copies before the last had started.
    settings = "[memory]\ncold_after = 0\n[vm]\n"
    with node(settings + "dax_mb = 0") as block:
        theirs, _ = reading_cost(block)
    with node(settings) as dax:
        ours, size = reading_cost(dax)
    title = f"vm-share: {READERS} microVMs read the same {size // MIB} MiB, by {dax.accelerator}"
    report.heading(title, "block")
    saved = 1 - ours / theirs
    memory = report.mib(ours), report.mib(theirs)
    report.goal("machine's memory", *memory, f">= 40% less (is {saved:.1%})", met=saved >= 0.4)


def freeing(on: Node) -> tuple[float, str]:
    """The share that is back at the window's end, and when four fifths were."""
    box = on.start()
    holder = box.spawn(f"dd if=/dev/zero bs={FREED_MIB}M count=1 | {{ head -c1; sleep 999; }}")
    next(holder.stream())
    time.sleep(REST)  # What it freed before goes back first.
    held, started = on.private_memory(), time.perf_counter()
    holder.kill()
    back, reached = 0.0, "never"
    while (elapsed := time.perf_counter() - started) < FREE_WINDOW:
        back = (held - on.private_memory()) / (FREED_MIB * MIB)
        if back >= 0.8 and reached == "never":
            reached = report.seconds(elapsed)
        time.sleep(0.2)
    run_true(box)
    return back, reached


def free() -> None:
    with node(COLD) as cold:
        theirs, their_time = freeing(cold)
    with node() as warm:
        ours, our_time = freeing(warm)
    report.heading(f"vm-free: a guest frees {FREED_MIB} MiB, by {warm.accelerator}", "cold boot")
    shares = f"{ours:.1%}", f"{theirs:.1%}"
    report.goal(f"back after {FREE_WINDOW} s", *shares, ">= 80%", met=ours >= 0.8)
    report.fact("80% was back after", our_time, their_time)
