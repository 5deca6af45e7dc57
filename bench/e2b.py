"""What E2B's dialect costs the server, beside the native API."""

import os
from collections.abc import Callable

import dsec

from . import peers, report
from .server import Server

WARM_UP = 10
ROUNDS = 8
LIVES = 50
# What E2B's client makes of the command "true".
COMMAND = ["/bin/bash", "-l", "-c", "true"]


def e2b_life() -> Callable[[], None]:
    # Here, so that the other benchmarks do not carry it.
    from e2b import E2B

    url = os.environ["DSEC_URL"]
    key = os.environ["DSEC_API_KEY"].replace("dsec_", "e2b_", 1)
    client = E2B(api_url=url, sandbox_url=url, api_key=key, domain="e2b.localhost")

    def life() -> None:
        with client.Sandbox.create("base", allow_internet_access=False) as sandbox:
            sandbox.commands.run(COMMAND[-1])

    return life


def cpu_of(life: Callable[[], None], count: int, server: Server) -> float:
    """With what the server puts off until after its replies."""
    before = server.own_cpu_time()
    for _ in range(count):
        life()
    server.settle(0.1)
    return server.own_cpu_time() - before


def cost(client: dsec.Client, server: Server, bundle: peers.Bundle) -> None:
    def native_life() -> None:
        with client.create("base") as box:
            result = box.exec(COMMAND)
            if result.exit_code != 0:
                raise RuntimeError(f"the command failed: {result}")

    lives = (e2b_life(), native_life)
    for life in lives:
        cpu_of(life, WARM_UP, server)
    rounds = [[cpu_of(life, LIVES, server) for life in lives] for _ in range(ROUNDS)]
    count = ROUNDS * LIVES
    dialect, native = (sum(times) / count for times in zip(*rounds, strict=True))
    report.heading("e2b: create, run a command, kill", "native API", "E2B's API")
    report.share_goal(f"server's CPU, mean of {count}", dialect, native, 1.5)
