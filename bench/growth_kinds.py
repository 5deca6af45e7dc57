"""The kinds of work that `growth` measures. Each sets the scene, and returns the work itself."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dsec

from .nodes import Node

Work = Callable[[], object]


@dataclass(frozen=True)
class Scene:
    node: Node
    client: dsec.Client
    box: dsec.Sandbox
    folder: Path  # Does not exist yet.

    def run(self, script: str) -> None:
        result = self.box.exec(script)
        if result.exit_code != 0:
            raise RuntimeError(f"{script} failed: {result}")

    def files_inside(self, count: int) -> None:
        self.run(f"mkdir /app && cd /app && seq {count} | split -l1 -a6")

    def files_here(self, count: int, name: str = "") -> Path:
        """No store has seen their content."""
        folder = self.folder / name
        folder.mkdir(parents=True)
        for number in range(count):
            (folder / f"{name}{number}").write_bytes(os.urandom(100))
        return folder

    def create_and_stop(self, **options: object) -> Work:
        create: Callable[..., dsec.Sandbox] = partial(self.client.create, "base")
        return repeated(lambda: create(**options).stop())


@dataclass(frozen=True)
class Kind:
    name: str
    usual: int
    prepare: Callable[[Scene, int], Work]


def repeated(work: Work, times: int = 20) -> Work:
    """For work that is over too soon to be measured once."""
    return lambda: [work() for _ in range(times)]


def upload(scene: Scene, files: int) -> Work:
    return partial(scene.box.upload, scene.files_here(files), "/app")


def download(scene: Scene, files: int) -> Work:
    scene.files_inside(files)
    return partial(scene.box.download, "/app", scene.folder)


def listdir(scene: Scene, files: int) -> Work:
    scene.files_inside(files)
    return repeated(partial(scene.box.listdir, "/app"), 5)


def import_(scene: Scene, files: int) -> Work:
    return partial(scene.client.images.import_, scene.files_here(files), "imported")


def pack(scene: Scene, files: int) -> Work:
    scene.files_inside(files)
    return partial(scene.box.pack_diff, "packed")


def verify(scene: Scene, files: int) -> Work:
    scene.files_inside(files)
    return partial(scene.box.verify, {}, "true")


def copy(scene: Scene, files: int) -> Work:
    folder = scene.files_here(files)
    (folder / "Dockerfile").write_text("FROM base\nCOPY . /app")
    return partial(scene.client.images.build, folder, "built")


def steps(scene: Scene, count: int) -> Work:
    folder = scene.files_here(0)
    lines = (f"ENV V{number}=x\nRUN touch /{number}\n" for number in range(count))
    (folder / "Dockerfile").write_text("FROM base\n" + "".join(lines))
    return partial(scene.client.images.build, folder, "built", no_cache=True)


def fill_journal(scene: Scene, entries: int) -> None:
    for _ in range(entries):
        scene.box.mkdir("/app")


def export(scene: Scene, entries: int) -> Work:
    fill_journal(scene, entries)
    return partial(scene.box.export_journal, scene.folder)


def restart(scene: Scene, entries: int) -> Work:
    fill_journal(scene, entries)

    def work() -> None:
        scene.node.restart(signal.SIGTERM)
        scene.run("true")

    return work


def batch(scene: Scene, count: int) -> Work:
    return partial(scene.client.create_many, count, "base")


def ended(scene: Scene, count: int) -> Work:
    scene.client.create_many(count, "base", job="ended")
    scene.client.job("ended").stop()
    return repeated(partial(scene.client.list, include_ended=True))


def labels(scene: Scene, count: int) -> Work:
    return scene.create_and_stop(labels={str(number): "x" * 1000 for number in range(count)})


def variables(scene: Scene, count: int) -> Work:
    env = {f"V{number}": "x" * 100 for number in range(count)}
    return repeated(partial(scene.box.exec, ["true"], env=env))


def rules(scene: Scene, count: int) -> Work:
    scene.box.set_network(["example.org"])  # Starts the relay.
    return scene.create_and_stop(network=[f"h{number}.example.org" for number in range(count)])


def import_many(scene: Scene, count: int) -> list[str]:
    names = [f"{scene.folder.name}-{number}" for number in range(count)]
    for name in names:
        scene.client.images.import_(scene.files_here(1, name), name)
    return names


def layers(scene: Scene, count: int) -> Work:
    return scene.create_and_stop(layers=import_many(scene, count))


def images(scene: Scene, count: int) -> Work:
    for image in scene.client.images.list():
        if image.name != "base:latest":
            scene.client.images.remove(image.name)
    import_many(scene, count)
    return repeated(scene.client.images.list)


def cases(scene: Scene, count: int) -> Work:
    scene.client.call("", "bash")
    return partial(scene.client.judge, "echo 1", [("", "1")] * count, "bash")


def calls(scene: Scene, count: int) -> Work:
    scene.client.call("", "bash")
    return lambda: list(scene.client.call_many([""] * count, language="bash"))


def stdin(scene: Scene, kib: int) -> Work:
    return partial(scene.box.exec, "cat >/dev/null", stdin=b"x" * (kib << 10))


def output(scene: Scene, kib: int) -> Work:
    return partial(scene.box.exec, f"yes | head -c {kib}K")


def keys(scene: Scene, count: int) -> Work:
    def work() -> None:
        for number in range(count):
            scene.client.projects.create(f"p{number}")
            scene.client.keys.create("key", project=f"p{number}")

    return work


KINDS = (
    Kind("upload: files", 2000, upload),
    Kind("download: files", 2000, download),
    Kind("listdir: entries", 2000, listdir),
    Kind("import: files", 2000, import_),
    Kind("pack: files", 2000, pack),
    # Past 5,000 files a carry goes to disk, where each costs more.
    Kind("verify: files in memory", 400, verify),
    Kind("verify: files on disk", 6000, verify),
    Kind("COPY: files", 2000, copy),
    Kind("build: RUN steps", 5, steps),
    Kind("export: journal", 500, export),
    Kind("restart: journal", 500, restart),
    Kind("create_many", 30, batch),
    Kind("list: ended", 30, ended),
    Kind("create: labels", 6, labels),
    Kind("create: rules", 100, rules),
    Kind("create: layers", 8, layers),
    Kind("exec: variables", 100, variables),
    Kind("exec: KiB of stdin", 4000, stdin),
    Kind("exec: KiB of output", 1500, output),
    Kind("judge: cases", 30, cases),
    Kind("call_many", 30, calls),
    Kind("projects and keys", 50, keys),
    Kind("list: images", 20, images),
)
