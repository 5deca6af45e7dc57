"""The operations that are struck. Making one sets its scene; `perform` may be repeated."""

import uuid

from harness import eventually, output

from .rig import content_of


class Operation:
    sandboxes = 1  # That live once it is done.

    def __init__(self, rig):
        self.rig = rig
        self.client = rig.client
        self.op_id = uuid.uuid4().hex

    def perform(self):
        """Returns what the server acknowledged, which a repeat must give again."""
        raise NotImplementedError

    def check_interrupted(self):
        """After a crash that left the caller without an answer."""

    def check_done(self, answer):
        """After a restart, and again after a repeat."""
        raise NotImplementedError


class Create(Operation):
    """With a layer to pin and mount, a directory to make, and a command to start."""

    born = None

    def perform(self):
        start = "echo ran >>count; exec sleep 999"
        box = self.client.create(
            "busybox", layers=["kept"], cwd="/app", start=start, memory_mb=64, op_id=self.op_id
        )
        return box.id

    def check_done(self, answer):
        assert {box.id for box in self.client.list()} == {answer, self.rig.bystander.id}, "lost"
        box = self.client.get(answer)
        assert eventually(lambda: box.exec("cat count").stdout) == "ran\n", "it ran twice"
        assert box.read("/kept") == content_of("kept")
        self.born = self.born or box.info().created_at
        assert box.info().created_at == self.born, "it was made twice"


class _OnSandbox(Operation):
    def __init__(self, rig):
        super().__init__(rig)
        self.box = self.client.create("busybox")
        self.box.spawn("cat")


class Exec(_OnSandbox):
    def perform(self):
        script = "echo ran >>/count; cat; head -c 16 /dev/urandom; exit 3"
        result = self.box.exec(script, stdin="fed", op_id=self.op_id)
        assert (result.exit_code, result.stdout_bytes[:3]) == (3, b"fed"), "a wrong result"
        return result.stdout_bytes

    def check_done(self, answer):
        assert self.box.read("/count") == b"ran\n", "it ran twice"
        tries = [entry.status for entry in self.box.journal() if entry.op_id == self.op_id]
        assert len(tries) - tries.count("failed") == 1, f"the journal has {tries}"


class Pause(_OnSandbox):
    state = "paused"

    def perform(self):
        self.box.pause()
        return self.state

    def check_interrupted(self):
        self.check_done(self.box.info().state)

    def check_done(self, answer):
        assert self.box.info().state == answer, "lost"
        assert answer in ("paused", "running")
        eventually(lambda: self.rig.frozen() == (answer == "paused"), what=f"it to be {answer}")


class Resume(Pause):
    state = "running"

    def __init__(self, rig):
        super().__init__(rig)
        self.box.pause()

    def perform(self):
        self.box.resume()
        return self.state


class Pack(_OnSandbox):
    named = None

    def __init__(self, rig):
        super().__init__(rig)
        self.box.write("/packed", content_of("packed"))

    def perform(self):
        return self.box.pack_diff("packed", op_id=self.op_id).digest

    def check_interrupted(self):
        eventually(lambda: self.rig.frozen() == 0, what="it to be thawed")
        self.named = self.rig.images().get("packed:latest")
        output(self.box, "touch /meanwhile")

    def check_done(self, answer):
        assert self.named in (None, answer), "it ran twice"
        assert self.rig.images().get("packed:latest") == answer, "lost"
        with self.client.create("packed") as copy:
            assert copy.read("/packed") == content_of("packed")
        output(self.box, "touch /later")  # A repeat that packed again would give another image.


class Import(Operation):
    sandboxes = 0

    def perform(self):
        return self.client.images.import_(self.rig.archive("imported"), "imported").digest

    def check_done(self, answer):
        assert self.rig.images().get("imported:latest") == answer, "lost"
        with self.client.create("busybox", layers=["imported"]) as box:
            assert box.read("/imported") == content_of("imported")


class Stop(_OnSandbox):
    sandboxes = 0

    def __init__(self, rig):
        super().__init__(rig)
        self.earlier = self._draw()

    def _draw(self):
        return self.box.exec("head -c 16 /dev/urandom", op_id=self.op_id).stdout_bytes

    def perform(self):
        self.box.stop()
        return self.box.id

    def check_interrupted(self):
        assert self.box.info().state in ("running", "stopped")

    def check_done(self, answer):
        assert self.box.info().state == "stopped", "lost"
        assert self._draw() == self.earlier, "its journal is lost"


class Collect(Operation):
    """Of two images without a name, one is mounted but idle, and a sandbox needs the other."""

    def __init__(self, rig):
        super().__init__(rig)
        self.garbage = self._import("garbage")
        self.needed = self._import("needed")
        self.client.create("busybox", layers=["garbage"]).stop()
        self.box = self.client.create("busybox", layers=["needed"])
        for name in ("garbage", "needed"):
            self.client.images.remove(name)

    def _import(self, name):
        """Returns the indexes that it adds to the store."""
        layers = self.rig.server.data_dir / "store/layers"
        before = set(layers.iterdir())
        self.client.images.import_(self.rig.archive(name), name)
        return set(layers.iterdir()) - before

    def perform(self):
        self.client.images.gc()
        return "collected"

    def check_interrupted(self):
        # It must not take what is half removed for whole.
        self._import("garbage")
        assert self.client.images.check().damage == []
        self.client.images.remove("garbage")

    def check_done(self, answer):
        assert [index.exists() for index in (*self.garbage, *self.needed)] == [False, True]
        assert self.box.read("/needed") == content_of("needed"), "lost"


OPERATIONS = {
    "create": Create,
    "exec": Exec,
    "pause": Pause,
    "resume": Resume,
    "pack": Pack,
    "import": Import,
    "stop": Stop,
    "gc": Collect,
}
