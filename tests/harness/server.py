"""Runs the real `dsec serve` on loopback, in a data directory of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import dsec

from .timing import eventually, scaled

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("DSEC_TEST_BINARY", ROOT / "build/bin/dsec"))
BASE_TAR = Path(os.environ.get("DSEC_TEST_BASE", ROOT / "build/base.tar"))
DEV_CACHE = Path(os.environ.get("DSEC_DEV_CACHE", Path.home() / ".cache/dsec-dev"))
MACHINE_CACHE = DEV_CACHE / "machines"


def _with_shared_machines(settings):
    """Servers share kernels and boot snapshots, which take long to make, unless given a folder."""
    if re.search(r"^\s*cache_dir\b", settings.partition("[vm]")[2], re.MULTILINE):
        return settings
    table = f'[vm]\ncache_dir = "{MACHINE_CACHE}"'
    return settings.replace("[vm]", table) if "[vm]" in settings else f"{settings}\n{table}\n"


class ExternalServer:
    """A server that somebody else runs. Only its API can be used."""

    def __init__(self, url, api_key):
        self.url = url
        self.api_key = api_key

    def client(self, **options):
        return dsec.Client(self.url, self.api_key, **{"retry_for": scaled(20), **options})

    def async_client(self, **options):
        return dsec.AsyncClient(self.url, self.api_key, **{"retry_for": scaled(20), **options})

    @property
    def env(self):
        """The environment for a program that is to use this server."""
        return {**os.environ, "DSEC_URL": self.url, "DSEC_API_KEY": self.api_key}


class Server(ExternalServer):
    """`settings` is the text of a TOML file. Use it in a `with` block, or call `close`.

    `wrapper` is a command that ends by becoming the one after it.
    """

    def __init__(self, settings="", wrapper=()):
        super().__init__(url=None, api_key=None)
        self.folder = Path(tempfile.mkdtemp(prefix="dsec-test-"))
        self.data_dir = self.folder / "data"
        self.log_file = self.folder / "server.log"
        self.settings_file = self.folder / "settings.toml"
        self.configure(settings)
        self.wrapper = wrapper
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    def configure(self, settings):
        """For its next start."""
        self.settings_file.write_text(_with_shared_machines(settings))

    def log(self):
        return self.log_file.read_text(errors="replace")

    def start(self):
        """Takes a free port the first time, and the same one from then on."""
        assert self.process is None, "the server is already running"
        listen = self.url.removeprefix("http://") if self.url else "127.0.0.1:0"
        url_file = self.data_dir / "url"
        url_file.unlink(missing_ok=True)
        flags = ["--data-dir", self.data_dir, "--listen", listen, "--config", self.settings_file]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, BINARY, "serve", *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def listening():
            assert self.process.poll() is None, f"the server ended:\n{self.log()[-4000:]}"
            return url_file.exists() and url_file.read_text().strip()

        self.url = eventually(listening, 30, "the server to listen")
        self.api_key = (self.data_dir / "admin.key").read_text().strip()
        return self

    def stop(self, how=signal.SIGTERM):
        """Ends the server alone, and returns its exit status. Its sandboxes live on."""
        process, self.process = self.process, None
        process.send_signal(how)
        try:
            return process.wait(scaled(20))
        finally:
            process.kill()
            process.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        return self.start()

    def reset(self):
        """Ends the sandboxes of a server that is down."""
        done = subprocess.run(
            [BINARY, "reset", "--data-dir", self.data_dir],
            capture_output=True,
            text=True,
            timeout=scaled(120),
            check=False,
        )
        assert done.returncode == 0, f"dsec reset failed on {self.data_dir}: {done.stderr}"

    def close(self):
        try:
            if self.process:
                status = self.stop()
                assert status == 0, f"the server ended with {status}:\n{self.log()[-2000:]}"
        finally:
            # If this fails the folder stays: it is the only record of what is left to clean up.
            if self.data_dir.exists():
                self.reset()
            shutil.rmtree(self.folder)

    def cgroups(self):
        """The folders beneath which all this server's sandboxes live."""
        return [Path(line) for line in (self.data_dir / "cgroups").read_text().splitlines()[1:]]

    def sandbox_pids(self):
        """The host's ids of every process in those folders."""
        pids = set()
        for top in self.cgroups():
            for folder, _, _ in os.walk(top):
                try:
                    pids.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
                except OSError:  # It was removed meanwhile.
                    continue
        return pids

    def cgroup_count(self):
        return sum(1 for top in self.cgroups() for _ in os.walk(top))

    def guest_pids(self):
        """The host's ids of the sandboxes' guests and monitors. A spare cell has neither."""
        found = []
        for pid in self.sandbox_pids():
            with contextlib.suppress(OSError):
                ids = Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].splitlines()[0]
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                if ids.split()[-1] == "1" and command.startswith((b"dsec-guest", b"dsec-monitor")):
                    found.append(pid)
        return found

    def qemu_pids(self):
        found = []
        for pid in self.sandbox_pids():
            with contextlib.suppress(OSError):
                if b"\0-machine\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found

    def kill_guests(self):
        """Ends this server's sandboxes behind its back, as a failing host would."""
        for pid in self.guest_pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory_mb(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) / 1024
