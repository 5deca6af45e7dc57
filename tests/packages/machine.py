"""A clean Debian 12 under its own systemd, which has no checkout, no compiler and no route out."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, eventually, scaled

HOME = "/home/newcomer"
# As a login would. PID 1 is in init.scope only in the hierarchies where systemd has made that.
_JOIN = """
    while read -r group; do
        group=$group/inside
        [ ! -d "$group/init.scope" ] || group=$group/init.scope
        echo $$ >"$group/cgroup.procs"
    done <"$0"
    exec "$@"
"""


class Machine(contextlib.ExitStack):
    """`made` is the folder that scripts/clean_machine.sh prints."""

    def __init__(self, made):
        super().__init__()
        self.made = made

    def __enter__(self):
        try:
            self._boot()
            self._serve_mirror()
        except BaseException:
            self.close()
            raise
        return self

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")

    def command(self, script):
        """The command line that runs a script there, as an ordinary user who may use sudo."""
        join = ["sh", "-c", _JOIN, self.folder / "cgroups"]
        enter = ["nsenter", "--all", f"--target={self.pid}", "env", "-i", f"--chdir={HOME}"]
        user = ["/usr/bin/setpriv", "--reuid=newcomer", "--regid=newcomer", "--init-groups"]
        return [*join, *enter, *user, "--reset-env", "bash", "-euo", "pipefail", "-c", script]

    def run(self, script, stdin=""):
        return subprocess.run(
            self.command(script),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=scaled(500),
            check=False,
        )

    def ok(self, script, stdin=""):
        done = self.run(script, stdin)
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout.strip()

    def _boot(self):
        # Not /tmp, which is often memory.
        self.folder = Path(tempfile.mkdtemp(prefix="dsec-machine-", dir="/var/tmp"))
        self.callback(shutil.rmtree, self.folder)
        (self.folder / "root.tar").symlink_to(self.made / "root.tar")
        self.callback(self._remove_cgroups)

        command = ["bash", ROOT / "tests/packages/boot.sh", self.folder]
        if Path("/run/systemd/system").exists():
            command[:0] = ["systemd-run", "--quiet", "--scope", "--property=Delegate=yes"]
        console = self.folder / "console"
        with console.open("ab") as log:
            unshare = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        # That ends PID 1, and with it every process and mount of the machine.
        self.callback(_end, unshare)

        def booted():
            assert unshare.poll() is None, f"the machine did not boot:\n{console.read_text()}"
            children = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text().split()
            with contextlib.suppress(OSError, IndexError):
                if Path(f"/proc/{children[0]}/comm").read_text() != "systemd\n":
                    return None
                return (
                    Path(f"/proc/{children[0]}/root/run/systemd/private").exists() and children[0]
                )

        self.pid = eventually(booted, 60, "systemd to start")
        assert self.ok("sudo systemctl is-system-running --wait || sudo systemctl --failed") == (
            "running"
        )

    def _serve_mirror(self):
        serve = [sys.executable, "-u", "-m", "http.server", "--bind=127.0.0.1", "8000"]
        server = subprocess.Popen(
            ["nsenter", "--net", f"--target={self.pid}", *serve],
            cwd=self.made / "mirror",
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.enter_context(server)
        self.callback(server.kill)
        assert server.stdout.readline().startswith(b"Serving")

    def _remove_cgroups(self):
        def removed(top):
            for group, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):  # Its processes are still ending.
                    os.rmdir(group)
            return not os.path.exists(top)

        listing = self.folder / "cgroups"
        for top in listing.read_text().splitlines() if listing.exists() else []:
            eventually(lambda top=top: removed(top), 120, f"{top} to empty")


def _end(process):
    process.kill()
    process.wait()
