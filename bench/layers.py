"""What loading an image on demand saves, and what it costs."""

import functools
import os
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dsec

from . import nodes, opens, report
from .latency import SAMPLES, WARM_UP
from .timing import timed

RATE = 100  # MB/s, of the store and of the peer's download.
COLD_ROUNDS = 3
CACHED_ROUNDS = 15
CROWD = 100
GUNZIPS = ("pigz", "igzip")
FIRST = ["/bin/bash", "-c", "ls / >/dev/null"]
TESTS = ["/usr/bin/python3", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "/work"]
IMPORTS = ["/usr/bin/python3", "-c", "import asyncio, json, sqlite3, ssl"]
TOOLS = [f"tool{number}" for number in range(7)]


@dataclass(frozen=True)
class Setting:
    archive: Path  # The image as a tar.gz.
    store: Path
    unpacked: Path  # The peer's copy.
    stored_size: int  # Of the image alone.


def run(box: dsec.Sandbox, command: list[str]) -> None:
    result = box.exec(command)
    if result.exit_code != 0:
        raise RuntimeError(f"{command} failed: {result}")


def create_and_run(client: dsec.Client, command: list[str], *layers: str) -> float:
    """Returns the time until the result, without that of stopping the sandbox."""
    started = time.perf_counter()
    with client.create("image", layers=list(layers)) as box:
        run(box, command)
        return time.perf_counter() - started


