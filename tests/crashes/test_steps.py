"""A fault at any step loses nothing acknowledged, repeats nothing, and leaves nothing over."""

import hashlib
from pathlib import Path

import pytest

from .injector import FAULTS, LIBRARY, Step
from .operations import OPERATIONS, Create
from .trials import Trials

SAMPLE = 1  # Steps for each operation and fault.


@pytest.fixture(scope="module")
def trials(busybox_archive):
    with Trials(busybox_archive) as kept:
        yield kept


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_sample_of_steps(trials, name, fault):
    def lot(step):
        return hashlib.sha256(f"{name} {fault} {step}".encode()).digest()

    struck = 0
    # A step that is a retry or a refresh does not come every time.
    for step in sorted(trials.steps(OPERATIONS[name], fault), key=lot):
        print(step)
        struck += bool(trials.run(OPERATIONS[name], step, fault).struck_at)
        if struck == SAMPLE:
            break
    assert struck == SAMPLE


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_step(trials, name, fault):
    steps = trials.steps(OPERATIONS[name], fault)
    failures, missed = {}, []
    for step in steps:
        try:
            if not trials.run(OPERATIONS[name], step, fault).struck_at:
                missed.append(str(step))
        except Exception as error:
            failures[str(step)] = repr(error)
    print(f"{name}, {fault}: {len(steps)} steps, of which these did not come again: {missed}")
    assert not failures, "\n".join(f"{step}: {error}" for step, error in failures.items())
    assert len(missed) < len(steps) / 2


@pytest.mark.parametrize(
    ("name", "fault", "step"),
    [
        ("create", "I/O error", Step("send", "to the guest", 2)),
        ("exec", "I/O error", Step("send", "to the guest")),
        ("resume", "full disk", Step("write", "node.db-wal")),
        ("pack", "full disk", Step("write", "node.db-wal")),
        ("pack", "crash", Step("write", "journals/*")),
    ],
    ids=str,
)
def test_steps_that_once_failed(trials, name, fault, step):
    assert trials.run(OPERATIONS[name], step, fault).struck_at


@pytest.mark.parametrize(
    ("name", "step", "complaint"),
    [
        ("import", Step("rename", "store/names/*/*"), "lost"),
        ("exec", Step("write", "journals/*", 3), "it ran twice"),
        ("stop", Step("unlink", "refusals/*"), "left over.*refusals"),
    ],
    ids=["lost", "twice", "left over"],
)
def test_the_checks_notice_a_step_that_is_left_out(trials, name, step, complaint):
    with pytest.raises(AssertionError, match=complaint):
        trials.run(OPERATIONS[name], step, "lie", patience=0.5)


def test_the_checks_notice_who_is_blamed(trials):
    class CreateFromNothing(Create):
        def perform(self):
            return self.client.create("nothing")

    with pytest.raises(AssertionError, match="the caller is blamed"):
        trials.run(CreateFromNothing)


def test_only_the_server_has_the_library(trials):
    server = trials.rig.server
    pids = trials.rig.own_pids() | server.sandbox_pids()
    assert len(pids) >= 4
    loaded = {pid for pid in pids if LIBRARY.name in Path(f"/proc/{pid}/maps").read_text()}
    assert loaded == {server.pid}
