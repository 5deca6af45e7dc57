"""Adds a sample of what the present build stores of virtual machines.

cd tests && sudo ../build/venv/bin/python -m formats.make_machines

machine, disk.xz    a microVM's record, and its disk
store/              a store with a bootable disk in each of its two forms
"""

import lzma
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from boot_sector import echo_disk
from harness import ROOT, Server, busybox_tar, output

from .make import finish

FOLDER = Path(__file__).with_name("machines")
SHAPE = {"backend": "microvm", "memory_mb": 128}
CHANGES = "echo kept >/file; ln -s file /link; rm /bin/wc; sync"


def folder_of_machine(server):
    """The pool is mounted only for the server."""
    [record] = Path(f"/proc/{server.pid}/root{server.data_dir}/pool").glob("*/machine")
    return record.parent


def main():
    with tempfile.TemporaryDirectory() as temporary, Server() as server, server.client() as client:
        scratch = Path(temporary)
        (out := scratch / "sample").mkdir()
        raw, qcow2 = echo_disk(scratch / "raw"), scratch / "qcow2"
        subprocess.run(["qemu-img", "convert", "-O", "qcow2", raw, qcow2], check=True)
        for disk in (raw, qcow2):
            client.images.import_(disk, disk.name)
        others = shutil.ignore_patterns("members", "pins", "holds", "tmp")
        shutil.copytree(server.data_dir / "store", out / "store", ignore=others)

        client.images.import_(busybox_tar(scratch / "busybox.tar"), "busybox")
        with client.create("busybox", disk_mb=16, **SHAPE) as box:
            output(box, CHANGES)
            box.pause()
            folder = folder_of_machine(server)
            shutil.copyfile(folder / "machine", out / "machine")
            (out / "disk.xz").write_bytes(lzma.compress((folder / "disk").read_bytes()))
        finish(out, [ROOT, scratch, server.folder])
        FOLDER.mkdir(exist_ok=True)
        print(shutil.move(out, FOLDER / str(len(os.listdir(FOLDER)) + 1)))


if __name__ == "__main__":
    main()
