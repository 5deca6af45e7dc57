"""Debian's real Prometheus and promtool, and a reader of what they are given."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request

from .lan import Loopback
from .server import ROOT
from .timing import eventually, scaled

TOOLS = ROOT / "build/tools"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _tool(name):
    assert (TOOLS / name).exists(), f"there is no {name}: run scripts/tools.sh"
    return TOOLS / name


def promtool(*arguments, text=""):
    """Fails with its complaint."""
    command = [_tool("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class Figures:
    """One scrape. Calling it adds up the series of a name that have those labels."""

    def __init__(self, text):
        self.text = text
        self.series = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def __call__(self, name, **labels):
        return sum(v for n, has, v in self.series if n == name and labels.items() <= has.items())

    def values_of(self, label, name):
        return {has[label] for n, has, _ in self.series if n == name}


@contextlib.contextmanager
def prometheus(config_file):
    """Runs one on loopback. Gives a function that returns the series of an instant query."""
    host = Loopback().add_host()
    address = f"{host.address}:{host.free_port()}"
    folder = config_file.parent
    flags = [f"--config.file={config_file}", f"--storage.tsdb.path={folder / 'tsdb'}"]

    def query(expression):
        form = urllib.parse.urlencode({"query": expression}).encode()
        try:
            with _DIRECT.open(f"http://{address}/api/v1/query", form, scaled(60)) as response:
                return json.load(response)["data"]["result"]
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{expression}: {refusal.read().decode()}") from None

    def ready():
        assert process.poll() is None, (folder / "prometheus.log").read_text()
        with contextlib.suppress(OSError), _DIRECT.open(f"http://{address}/-/ready"):
            return True
        return False

    command = [_tool("prometheus"), *flags, f"--web.listen-address={address}"]
    with (folder / "prometheus.log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        eventually(ready, 60, "Prometheus to start")
        yield query
    finally:
        process.kill()
        process.wait()
