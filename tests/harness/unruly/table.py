"""All workloads. Each has a `name`, a `weight`, its `backends`, and `run(agent)`."""

from .scripts import SCRIPTS
from .sessions import SESSIONS
from .wrecks import WRECKS

WORKLOADS = [*SCRIPTS, *SESSIONS, *WRECKS]


def deck_for(agent, *, weighted):
    """Those of its backend, shuffled. Weights make the quick ones frequent."""
    deck = []
    for workload in WORKLOADS:
        if agent.backend in workload.backends:
            deck += [workload] * (workload.weight if weighted else 1)
    agent.chance.shuffle(deck)
    return deck
