"""Runs one benchmark. Some use the server that scripts/with_server.sh started."""

import os
import signal
import sys
from pathlib import Path

import dsec

from . import (
    agents,
    burst,
    calls,
    classes,
    console,
    crowd,
    density,
    e2b,
    faults,
    flood,
    gateway,
    growth,
    latency,
    layers,
    merge,
    microvms,
    pause,
    relay,
    soak,
    stampede,
    sustain,
    transfer,
    unruly,
    verify,
)
from .peers import peer_bundle
from .server import Server

BENCHMARKS = {
    "start": latency.start,
    "exec": latency.command,
    "density": density.idle,
    "flood": flood.output,
    "call": calls.empty,
    "humaneval": calls.humaneval,
    "verify": verify.workspace,
    "e2b": e2b.cost,
    "soak": soak.mixed,
}
# These start their own servers. scripts/bench.sh lists them too.
SELF_SERVED = {
    "sustain": sustain.lives,
    "crowd": crowd.crowd,
    "stampede": stampede.burst,
    "transfer": transfer.big_file,
    "unruly": unruly.soak,
    "growth": growth.tenfold,
    "relay": relay.download,
    "pause": pause.reclaim,
    "classes": classes.step,
    "agents": agents.crowd,
    "burst": burst.growing,
    "merge": merge.same_data,
    "vm-start": microvms.start,
    "vm-idle": microvms.idle,
    "vm-share": microvms.share,
    "vm-free": microvms.free,
    "console": console.views,
    "cluster-scale": gateway.scale,
    "cluster-hop": gateway.hop,
    "cluster-faults": faults.run,
}


def main() -> None:
    # Unwinds, so that the peers' containers and cgroups are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.argv[1] == "layers":
        layers.on_demand(Path(sys.argv[2]))
        return
    if sys.argv[1] in SELF_SERVED:
        SELF_SERVED[sys.argv[1]]()
        return
    server = Server(int(os.environ["DSEC_SERVER_PID"]), Path(os.environ["DSEC_SERVER_DIR"]))
    with peer_bundle() as bundle, dsec.Client() as client:
        BENCHMARKS[sys.argv[1]](client, server, bundle)


if __name__ == "__main__":
    main()
