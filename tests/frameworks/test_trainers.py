"""The reward functions in examples/, under TRL's trainer and verl's reward managers."""

import statistics

import pytest

from harness import ExternalServer, Relay

# The first to run installs torch.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture
def run(trainers, server, base):
    """Runs a program whose first `cuts` requests lose their connection."""

    def run_program(name, cuts, **given):
        with Relay(server.url) as relay:
            relay.cuts += [0] * cuts
            process = trainers.start_program(
                ExternalServer(relay.url, server.api_key), name, **given
            )
            process.wait()
        return process

    return run_program


def test_grpo_gives_a_fault_no_advantage_and_no_part_in_the_baseline(trainers, run):
    report = trainers.report(run("trl_steps.py", cuts=2, attempts=1))
    assert report["faults"] == [2 / 8, 0]
    assert report["moved"] and report["finite"]
    assert [sum(row["reward"] is None for row in step) for step in report["steps"]] == [2, 0]
    for step in report["steps"]:
        shares = [row["share"] for row in step if row["reward"] is not None]
        assert len(set(shares)) > 1
        for row in step:
            if row["reward"] is None:
                assert row["advantage"] == 0
            else:
                assert row["reward"] == row["share"] + 10
                expected = row["share"] - statistics.mean(shares)
                assert row["advantage"] == pytest.approx(expected, abs=1e-5)


def test_grpo_stops_when_nothing_can_be_judged(trainers, run):
    assert run("trl_steps.py", cuts=16, attempts=2).returncode != 0
    assert "dsec judged no completion" in trainers.output()


def test_verl_gets_the_scores_after_a_fault_that_passes(trainers, run):
    report = trainers.report(run("verl_scores.py", cuts=2, managers=["naive", "dapo"], attempts=3))
    assert report == {"naive": [1, 0.5, 0], "dapo": [1, 0.5, 0]}


def test_verl_gets_an_exception_for_a_fault_that_stays(trainers, run):
    managers = ["naive", "dapo", "rate_limited"]
    report = trainers.report(run("verl_scores.py", cuts=99, managers=managers, attempts=2))
    assert report["naive"] == report["dapo"] == ["unavailable"] * 3
    assert report["rate_limited"] == [0, 0, 0], "the recipe's warning about it is out of date"
