"""What agents do to their sandboxes, each with the one outcome that it must have.

tests/test_unruly.py runs every workload once, and bench/unruly.py runs them for 20 minutes.
"""

from .agent import Agent
from .neighbour import Neighbour
from .table import WORKLOADS, deck_for

__all__ = ["WORKLOADS", "Agent", "Neighbour", "deck_for"]
