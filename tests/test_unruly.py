"""Each workload of `./dev bench unruly` once, beside a well-behaved neighbour."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.unruly import Agent, Neighbour, deck_for

pytestmark = pytest.mark.usefixtures("base")
SAMPLE = ("kills everything", "ends its shell", "floods", "fills /tmp", "hogs memory")


def faults_of(server, backend, names=None):
    with server.client(retry_for=0) as client, ThreadPoolExecutor(1) as pool:
        agent, neighbour = Agent(client, backend, seed=0), Neighbour(client, backend)
        deck = [one for one in deck_for(agent, weighted=False) if not names or one.name in names]
        done = threading.Event()
        working = pool.submit(neighbour.work_until, done)
        try:
            for workload in deck:
                agent.do(workload)
            agent.leave()
        finally:
            done.set()
        working.result()
        neighbour.finish()
    assert len(agent.operations) == len(names or deck)
    return "\n".join(map(str, agent.faults + neighbour.faults))


@pytest.mark.parametrize("backend", ["fncall", "container"])
def test_every_workload_has_its_outcome_and_harms_no_neighbour(server, backend):
    assert faults_of(server, backend) == ""


def test_so_has_a_sample_in_a_microvm(server):
    assert faults_of(server, "microvm", SAMPLE) == ""


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("backend", ["microvm", "vm"])
def test_so_has_every_workload_in_a_machine(server, backend):
    assert faults_of(server, backend) == ""
