"""Starts servers with settings of their own."""

import contextlib
import os
import shutil
import signal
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


def scratch_folder() -> Path:
    """Not in /tmp, which is often memory."""
    return Path(tempfile.mkdtemp(prefix="dsec.", dir=os.environ.get("TMPDIR", "/var/tmp")))


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A scratch folder that lasts for the block."""
    folder = scratch_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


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


class Node:
    """A server in a folder of its own."""

    def __init__(self, settings_text: str, *flags: str | Path) -> None:
        self._folder = scratch_folder()
        self._data_dir = self._folder / "data"
        settings = self._folder / "settings.toml"
        settings.write_text(settings_text)
        self._command = [_DSEC, "serve", *flags, "--data-dir", self._data_dir, "--config", settings]
        self._launch("127.0.0.1:0")

    def _launch(self, address: str) -> None:
        with (self._folder / "log").open("ab") as out:
            # Its own session keeps Ctrl-C from ending the server under its clients.
            self._process = subprocess.Popen(
                [*self._command, "--listen", address],
                stdout=out,
                stderr=out,
                start_new_session=True,
            )

    def url(self) -> str:
        return _url_of(self._process, self._data_dir, self._folder / "log")

    def client(self, retry_for: float | None = None) -> dsec.Client:
        url = self.url()
        return dsec.Client(
            url, (self._data_dir / "admin.key").read_text().strip(), retry_for=retry_for
        )

    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace")

    def pool_use(self) -> int:
        """The bytes in use in the file system that holds the sandboxes' disks."""
        pool = os.statvfs(f"/proc/{self._process.pid}/root{self._data_dir}/pool")
        return (pool.f_blocks - pool.f_bfree) * pool.f_frsize

    def server(self) -> Server:
        return Server(self._process.pid, self._data_dir)

    def restart(self, how: signal.Signals) -> None:
        """Returns once the next server is ready, at the same address."""
        address = self.url().removeprefix("http://")
        self._process.send_signal(how)
        self._process.wait()
        (self._data_dir / "url").unlink(missing_ok=True)
        self._launch(address)
        self.url()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        # If this fails the folder stays: it is the only record of what is left to clean up.
        if self._data_dir.exists():
            reset: list[str | Path] = [_DSEC, "reset", "--data-dir", self._data_dir]
            subprocess.run(reset, stdout=subprocess.DEVNULL, check=True, start_new_session=True)
        shutil.rmtree(self._folder)


@contextlib.contextmanager
def serving(
    settings_text: str, *flags: str | Path, retry_for: float | None = None
) -> Iterator[tuple[dsec.Client, Server]]:
    with contextlib.closing(Node(settings_text, *flags)) as node, node.client(retry_for) as client:
        yield client, node.server()


@contextlib.contextmanager
def cold_node(
    store: Path, mb_per_second: int, more: str = ""
) -> Iterator[tuple[dsec.Client, Server]]:
    """An idle server with a new data directory. None of the store is in the page cache.

    `more` is added to its settings.
    """
    settings = f"[store]\nread_mb_per_second = {mb_per_second}\n{more}"
    with serving(settings, "--store", store) as (client, server):
        forget(*files_in(store))
        server.settle(0.5)
        yield client, server


@contextlib.contextmanager
def warm_node(settings: str = "") -> Iterator[dsec.Client]:
    """An idle server that has run Python from the image "base". The client hides no refusal."""
    with serving(settings, retry_for=0) as (client, server):
        client.images.import_(BASE_TAR, "base")
        # In a job of its own, so that a benchmark's job is one that the node has never seen.
        with client.create("base", job="warm-up") as box:
            box.exec(["python3", "-c", "import hashlib, json, random"])
        server.settle(0.5)
        yield client


def with_machines(settings: str) -> str:
    """Adds the tests' guest kernels and templates to `settings`, which ends within [vm]."""
    return f'{settings}\ncache_dir = "{Path(os.environ["DSEC_DEV_CACHE"], "machines")}"'


@contextlib.contextmanager
def machine_node(settings: str) -> Iterator[tuple[dsec.Client, Server]]:
    """A server with the image "base", and `with_machines`."""
    with serving(with_machines(settings), retry_for=0) as (client, server):
        client.images.import_(BASE_TAR, "base")
        yield client, server
