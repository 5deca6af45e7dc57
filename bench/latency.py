"""How long a sandbox's whole life takes, and how long one command does."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import dsec

from . import peers, report, series
from .server import Server

WARM_UP = 10
SAMPLES = 200


def run_true(box: dsec.Sandbox) -> None:
    result = box.exec(["/bin/true"])
    if result.exit_code != 0:
        raise RuntimeError(f"/bin/true failed: {result}")


@dataclass
class Side:
    """One of the two things compared, and its measurements."""

    work: Callable[[], None]
    samples: list[float] = field(default_factory=list)

    def sample(self) -> None:
        started = time.perf_counter()
        self.work()
        self.samples.append(time.perf_counter() - started)

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self.samples, n=100)[percent - 1]


def compare(ours: Side, theirs: Side, server: Server, share: float) -> None:
    for _ in range(WARM_UP):
        ours.work()
        theirs.work()
    for _ in range(SAMPLES):
        for side in (ours, theirs):
            # What dsec puts off until after its reply must not slow the peer's turn.
            server.settle(0.02)
            side.sample()
    report.share_goal(f"median of {SAMPLES}", ours.percentile(50), theirs.percentile(50), share)
    report.fact("95th percentile", *(report.ms(side.percentile(95)) for side in (ours, theirs)))


def live(client: dsec.Client) -> None:
    with client.create("base") as box:
        run_true(box)


def start(client: dsec.Client, server: Server, bundle: peers.Bundle) -> None:
    crun = bundle.configure("crun", "start", ["/bin/true"])
    bwrap = ["bwrap", "--unshare-all", "--ro-bind", str(bundle.root), "/"]
    bwrap += ["--proc", "/proc", "--dev", "/dev", "/bin/true"]
    samples: dict[str, list[float]] = {}
    for name, peer, share in (("crun run", crun, 0.5), ("bwrap", bwrap, 1)):
        report.heading("start: create, run /bin/true, stop", name)
        ours, theirs = Side(partial(live, client)), Side(partial(peers.call, peer))
        compare(ours, theirs, server, share)
        samples |= {"dsec": ours.samples, name: theirs.samples}
    series.keep("start", samples)


def command(client: dsec.Client, server: Server, bundle: peers.Bundle) -> None:
    bundle.start_idle("runc", "live")
    runc = bundle.command("runc", "exec", "live", "/bin/true")
    report.heading("exec: /bin/true in a live sandbox", "runc exec")
    with client.create("base") as box:
        compare(Side(lambda: run_true(box)), Side(lambda: peers.call(runc)), server, 0.1)
