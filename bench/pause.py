"""What a pause gives back, and what it costs to pause and to resume."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import dsec

from . import machine, report
from .latency import run_true
from .nodes import warm_node
from .programs import Holder
from .timing import timed

OBJECTS_MIB = 256
SAMPLES = 30
TOUCHES = 3
JOB_SIZE = 1000
TICKING = ["python3", "-uc", "import time\nprint('ready')\nwhile True: time.sleep(1)"]
# Reclaim is over when swap has not grown for this long.
QUIET = 3


def memory_left(box: dsec.Sandbox) -> None:
    before, zram, whole = box.stats().memory, machine.zram_memory(), machine.Memory.now()
    took = timed(box.pause)
    resident, compressed = box.stats().memory, machine.zram_memory() - zram
    freed = whole.other - machine.Memory.now().other
    left = resident + compressed
    target = f"<= 0.3 of peer (is {left / before:.3f})"
    report.goal("memory", report.mib(left), report.mib(before), target, met=left <= 0.3 * before)
    report.fact("  resident", report.mib(resident))
    report.fact("  compressed", report.mib(compressed))
    report.fact("machine's memory, freed", report.mib(freed))
    report.fact("time to pause", report.ms(took))


def after_pauses(
    box: dsec.Sandbox, work: Callable[[], None], count: int
) -> tuple[list[float], list[float]]:
    """The times of `work` when it has to resume the sandbox, and when it is then repeated."""
    paused, running = [], []
    for _ in range(count):
        box.pause()
        time.sleep(0.1)
        paused.append(timed(work))
        time.sleep(0.1)
        running.append(timed(work))
    return paused, running


def one_sandbox(client: dsec.Client) -> None:
    report.heading(
        f"pause: a sandbox with {OBJECTS_MIB} MiB of Python objects", "running", "paused"
    )
    with client.create("base") as box:
        holder, shell = Holder(box, "objects", OBJECTS_MIB), box.shell()

        def in_shell() -> None:
            if (result := shell.run("/bin/true")).exit_code != 0 or result.shell_exited:
                raise RuntimeError(f"the shell did not survive: {result}")

        in_shell()
        memory_left(box)
        for name, work in (("exec", lambda: run_true(box)), ("in a shell", in_shell)):
            paused, running = after_pauses(box, work, SAMPLES)
            first, later = statistics.median(paused), statistics.median(running)
            figures = report.ms(first), report.ms(later)
            report.goal(f"first command, {name}", *figures, "<= 20 ms", met=first <= 0.02)
            report.fact(f"  slowest of {SAMPLES}", report.ms(max(paused)), report.ms(max(running)))
        touches = after_pauses(box, holder.touch, TOUCHES)
        report.fact("reading every object", *(report.ms(statistics.median(t)) for t in touches))


def reclaim_time(job: dsec.Job) -> float:
    started = grew = time.perf_counter()
    most = 0
    while time.perf_counter() - grew < QUIET:
        if (swap := job.stats().swap) > most:
            most, grew = swap, time.perf_counter()
        time.sleep(0.5)
    return grew - started


def whole_job(client: dsec.Client) -> None:
    def start(_: int) -> dsec.Sandbox:
        box = client.create("base", job=job.name)
        next(box.spawn(TICKING).stream())
        return box

    report.heading(f"pause: a job of {JOB_SIZE}, with Python in each", "running", "paused")
    job = client.job("many")
    with ThreadPoolExecutor(4) as pool:
        boxes = list(pool.map(start, range(JOB_SIZE)))
    before, zram = job.stats().memory, machine.zram_memory()

    took = timed(job.pause)
    if (paused := job.info().paused) != JOB_SIZE:
        raise RuntimeError(f"only {paused} sandboxes were paused")
    report.goal("freeze", report.seconds(took), "", "<= 2 s", met=took <= 2)
    report.fact("reclaim, in the background", report.seconds(reclaim_time(job)))
    left = job.stats().memory + machine.zram_memory() - zram
    report.fact("memory, each", report.mib(left / JOB_SIZE), report.mib(before / JOB_SIZE))
    report.fact("resume", report.seconds(timed(job.resume)))
    if not all(box.processes()[0].running for box in boxes):
        raise RuntimeError("a process did not survive the pause")


def reclaim() -> None:
    # Without gradual reclaim, which would shrink the figures that a pause is compared with.
    with warm_node('[memory]\nswap = "zram"\ncold_after = 0') as client:
        one_sandbox(client)
        whole_job(client)
