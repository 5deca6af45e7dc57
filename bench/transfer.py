"""Moving a large file into a sandbox and out of it, beside a plain copy over loopback."""

import filecmp
import multiprocessing
import os
import random
import resource
import shutil
import socket
import statistics
from functools import partial
from pathlib import Path

import dsec

from . import report
from .nodes import BASE_TAR, scratch_folder, serving
from .timing import timed

SIZE = 10**9
PIECE = 10**6
ROUNDS = 3
FLAT = 32 * 2**20


def _send(source: Path, address: tuple[str, int]) -> None:
    with socket.create_connection(address) as connection, source.open("rb") as file:
        connection.sendfile(file)


def plain_copy(source: Path, target: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = multiprocessing.get_context("fork").Process(
            target=_send, args=(source, listener.getsockname())
        )
        sender.start()
        buffer = memoryview(bytearray(PIECE))
        with listener.accept()[0] as connection, target.open("wb", buffering=0) as file:
            while size := connection.recv_into(buffer):
                file.write(buffer[:size])
        sender.join()


def write_random(path: Path, size: int) -> Path:
    chance = random.Random(0)
    with path.open("wb") as file:
        for _ in range(size // PIECE):
            file.write(chance.randbytes(PIECE))
    return path


def one_round(client: dsec.Client, source: Path, target: Path) -> list[float]:
    """Times an upload, a download and a plain copy. Each starts with nothing to write back."""
    times = []
    with client.create("base", memory_mb=4096) as box:
        for work in (
            partial(box.upload, source, "/big"),
            partial(box.download, "/big", target),
            partial(plain_copy, source, target),
        ):
            os.sync()
            # A virtual machine's memory is slow when first touched, so each gets some just freed.
            shutil.copyfile(source, target)
            target.unlink()
            times.append(timed(work))
            if target.exists() and not filecmp.cmp(source, target, shallow=False):
                raise RuntimeError("the file arrived changed")
            target.unlink(missing_ok=True)
    return times


def own_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def big_file() -> None:
    folder = scratch_folder()
    try:
        with serving("") as (client, server):
            client.images.import_(BASE_TAR, "base")
            one_round(client, write_random(folder / "small", SIZE // 10), folder / "copy")
            peaks = server.peak_memory(), own_peak()
            source = write_random(folder / "large", SIZE)
            rounds = [one_round(client, source, folder / "copy") for _ in range(ROUNDS)]
            growth = server.peak_memory() - peaks[0], own_peak() - peaks[1]
    finally:
        shutil.rmtree(folder)

    *ours, plain = (SIZE / 1e6 / statistics.median(times) for times in zip(*rounds, strict=True))
    report.heading("transfer: a file of 1 GB", "plain copy")
    for name, speed in zip(("upload", "download"), ours, strict=True):
        target = f">= 0.5 of peer (is {speed / plain:.2f})"
        report.goal(
            name, f"{speed:,.0f} MB/s", f"{plain:,.0f} MB/s", target, met=speed >= plain / 2
        )
    for name, grown in zip(("server", "client"), growth, strict=True):
        report.goal(
            f"{name}'s peak, over 100 MB's", report.mib(grown), "", "flat", met=grown <= FLAT
        )