def run_unpacked(root: Path, command: list[str]) -> None:
    # One CPU, as a sandbox has.
    cpu = str(min(os.sched_getaffinity(0)))
    whole = ["taskset", "-c", cpu, "chroot", str(root), *command]
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
    done = subprocess.run(whole, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed in a folder: {done.stdout + done.stderr!r}")


def unpack_and_run(setting: Setting, gunzip: str) -> float:
    shutil.rmtree(setting.unpacked, ignore_errors=True)
    setting.unpacked.mkdir()
    nodes.forget(setting.archive)
    started = time.perf_counter()
    command = ["tar", "--numeric-owner", "-I", gunzip, "-xf", "-", "-C", str(setting.unpacked)]
    with (
        setting.archive.open("rb") as file,
        subprocess.Popen(command, stdin=subprocess.PIPE) as tar,
    ):
        while tar.stdin and (piece := file.read(1 << 20)):
            time.sleep(max(0, started + file.tell() / (RATE * 1e6) - time.perf_counter()))
            tar.stdin.write(piece)
    if tar.returncode != 0:
        raise RuntimeError(f"tar ended with {tar.returncode}")
    run_unpacked(setting.unpacked, FIRST)
    seconds = time.perf_counter() - started
    # Its writes must not slow the next turn.
    subprocess.run(["sync", "--file-system", setting.unpacked], check=True)
    return seconds


def first_command(setting: Setting) -> None:
    ours = []
    theirs: dict[str, list[float]] = {gunzip: [] for gunzip in GUNZIPS}
    for _ in range(COLD_ROUNDS):
        with nodes.cold_node(setting.store, RATE) as (client, _):
            ours.append(create_and_run(client, FIRST))
        for gunzip, samples in theirs.items():
            samples.append(unpack_and_run(setting, gunzip))
    medians = {gunzip: statistics.median(samples) for gunzip, samples in theirs.items()}
    report.heading("layers: the first command on a cold node", "tar.gz")
    report.share_goal(
        f"median of {COLD_ROUNDS}", statistics.median(ours), min(medians.values()), 1 / 20
    )
    for gunzip, seconds in medians.items():
        report.fact(f"unpacked by {gunzip}", "", report.ms(seconds))


def python_tests(setting: Setting) -> None:
    shutil.copytree(setting.store.parent / "work", setting.unpacked / "work")
    peer = functools.partial(run_unpacked, setting.unpacked, TESTS)
    with nodes.cold_node(setting.store, RATE) as (client, server):
        seconds = create_and_run(client, TESTS, "work")
        server.settle(0.5)  # What it reads ahead counts too.
        stats = client.images.stats()
        report.heading("layers: a Python test run on a cold node", "whole image")
        for name, part, whole in (
            ("fetched, as stored", stats.bytes_fetched, setting.stored_size),
            ("fetched, unpacked", stats.bytes_loaded, client.images.inspect("image").size),
        ):
            target = f"<= 15% (is {part / whole:.1%})"
            met = 0 < part <= 0.15 * whole
            report.goal(name, report.mib(part), report.mib(whole), target, met=met)
        report.fact("create and run", report.ms(seconds))

        peer()
        ours, theirs = [], []
        for _ in range(CACHED_ROUNDS):
            ours.append(create_and_run(client, TESTS, "work"))
            server.settle(0.1)
            theirs.append(timed(peer))
        report.heading("layers: the same once cached, in a new sandbox", "folder")
        medians = statistics.median(ours), statistics.median(theirs)
        report.share_goal(f"median of {CACHED_ROUNDS}", *medians, 1.15)


def deep_stack(setting: Setting) -> None:
    deep: list[float] = []
    flat: list[float] = []
    with nodes.cold_node(setting.store, RATE) as (client, server):
        create_and_run(client, ["/bin/sh", "-ec", "; ".join(TOOLS)], *TOOLS)
        for _ in range(WARM_UP + SAMPLES):
            for layers, samples in ((TOOLS, deep), ([], flat)):
                server.settle(0.02)
                started = time.perf_counter()
                with client.create("image", layers=layers):
                    samples.append(time.perf_counter() - started)
    report.heading(f"layers: create with {1 + len(TOOLS)} layers", "one layer")
    medians = statistics.median(deep[WARM_UP:]), statistics.median(flat[WARM_UP:])
    report.share_goal(f"median of {SAMPLES}", *medians, 1.25)


def crowd(setting: Setting) -> None:
    with nodes.cold_node(setting.store, RATE) as (client, server):
        with opens.counted(setting.store / "chunks") as counts, ThreadPoolExecutor(CROWD) as pool:
            started = time.perf_counter()
            list(pool.map(lambda _: create_and_run(client, IMPORTS), range(CROWD)))
            seconds = time.perf_counter() - started
            server.settle(0.5)
        stats = client.images.stats()
    report.heading(f"layers: {CROWD} sandboxes at once on one cold image", "")
    report.fact("distinct chunks opened", str(len(counts)))
    # The node also counts the layer's index.
    for name, fetches in (("inotify", counts.total()), ("the node", stats.chunks_fetched - 1)):
        met = fetches == len(counts) > 0
        report.goal(f"fetches, counted by {name}", str(fetches), "", "each chunk once", met=met)
    report.fact("until all had run Python", report.ms(seconds))


def publish(archive: Path, folder: Path) -> Setting:
    store = folder / "store"
    with nodes.cold_node(store, 0) as (client, _):
        started = time.perf_counter()
        size = client.images.import_(archive, "image").size
        seconds = time.perf_counter() - started
        stored_size = sum(file.stat().st_size for file in nodes.files_in(store))
        (folder / "work").mkdir()
        shutil.copy(Path(__file__).with_name("task.py"), folder / "work/test_task.py")
        client.images.import_(folder / "work", "work", at="/work")
        for name in TOOLS:
            (folder / name).mkdir()
            (folder / name / name).write_text(f"#!/bin/sh\necho {name}\n")
            (folder / name / name).chmod(0o755)
            at = f"/opt/{name}"
            client.images.import_(folder / name, name, at=at, env={"PATH": f"{at}:$PATH"})
    report.heading(f"layers: the image, in a store held to {RATE} MB/s", "tar.gz")
    report.goal("unpacked", report.mib(size), "", ">= 1 GB", met=size >= 1e9)
    report.fact("as stored", report.mib(stored_size), report.mib(archive.stat().st_size))
    report.fact("import", f"{seconds:.1f} s")
    return Setting(archive, store, folder / "unpacked", stored_size)


def on_demand(archive: Path) -> None:
    with nodes.scratch() as folder:
        setting = publish(archive, folder)
        for benchmark in (first_command, python_tests, deep_stack, crowd):
            benchmark(setting)
