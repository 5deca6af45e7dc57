"""A reader's machine: namespaces in which examples can use the real paths, ports and names."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BINARY, ROOT, scaled
from harness.lan import Lan

ADDRESS = "203.0.113.1"
# They would reach the host's daemons or packages, which the namespaces do not hide.
REFUSED = ("systemctl", "apt", "apt-get", "dpkg", "docker", "kubectl", "pip")

# /etc and /usr/local forget their changes. The other folders keep what the host has in them, but
# for dsec's own, and what is added goes to the place's folder.
_MOUNTS = """
shopt -s nullglob
cd "$0"
mkdir changes
mount -t tmpfs none changes
for path in /etc /usr/local; do
  own=changes$path
  mkdir -p $own/{upper,work}
  mount -t overlay -o lowerdir=$path,upperdir=$own/upper,workdir=$own/work none $path
done
for path in /var/lib /srv /mnt /mnt/shared; do
  own=folders/${path//\\//-}
  mkdir -p $path $own/.host
  entries=($path/*)
  ((${#entries[@]} == 0)) || ln -s "${entries[@]/#$path/.host}" $own
  rm -f $own/dsec*
  mount --rbind $path $own/.host
  mount --rbind $own $path
done
[[ ! -d /run/nscd ]] || mount -t tmpfs none /run/nscd
rm -rf /etc/dsec /etc/hosts /etc/nsswitch.conf
cp hosts /etc/hosts
echo 'hosts: files' >/etc/nsswitch.conf
echo ready
exec cat
"""
_SUDO = """#!/bin/sh
[ "$1" != -E ] || { shift; exec "$@"; }
exec env -i PATH="$PATH" HOME="$HOME" "$@"
"""
_REFUSAL = """#!/bin/sh
echo "${0##*/} would act outside the test: exempt this command in tests/docs/pages" >&2
exit 1
"""


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


class Place:
    """`names` resolve to ADDRESS, which is its own. No route leads out, for this thread either."""

    def __init__(self, names=()):
        self._names = names
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with self._stack as stack:
            self.folder = Path(tempfile.mkdtemp(prefix="dsec-docs-"))
            stack.callback(self._remove)
            self._furnish()
            self.lan = stack.enter_context(Lan())
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = ["unshare", "--mount", "bash", "-ec", _MOUNTS, self.folder]
            self._holder = stack.enter_context(subprocess.Popen(command, **pipes))
            assert self._holder.stdout.readline() == b"ready\n", "the place's mounts failed"
            stack.callback(self._reset)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def inside(self, *command):
        mounts = f"--mount=/proc/{self._holder.pid}/ns/mnt"
        return ["nsenter", mounts, "env", "-C", self.work, *command]

    def second_machine(self):
        """The path of a new network namespace on the same bridge."""
        return f"/proc/{os.getpid()}/fd/{self.lan.add_host().namespace.fileno()}"

    def _furnish(self):
        self.work = self.folder / "work"
        for folder in (self.work / "build/bin", self.folder / "home"):
            folder.mkdir(parents=True)
        programs = {"sudo": _SUDO} | dict.fromkeys(REFUSED, _REFUSAL)
        write_files(self.folder / "bin", programs)
        for folder in (self.folder / "bin", self.work / "build/bin"):
            (folder / "dsec").symlink_to(BINARY)
        for name in ("build/base.tar", "build/venv", "deploy"):
            (self.work / name).symlink_to(ROOT / name)
        shutil.copytree(ROOT / "examples", self.work / "examples")
        hosts = "127.0.0.1 localhost\n" + "".join(f"{ADDRESS} {name}\n" for name in self._names)
        (self.folder / "hosts").write_text(hosts)
        path = [self.folder / "bin", Path(sys.executable).parent, ROOT / "build/tools"]
        self.env = {
            "PATH": ":".join(map(str, [*path, os.environ["PATH"], "/usr/sbin", "/sbin"])),
            "HOME": str(self.folder / "home"),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "CHECKOUT": str(ROOT),
        }

    def _reset(self):
        for lock in self.folder.glob("folders/*/dsec*/lock"):
            folder = f"{lock.parents[1].name.replace('-', '/')}/{lock.parent.name}"
            command = self.inside(BINARY, "reset", "--data-dir", folder)
            done = subprocess.run(command, capture_output=True, text=True, timeout=scaled(120))
            assert done.returncode == 0, f"dsec reset failed beneath {self.folder}: {done.stderr}"

    def _remove(self):
        # After a failed reset the folder stays: it is the only record of what is left to clean up.
        if not any(self.folder.glob("folders/*/dsec*/cgroups")):
            shutil.rmtree(self.folder)
