"""Starts servers with settings of their own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import dsec

from .server import Server

_BUILD = Path(__file__).resolve().parent.parent / "build"
_DSEC = _BUILD / "bin/dsec"
BASE_TAR = _BUILD / "base.tar"


def forget(*files: Path) -> None:
    """Drops these files, and no others, from the page cache."""
    for path in files:
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _url_of(process: "subprocess.Popen[bytes]", data_dir: Path, log: Path) -> str:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            if url := (data_dir / "url").read_text().strip():
                return url
        time.sleep(0.05)
    raise RuntimeError(f"the server did not start:\n{log.read_text()[-2000:]}")


@contextlib.contextmanager
def _serving(
    settings_text: str, *flags: str | Path, retry_for: float | None = None
) -> Iterator[tuple[dsec.Client, Server]]:
    folder = Path(tempfile.mkdtemp(prefix="dsec.", dir=os.environ.get("TMPDIR", "/var/tmp")))
    data_dir, log, settings = folder / "data", folder / "log", folder / "settings.toml"
    settings.write_text(settings_text)
    command: list[str | Path] = [_DSEC, "serve", "--listen", "127.0.0.1:0", *flags]
    command += ["--data-dir", data_dir, "--config", settings]
    with log.open("wb") as out:
        # Its own session keeps Ctrl-C from ending the server under its clients.
        process = subprocess.Popen(command, stdout=out, stderr=out, start_new_session=True)
    try:
        url = _url_of(process, data_dir, log)
        key = (data_dir / "admin.key").read_text().strip()
        with dsec.Client(url, key, retry_for=retry_for) as client:
            yield client, Server(process.pid, data_dir)
    finally:
        process.terminate()
        process.wait()
        # If this fails the folder stays: it is the only record of what is left to clean up.
        if data_dir.exists():
            reset: list[str | Path] = [_DSEC, "reset", "--data-dir", data_dir]
            subprocess.run(reset, stdout=subprocess.DEVNULL, check=True, start_new_session=True)
        shutil.rmtree(folder)


@contextlib.contextmanager
def cold_node(
    store: Path, mb_per_second: int, more: str = ""
) -> Iterator[tuple[dsec.Client, Server]]:
    """An idle server with a new data directory. None of the store is in the page cache.

    `more` is added to its settings.
    """
    settings = f"[store]\nread_mb_per_second = {mb_per_second}\n{more}"
    with _serving(settings, "--store", store) as (client, server):
        forget(*files_in(store))
        server.settle(0.5)
        yield client, server


@contextlib.contextmanager
def warm_node(settings: str = "") -> Iterator[dsec.Client]:
    """An idle server that has run Python from the image "base". The client hides no refusal."""
    with _serving(settings, retry_for=0) as (client, server):
        client.images.import_(BASE_TAR, "base")
        # In a job of its own, so that a benchmark's job is one that the node has never seen.
        with client.create("base", job="warm-up") as box:
            box.exec(["python3", "-c", "import hashlib, json, random"])
        server.settle(0.5)
        yield client


@contextlib.contextmanager
def machine_node(settings: str) -> Iterator[tuple[dsec.Client, Server]]:
    """A server with the image "base" and the tests' guest kernels. `settings` ends within [vm]."""
    cache = Path(os.environ["DSEC_DEV_CACHE"], "machines")
    with _serving(f'{settings}\ncache_dir = "{cache}"', retry_for=0) as (client, server):
        client.images.import_(BASE_TAR, "base")
        yield client, server
