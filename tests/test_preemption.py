"""examples/preemption, with its trainer and its model server killed in the middle."""

import contextlib
import json
import socket
import subprocess
import sys

import pytest

from harness import BASE_TAR, ROOT, Server, eventually, scaled

EXAMPLE = ROOT / "examples/preemption"
ROLLOUTS = 3
TURNS = 5


@pytest.fixture(scope="module")
def model_port():
    """Stays bound, so that nobody else takes it while no model server listens."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="module")
def server(model_port):
    settings = (EXAMPLE / "dsec.toml").read_text().replace(":8000", f":{model_port}")
    with Server(settings + "[node]\nmax_stall_share = 1") as running:
        with running.client() as client:
            client.images.import_(BASE_TAR, "base")
        yield running


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def start(server):
    with contextlib.ExitStack() as stack:

        def run(program, *arguments):
            command = [sys.executable, EXAMPLE / program, *map(str, arguments)]
            process = subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def model(start, model_port):
    def run(*flags):
        process = start("model_server.py", "--port", model_port, "--delay", 0, *flags)
        assert process.stdout.readline() == f"127.0.0.1:{model_port}\n"
        return process

    return run


def kill(process):
    """Returns the rest of its output."""
    process.kill()
    process.wait()
    return process.stdout.read()


def tasks(client, job):
    found = (
        client.list(job, labels={"dsec.rollout": f"sum-{n}"}, include_ended=True)
        for n in range(ROLLOUTS)
    )
    return [box for boxes in found for box in boxes]


def work(box):
    entries = [entry for entry in box.journal() if entry.op not in ("pause", "resume")]
    return [(entry.op, entry.status, entry.request.get("command")) for entry in entries]


def test_rollouts_outlive_their_trainer_and_their_model(client, start, model, tmp_path):
    def train(job):
        flags = ("--rollouts", ROLLOUTS, "--lease", scaled(1), "--out", tmp_path / job)
        return start("trainer.py", "--job", job, *flags)

    def trajectories(job, trainer):
        said, _ = trainer.communicate(timeout=scaled(60))
        assert trainer.returncode == 0, said
        return json.loads((tmp_path / job).read_text())

    policy = model()
    expected = trajectories("calm", train("calm"))
    assert len(kill(policy).splitlines()) == ROLLOUTS * TURNS

    policy, trainer = model("--hang-at", 2), train("preempted")
    assert "under way" in trainer.stdout.readline()
    asked = sorted(policy.stdout.readline() for _ in range(3 * ROLLOUTS))
    assert asked == [f"turn {turn}\n" for turn in range(3) for _ in range(ROLLOUTS)]
    kill(trainer)
    kill(policy)

    job = client.job("preempted")
    eventually(lambda: job.info().paused == ROLLOUTS, what="the lease to lapse")
    boxes = tasks(client, job.name)
    assert [box.info().paused_by for box in boxes] == ["lease"] * ROLLOUTS
    assert (job.info().lease.lapsed, job.info().running) == (True, 1)

    trainer = train("preempted")
    assert trainer.stdout.readline() == f"{ROLLOUTS} of {ROLLOUTS} rollouts are under way\n"
    assert [box.state for box in boxes] == ["running"] * ROLLOUTS
    policy = model()
    got = trajectories("preempted", trainer)

    assert got == expected
    assert sorted(set(kill(policy).splitlines())) == ["turn 2", "turn 3", "turn 4"]
    for trajectory in got.values():
        assert trajectory["reward"] == 1
        ledger = trajectory["messages"][-2]["content"].splitlines()[1:-1]
        assert ledger == ["1 look", "2 add", "3 save", "4 check"]
    assert [box.id for box in tasks(client, job.name)] == [box.id for box in boxes]
    assert [work(box) for box in boxes] == [work(box) for box in tasks(client, "calm")]
    assert [op for op, _, _ in work(boxes[0])].count("shell_run") == TURNS - 1
    assert client.list() == []
    assert client.replay(boxes[0]).same


def test_rollouts_end_with_no_trainer_and_across_a_restart_of_dsec(
    server, client, start, model, tmp_path
):
    flags = ("--job", "alone", "--rollouts", ROLLOUTS, "--lease", scaled(0.5))
    policy, trainer = model("--hang-at", 3), start("trainer.py", *flags)
    assert "under way" in trainer.stdout.readline()
    for _ in range(4 * ROLLOUTS):
        policy.stdout.readline()
    kill(trainer)
    eventually(lambda: client.job("alone").info().paused == ROLLOUTS)
    server.kill()
    kill(policy)
    policy = model()
    assert [policy.stdout.readline() for _ in range(ROLLOUTS)] == ["turn 3\n"] * ROLLOUTS
    server.start()
    eventually(lambda: len(client.list("alone")) == 1, 60, "the worker to finish alone")
    kill(policy)
    said, _ = start("trainer.py", *flags).communicate(timeout=scaled(60))
    assert said.splitlines()[1:] == [f"sum-{index}: reward 1.0" for index in range(ROLLOUTS)]


def test_a_model_that_refuses_or_stays_away_fails_the_rollout(client, model, tmp_path):
    (tmp_path / "agent.py").write_text(
        "def loop(run):\n    return run.chat('http://model.internal/v1', **run.task)"
    )
    job = client.job("failing")
    worker = job.worker("base", tmp_path / "agent.py", "agent:loop", network=["service:model"])

    def outcome(name, **task):
        worker.submit(name, task)
        (trajectory,) = worker.collect([name])
        return trajectory.code, trajectory.fault

    assert outcome("away", retry_for=0.2) == ("model_unavailable", "platform")
    model("--hang-at", 0)
    assert outcome("bad", model="policy") == ("model_refused", "caller")
    silent = outcome("silent", model="policy", messages=[], timeout=0.1, retry_for=0.2)
    assert silent == ("model_unavailable", "platform")
    job.stop()
