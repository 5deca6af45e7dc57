"""Whether a real cluster does every operation once while its parts are killed, stalled and cut off.

The cluster and its load are those of the fault tests.
"""

import importlib
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from . import report

OPERATIONS = 10_000
LEASE_TTL = 2
# Long enough for a lease to lapse, and too short for a node to be lost.
FAULT_SECONDS = (0.2, 2 * LEASE_TTL)
LOST_AFTER = 15

Fault = Callable[[], AbstractContextManager[None]]


def harness(name: str) -> Any:
    """By name, since mypy would follow an import into code that has no types."""
    return importlib.import_module(f"tests.harness.{name}")


def faults_of(cluster: Any, chance: random.Random) -> list[Fault]:
    """One of each kind, on parts chosen by chance."""
    member, gateway, node = map(
        chance.choice, (cluster.etcd.members, cluster.gateways, cluster.nodes)
    )
    faults: list[Fault] = [
        partial(node.cut_from, gateway),
        partial(node.cut_from, *cluster.etcd.members),
        partial(gateway.cut_from, *cluster.etcd.members),
        lambda: harness("parts").together(one.killed() for one in cluster.etcd.members),
    ]
    for part in (member, gateway, node):
        faults += [part.killed, part.stalled, part.cut_off]
    chance.shuffle(faults)
    return faults


def inject(cluster: Any, load: Any) -> int:
    """Loses one node, and then goes through the other faults. Returns how many there were."""
    chance = random.Random(0)
    with cluster.nodes[0].cut_off():
        cluster.wait_for(cluster.nodes[0], "lost")
    count = 1
    for fault in itertools.chain.from_iterable(faults_of(cluster, chance) for _ in range(100)):
        cluster.settle()
        load.advance()
        if sum(load.done) >= OPERATIONS:
            break
        with fault():
            time.sleep(chance.uniform(*FAULT_SECONDS))
        count += 1
    return count


def run() -> None:
    report.heading("faults: 3 etcd members, 2 gateways and 3 real nodes", "")
    settings = {"cluster.lease_ttl": LEASE_TTL, "cluster.lost_after": LOST_AFTER}
    started = time.perf_counter()
    with harness("cluster").Cluster(3, 2, 3, settings=settings, isolated=True) as cluster:
        with cluster.client() as client:
            archive = harness("images").busybox_tar(cluster.folder / "busybox.tar")
            client.images.import_(archive, "busybox")
        with harness("load").Load(cluster, "busybox", threads=8, pause=0.1) as load:
            load.advance()
            faults = inject(cluster, load)

    done = sum(load.done)
    report.goal("operations", str(done), "", f">= {OPERATIONS}", met=done >= OPERATIONS)
    report.fact("faults injected", str(faults))
    # Only the node that was lost may take operations with it.
    abandoned = [error for node, error in load.given_up if node != cluster.nodes[0].name]
    for name, entries in {
        "lost": load.lost + abandoned,
        "run twice": load.doubled,
        "sandboxes leaked": load.leaked,
        "failures without their fault": load.misnamed,
    }.items():
        report.goal(name, str(len(entries)), "", "0", met=not entries)
    for code, count in Counter(error.code for error in load.failures).most_common():
        report.fact(f"raised {code}", str(count))
    report.fact("time", f"{time.perf_counter() - started:.0f} s")
